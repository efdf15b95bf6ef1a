"""The table of actions, and the code that is sent for each."""

import ast
import importlib
import json
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

import hostler
from hostler.agent import dispatch
from hostler.remote import program
from hostler.shared import actions, commands, protocol
from hostler.shared.failure import Failure
from hostler.shared.switch_terms import NODE_LOST

EVERY_ACTION = pytest.mark.parametrize("action", actions.BY_NAME.values(), ids=actions.BY_NAME)


def sent_for(action):
    """The modules in the text that goes to a host."""
    sources = ast.literal_eval(ast.parse(program.text(action)).body[-1].value.args[0])
    return {path.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for path in sources}


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph(
        "hostler", include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )


@EVERY_ACTION
def test_its_handler_is_where_the_table_says(action):
    module = importlib.import_module(f"hostler.agent.{action.module}")
    assert action.function.__module__ == module.__name__


@EVERY_ACTION
def test_it_is_sent_what_it_can_import_and_needs_no_library(action, imports):
    roots = {protocol.CALL_PROCESS, action.module, "loader"}
    if isinstance(action, protocol.Job):
        roots |= {protocol.JOB_PROCESS, actions.ATTEND_JOB.module}
    if action is actions.SET_UP_WATCHDOGS:
        roots.add(protocol.WATCHDOG_PROCESS)
    roots = {f"hostler.agent.{root}" for root in roots}
    reached = roots.union(*map(imports.find_upstream_modules, roots))
    modules = {name for name in reached if name not in sys.stdlib_module_names}
    packages = {module.rsplit(".", depth)[0] for module in modules for depth in range(1, 4)}
    assert sent_for(action) == modules | packages


def test_a_node_logs_the_loss_of_another_in_the_words_that_its_host_looks_for():
    assert NODE_LOST in (Path(hostler.__file__).parent / "release/node_watcher.py").read_text()


def test_a_check_is_sent_no_code_that_changes_a_host():
    unneeded = ("agent.switch", "agent.images", "agent.prune", "agent.store.download", "shared.types", "model_headers")
    assert not [module for module in sent_for(actions.TAKE_SNAPSHOT) if any(name in module for name in unneeded)]


def test_a_switch_brings_the_recovery_that_it_leaves_on_the_host():
    assert sent_for(actions.RECOVER) <= sent_for(actions.SWITCH)


def test_a_fact_fits_on_a_command_line():
    script = "from hostler.facts import Services; print(len(Services().command()))"
    longest_argument = 128 << 10
    assert int(subprocess.check_output([sys.executable, "-c", script])) < longest_argument


@pytest.mark.parametrize("name", ["shared.disk.remove", "observe.snapshot._nvidia", "snapshot.take", ""])
def test_a_host_runs_nothing_else(name):
    (reply,) = dispatch.perform(name, None, print)
    assert reply["error"] == f"{name} is not an action of Hostler's."


def test_the_text_runs_with_no_hostler_installed(tmp_path):
    (tmp_path / "piece").write_text("abcdef")
    request = {"path": str(tmp_path / "piece"), "start": 1, "length": 3}
    line = json.dumps({"action": actions.READ_FILE_PIECE.name, "request": request, "heartbeat": False})
    # As a user with no systemd, so that none is asked.
    (tmp_path / "program.py").write_bytes(
        b"import os; os.geteuid = lambda: 1\nexec(%a)" % program.text(actions.READ_FILE_PIECE)
    )
    output = subprocess.check_output([sys.executable, "-I", "-S", tmp_path / "program.py"], input=line, text=True)
    assert output.strip() == protocol.MARK + json.dumps({"result": "YmNk"})


@pytest.mark.parametrize(("words", "kind"), [("write: no space left on device", "disk-full"), ("no route", None)])
def test_a_full_disk_has_a_kind(words, kind):
    with pytest.raises(Failure) as failure:
        commands.stream(["sh", "-c", f"echo {words}; exit 1"], print)
    assert failure.value.kind == kind
