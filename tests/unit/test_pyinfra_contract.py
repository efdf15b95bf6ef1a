"""Each pyinfra internal that bridge/ relies on. A failure here names what a new pyinfra has moved.

Importing pyinfra_cli patches the standard library, so each probe runs in one other process.
"""

import inspect
import json
import subprocess
import sys
import textwrap

import pytest

from unit_support import write

PROBES = {}


def probe(function):
    PROBES[function.__name__] = function
    return function


@probe
def the_command_patches_sockets_on_import():
    import gevent.monkey
    import pyinfra_cli  # noqa: F401

    assert gevent.monkey.is_module_patched("socket")


@probe
def the_wrapped_steps_are_globals_that_the_command_calls():
    import inspect

    from pyinfra_cli import cli

    from hostler.bridge import connecting, reporting

    assert {*connecting.REPLACED, *reporting.REPLACED} <= set(cli._main.__code__.co_names) & set(vars(cli))
    source = inspect.getsource(cli._main)
    assert '_do_confirm("Detected' in source and "print_run_json(state, dry=" in source
    calls = ["_set_config(", "make_inventory(", "connect_all(", "_handle_commands(", "print_meta(", "run_ops("]
    assert sorted(calls, key=source.index) == calls


@probe
def the_commands_arguments_are_in_its_frame():
    from pyinfra_cli import cli

    assert "kwargs" in cli.cli.callback.__code__.co_varnames
    used = {"inventory", "operations", "dry", "yes", "json_output", "limit", "exclude", "data", "serial", "no_wait"}
    assert used <= {each.name for each in cli.cli.params}


@probe
def the_spinner_has_a_switch():
    import inspect

    from pyinfra import progress

    assert "PYINFRA_PROGRESS" in inspect.getsource(progress)


@probe
def inventories_keep_their_layers_apart():
    from pyinfra_cli.util import PYTHON_CODES

    from hostler.bridge import inventories

    inventory = inventories.open_state("site.py", [], [], ["over=1"]).inventory
    assert "gpu" in PYTHON_CODES["site.py"].co_names
    assert {"gpu", "site"} <= set(inventory.get_host("a").groups) & set(inventory.groups)
    assert (inventory.get_host_data("a"), inventory.get_group_data("gpu")) == ({"own": 1}, {"shared": 2})
    assert inventory.get_host("a").data.get("over") == 1 and "own" not in inventory.data
    assert list(inventory.hosts) == ["a", "b"]


@probe
def limits_and_exclusions_select_hosts():
    from pyinfra_cli import cli

    from hostler.bridge import inventories

    state = inventories.open_state("site.py", ["gpu"], ["b"], [])
    assert [host.name for host in state.limit_hosts] == ["a"]
    assert not cli._apply_inventory_limit(state.inventory, ["nothing"])
    assert inventories.open_state("site.py", [], [], []).limit_hosts is None


@probe
def a_broken_file_is_wrapped_with_its_name():
    from pyinfra_cli.exceptions import UnexpectedExternalError
    from pyinfra_cli.util import exec_file

    try:
        exec_file("broken.py")
    except UnexpectedExternalError as error:
        assert (error.filename, type(error.exception)) == ("broken.py", ZeroDivisionError)
    else:
        raise AssertionError("nothing was raised")


@probe
def the_ssh_connector_needs_only_what_the_openssh_one_gives_it():
    import inspect
    import re

    from pyinfra.connectors.ssh import SSHConnector

    from hostler.bridge import inventories
    from hostler.connector import OpenSSHConnector, host_data

    host = inventories.open_state("site.py", [], [], []).inventory.get_host("a")
    assert type(host.connector) is SSHConnector and host.connected is False
    running = inspect.getsource(SSHConnector.run_shell_command)
    assert re.findall(r"self\.client\.(\w+)", running) == ["exec_command"] and ".channel.recv_exit_status()" in running
    for name in ("_get_file", "_put_file"):
        assert "self.get_file_transfer_connection()" in inspect.getsource(getattr(SSHConnector, name))
    handled = inspect.getsource(host_data) + inspect.getsource(OpenSSHConnector)
    delays = {"ssh_connect_retry_min_delay", "ssh_connect_retry_max_delay"}
    # Files go through a command, whichever protocol is asked for.
    assert {key for key in host.connector.data if key not in handled} == {*delays, "ssh_file_transfer_protocol"}
    assert '"prompted_sudo_password"' in inspect.getsource(inspect.getmodule(SSHConnector).make_unix_command_for_host)
    config = host.state.config
    assert config.CONNECT_TIMEOUT > 0 and config.PARALLEL > 0 and config.SUDO_PASSWORD is None


@probe
def an_operation_knows_whether_it_runs_and_its_condition_can_be_settled_first():
    from pyinfra.api import BaseStateCallback, operation
    from pyinfra.api.operation import add_op
    from pyinfra.api.operations import run_ops
    from pyinfra.context import ctx_host

    from hostler.bridge import inventories
    from hostler.bridge.step_operations import is_executing

    state, calls = inventories.open_state("site.py", ["a"], [], []), []
    host, state.check_for_changes = state.inventory.get_host("a"), True
    state.activate_host(host)

    @operation()
    def step():
        calls.append(is_executing(ctx_host.get()))
        yield from ()

    class Settling(BaseStateCallback):
        def operation_start(self, state, op_hash):
            assert op_hash == added._hash
            state.get_op_data_for_host(host, op_hash).global_arguments["_if"] = lambda: True

    added = add_op(state, step, _if=lambda: False)[host]
    state.add_callback_handler(Settling())
    run_ops(state)
    assert calls == [False, True] and not added.did_change()


@probe
def a_function_command_that_returns_false_fails_its_host_and_can_end_the_run():
    from pyinfra.api import FunctionCommand, operation
    from pyinfra.api.exceptions import PyinfraError
    from pyinfra.api.operation import add_op
    from pyinfra.api.operations import run_ops

    from hostler.bridge import inventories

    state, calls = inventories.open_state("site.py", [], [], []), []

    def drive(state, host):
        calls.append((host.name, state.is_executing))
        state.config.FAIL_PERCENT = 0
        return host.name == "b"

    @operation()
    def step():
        yield FunctionCommand(drive, (), {})

    for host in state.inventory:
        state.activate_host(host)
    add_op(state, step, name="first")
    add_op(state, step, name="second")
    assert sum(map(len, state.ops.values())) == 4
    assert not state.is_executing and state.should_raise_failed_hosts is None
    try:
        run_ops(state)
    except PyinfraError:
        assert sorted(calls) == [("a", True), ("b", True)]
        assert {host.name for host in state.failed_hosts} == {"a"}
    else:
        raise AssertionError("the run went on")


RUNNER = """
import json, sys, traceback
failures = {}
for name, source in json.load(sys.stdin).items():
    try:
        exec(source + f"{name}()", {"probe": lambda function: function})
    except Exception:
        failures[name] = traceback.format_exc()
print(json.dumps(failures))
"""


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    files = {"site.py": "gpu = ([('a', {'own': 1}), 'b'], {'shared': 2})", "broken.py": "1 / 0"}
    write(folder, files)
    sources = json.dumps({name: textwrap.dedent(inspect.getsource(each)) for name, each in PROBES.items()})
    done = subprocess.run([sys.executable, "-c", RUNNER], input=sources, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", PROBES)
def test_pyinfra(failures, name):
    assert name not in failures, failures[name]
