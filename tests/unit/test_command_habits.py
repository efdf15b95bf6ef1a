"""What people expect of any command."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest
from click.testing import CliRunner

from driving.project import BIN
from driving.terminals import Terminal
from hostler.cli import main
from unit_support import service_yaml, write

HOSTLER = [sys.executable, "-c", "from hostler.cli import main; main(prog_name='hostler')"]
BROKEN = """
from hostler.cli import main
@main.command()
def broken():
    from hostler.cli.scope import Scope
    Scope("inventories/hosts.py", (), (), (), ()).selection()
    from hostler.run.fleet.host import side_by_side
    side_by_side(lambda number: 1 / number, [1, 0])
main(["broken"])
"""


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, {"inventories/hosts.py": "gpu = ['a']", "group_data/gpu.yaml": service_yaml()})
    return tmp_path


def run(argv, folder, stdout=subprocess.PIPE, **env):
    streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": subprocess.PIPE}
    return subprocess.run(argv, cwd=folder, env=os.environ | env, text=True, **streams)


@pytest.mark.parametrize("name", ["", *main.commands])
def test_help_has_an_example(name):
    result = CliRunner().invoke(main, [*name.split(), "--help"])
    assert result.exit_code == 0 and f"hostler {name}" in result.output.partition("Example")[2]


def test_version():
    assert CliRunner().invoke(main, ["--version"]).output == f"hostler, version {version('hostler')}\n"


def test_help_imports_no_heavy_library(folder):
    log = run([*HOSTLER, "--help"], folder, PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    heavy = {"gevent", "huggingface_hub", "jinja2", "paramiko", "podman", "pydantic", "pyinfra", "requests", "rich"}
    assert "click" in imported and not imported & heavy


def test_bash_completes_commands_options_and_inventories(folder):
    script = """
        complete_line() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); COMPREPLY=(); _hostler_completion hostler
                          echo "${COMPREPLY[*]}"; }
        eval "$(hostler completion bash)"
        complete_line hostler app; complete_line hostler check --js; complete_line hostler check ""
    """
    done = run(["bash", "-c", script], folder, PATH=f"{BIN}:{os.environ['PATH']}")
    assert done.stdout == "apply\n--json\ninventories/hosts.py\n"


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_get_their_script(shell):
    assert f"_HOSTLER_COMPLETE={shell}_complete" in CliRunner().invoke(main, ["completion", shell]).output


@pytest.mark.parametrize(("no_color", "is_styled"), [("", True), ("1", False)])
def test_no_color(tmp_path, no_color, is_styled):
    with Terminal([*HOSTLER, "init", "."], tmp_path, os.environ | {"TERM": "xterm", "NO_COLOR": no_color}) as terminal:
        assert ("\x1b[" in terminal.finish(0)) is is_styled


@pytest.mark.parametrize("words", [["--help"], ["show", "inventories/hosts.py", "--json"]])
def test_a_closed_pipe_ends_it_quietly(folder, words):
    reader, writer = os.pipe()
    os.close(reader)
    done = run([*HOSTLER, *words], folder, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


def test_ctrl_c_exits_130_before_and_after_the_inventory_is_opened(folder):
    # A shell starts its background jobs with SIGINT ignored, and the tests may be one.
    early = "import click, signal; signal.signal(2, signal.default_int_handler); "
    early += f"click.Path.convert = lambda *_: signal.raise_signal(2); {HOSTLER[-1]}"
    write(folder, {"inventories/hosts.py": "import signal; signal.raise_signal(signal.SIGINT)"})
    for argv in ([sys.executable, "-c", early], HOSTLER):
        done = run([*argv, "show", "inventories/hosts.py"], folder)
        assert (done.returncode, done.stderr) == (130, "")


def test_apply_points_a_dry_run_at_check(folder):
    done = run([*HOSTLER, "apply", "inventories/hosts.py", "--dry"], folder)
    assert done.returncode == 2 and "The dry run of `apply` is `hostler check`." in done.stderr


def test_a_bug_gives_one_line_and_a_way_to_the_details(folder):
    done = run([sys.executable, "-c", BROKEN], folder, HOSTLER_DEBUG="")
    line = "Unexpected error: ZeroDivisionError: division by zero. Run again with HOSTLER_DEBUG=1 for the details.\n"
    assert (done.returncode, done.stderr) == (1, line)
    assert "in side_by_side" in run([sys.executable, "-c", BROKEN], folder, HOSTLER_DEBUG="1").stderr
