"""The steps of a deploy, as pyinfra's operations.

pyinfra takes an operation that yields a command for one that has changed the host. Whether a step has is known only
afterwards, so it does its work first, and then yields a command that only gives the result.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import gevent
import pyinfra
from pyinfra.api import FunctionCommand, operation
from pyinfra.context import ctx_host, ctx_state

from ..console import terminal
from ..errors import HostlerError, Invalid, Unreachable
from ..run.apply import Steps
from ..run.fleet.host import Host
from . import connections, global_arguments, invocation, reporting
from .global_arguments import GlobalArguments


def add_steps(name: str, steps: Steps, arguments: Mapping[str, Any]) -> Any:
    return _add(name, steps, _take_steps, global_arguments.FOR_FLEET, {"_retries": 0}, arguments)


def add_smoke_check(arguments: Mapping[str, Any]) -> Any:
    return _add("smoke_check", frozenset(), _smoke_check, global_arguments.FOR_EACH_HOST | {"_timeout"}, {}, arguments)


def _add(
    name: str, steps: Steps, add: Any, honoured: frozenset[str], fixed: Mapping[str, Any], arguments: Mapping[str, Any]
) -> Any:
    state, pyinfra_host = ctx_state.get(), ctx_host.get()
    given = GlobalArguments(f"operations.{name}", pyinfra_host, arguments)
    try:
        if state.is_executing:
            raise Invalid(f"operations.{name} cannot be called from a callback. Call it in the deploy, with `_if`.")
        given.require_only(honoured)
        run = reporting.run_of(state)
        host = run.host_of(pyinfra_host)
        given.require_account_of(host.declared.config)
    except HostlerError as error:
        invocation.fail(error)
    connections.take_over(pyinfra_host, given.value("_sudo_password"))
    whole = run.enrol(host, steps)
    if pyinfra.is_cli and (isinstance(host.error, Unreachable) or not pyinfra_host.connected):
        raise gevent.GreenletExit  # The deploy is read no further for it.
    result = add(whole, **{"name": f"Hostler: {name.replace('_', ' ')}", **arguments, **fixed})
    if result._hash in state.ops[pyinfra_host]:  # With `_run_once`, only one host gets it.
        run.note(result._hash, steps, host, whole)
    return result


def is_executing(pyinfra_host: Any) -> bool:
    """Else the operation is only asked whether it would change anything."""
    return pyinfra_host.current_op_hash in (pyinfra_host.executing_op_hash, pyinfra_host.nested_executing_op_hash)


def outcome(has_succeeded: bool) -> Any:
    return FunctionCommand(_give, (has_succeeded,), {})


def _give(state: Any, host: Any, has_succeeded: bool) -> bool:
    return has_succeeded


def _failure(host: Host) -> Any:
    """The command ends with a report. A script of pyinfra's API gets none."""
    if host.error and not pyinfra.is_cli:
        terminal.complain(host.error, host.name)
    return outcome(False)


@operation()  # type: ignore[untyped-decorator]
def _take_steps(steps: Steps) -> Iterator[Any]:
    run, pyinfra_host = reporting.run_of(ctx_state.get()), ctx_host.get()
    host = run.host_of(pyinfra_host)
    if not is_executing(pyinfra_host):
        result = "changed" if run.has_work(host, steps) else "unchanged"
    else:
        result = run.result(pyinfra_host.current_op_hash, host)
    if result != "unchanged":
        yield outcome(True) if result == "changed" else _failure(host)


@operation()  # type: ignore[untyped-decorator]
def _smoke_check(steps: Steps) -> Iterator[Any]:
    run, pyinfra_host = reporting.run_of(ctx_state.get()), ctx_host.get()
    host = run.host_of(pyinfra_host)
    if is_executing(pyinfra_host) and not run.passes_smoke_check(pyinfra_host.current_op_hash, host):
        yield _failure(host)
