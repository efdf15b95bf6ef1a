"""The lines of JSON that pass between the controller and a host."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from .progress import Step

# The failures that are treated apart from the rest. `untrusted` is a server whose certificate or key does not pass.
FailureKind = Literal["disk-full", "called-off", "node-lost", "no-route", "no-login", "policy", "untrusted"]


class CallLine(TypedDict):
    """The one line that the controller sends. `shared.actions` has the request's type."""

    action: str
    request: Any
    heartbeat: bool


class Reply(TypedDict, total=False):
    """One line from a host, or in a job's `events`. An empty one is a heartbeat."""

    step: Step
    detail: str
    result: Any
    # After a feed's last result.
    end: bool
    error: str
    kind: FailureKind | None
    log: list[str]
    # How many bytes of a job's events have been passed on.
    seen: int
    # The log of a job that ended with no result.
    died: str


class JobCall(TypedDict):
    job: str
    # The same when a controller reconnects to its job, and new when it wants the job done again.
    run: str
    action: str
    request: Any
    background: bool
    seen: int
