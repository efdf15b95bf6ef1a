"""INVENTORY may be left out where there is one."""

import click
import pytest
from click.testing import CliRunner

from hostler.cli.scope import takes_inventory, takes_inventory_and
from unit_support import write


@click.command()
@takes_inventory
def plain(scope):
    click.echo(scope.inventory)


@click.command()
@takes_inventory_and("numbers", "[NUMBER]...", str.isdigit)
@click.option("--flag", is_flag=True)
def with_numbers(scope, numbers, flag):
    click.echo(" ".join([scope.inventory, *numbers]))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, words, *files):
        write(tmp_path, {f"inventories/{name}": "" for name in files})
        result = CliRunner().invoke(command, words.split())
        return result.exit_code, result.output.splitlines()[-1]

    return run


def test_the_only_inventory_is_taken(run):
    assert run(plain, "", "hosts.py", "__init__.py", ".#hosts.py", "notes.md") == (0, "inventories/hosts.py")


def test_it_is_found_from_the_folder_of_the_group_data(run, tmp_path, monkeypatch):
    (tmp_path / "group_data").mkdir()
    monkeypatch.chdir(tmp_path / "group_data")
    assert run(plain, "", "hosts.py") == (0, "../inventories/hosts.py")


def test_one_that_is_named_counts(run):
    assert run(plain, "other.py", "hosts.py") == (0, "other.py")


def test_several_are_listed(run):
    message = "Error: inventories/ holds several inventories. Name one: inventories/a.py, inventories/b.py."
    assert run(plain, "", "a.py", "b.py") == (2, message)


def test_none_names_the_folder_and_the_fix(run, tmp_path):
    code, message = run(plain, "")
    assert code == 2 and f"no inventories/*.py in {tmp_path}" in message and "hostler init" in message


@pytest.mark.parametrize(
    ("words", "taken"),
    [("", "inventories/a.py"), ("1 --flag 2", "inventories/a.py 1 2"), ("b.py 1 2", "b.py 1 2"), ("b.py", "b.py")],
)
def test_further_arguments_follow_with_or_without_it(run, words, taken):
    assert run(with_numbers, words, "a.py") == (0, taken)
