"""How the controller and a host talk.

The controller sends the code that an action needs, and then its request as a line of JSON. Replies are marked lines
of JSON, so that whatever a login script prints is harmless. `shared.actions` lists the actions.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Callable, Generic, TypeVar

if TYPE_CHECKING:
    from .types.progress import Progress

Request = TypeVar("Request")
Result = TypeVar("Result")
Returned = TypeVar("Returned")

MARK = "@hostler "
# What a controller sends when it has a job's result.
RECEIPT = b"!"

LOADER = "hostler/agent/loader.py"
# The modules of `agent` in which a host's processes start.
CALL_PROCESS, JOB_PROCESS, WATCHDOG_PROCESS = "call_process", "job_process", "watchdog_process"


def program_text(sources: dict[str, str], process: str) -> str:
    """One file that Python can run. `sources` has each module's text by its path."""
    return f"{sources[LOADER]}\nstart({sources!a}, {process!a})\n"


class Action(Generic[Request, Returned]):
    """Something that a host does on request. `module` is where in `agent` its handler is."""

    def __init__(self, module: str, verb: str) -> None:
        self.name = f"{module}.{verb}"
        self.module = module
        # None until that module is imported, and so always on the controller.
        self.function: Callable[[Request, Progress], Returned] | None = None

    def handler(self, function: Callable[[Request, Progress], Returned]) -> Callable[[Request, Progress], Returned]:
        """Decorates the function that carries the action out, and has mypy check it against the table."""
        self.function = function
        return function


class Call(Action[Request, Result]):
    """Gives one result, and ends if the connection does."""


class Upload(Action[Request, Result]):
    """A call whose request is followed by raw bytes."""


class Job(Action[Request, Result]):
    """Runs as a systemd unit, and so outlives the connection."""


class Feed(Action[Request, Iterator[Result]]):
    """Yields any number of results."""


class Tunnel(Action[Request, Iterator[Result]]):
    """Yields one result, and then has the connection to itself."""
