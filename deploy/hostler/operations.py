"""Hostler's pyinfra operations, for your own deploys. Both take pyinfra's global arguments, such as `name`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .bridge import command_line

# isort: split
from pyinfra import context
from pyinfra.api import FunctionCommand, operation

if TYPE_CHECKING:
    from .run.apply import StepName

__all__ = ["prepare", "switch"]


def prepare(**arguments: Any) -> Any:
    """Sets hosts up, builds images and stages files, while the old servers keep serving."""
    return _add("prepare", {"name": "Hostler: prepare", **arguments})


def switch(**arguments: Any) -> Any:
    """Switches the fleet in waves. It prepares first, if the deploy has not."""
    return _add("switch", {"name": "Hostler: switch", **arguments})


def _add(step: "StepName", arguments: dict[str, Any]) -> Any:
    command_line.session_for(context.ctx_state.get()).enrol(context.ctx_host.get())
    return _step(step, **arguments)


def _commands(step: "StepName") -> Iterator[Any]:
    if command_line.session_for(context.ctx_state.get()).has_work(context.ctx_host.get()):
        yield FunctionCommand(_drive, (step,), {})


def _drive(state: Any, host: Any, step: "StepName") -> bool:
    return command_line.session_for(state).drive(step, host)


_step = operation()(_commands)
