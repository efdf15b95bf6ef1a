"""Exit codes, and the errors that end a run with a message instead of a traceback."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

from .shared import excerpts
from .shared.types.messages import FailureKind


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    INVALID = 2
    DRIFT = 3
    DOWN = 4
    # Only from `try`. It is what `git bisect run` takes for a commit that cannot be judged.
    NO_VERDICT = 125
    INTERRUPTED = 130


_BY_WEIGHT = [Exit.OK, Exit.DRIFT, Exit.INVALID, Exit.FAILED, Exit.DOWN]


def worst(codes: Iterable[Exit]) -> Exit:
    return max(codes, key=_BY_WEIGHT.index, default=Exit.OK)


class HostlerError(Exception):
    """Says where, what and what to do. `log` holds the last lines of whatever failed."""

    exit_code = Exit.FAILED

    def __init__(self, message: str, log: Sequence[str] = (), kind: FailureKind | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.kind = kind
        self.log = excerpts.bounded(log)


class Invalid(HostlerError):
    """The config or the command line is wrong, and no host was changed."""

    exit_code = Exit.INVALID


class Declined(HostlerError):
    exit_code = Exit.INTERRUPTED


class Down(HostlerError):
    """A service that was serving is down and could not be restored."""

    exit_code = Exit.DOWN


class Unreachable(HostlerError):
    """A host cannot be reached, or stopped answering."""


class NoLogin(Unreachable):
    """`ssh` could not log in. `log` has its words."""
