"""The one error that host-side code reports to the controller."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import excerpts

if TYPE_CHECKING:
    from .types.messages import FailureKind

_MOST_CHARACTERS = 4000


class Failure(Exception):
    """Something went wrong that the operator can act on. `log` holds the last lines of whatever failed."""

    def __init__(self, message: str, log: list[str] | None = None, kind: FailureKind | None = None) -> None:
        self.message = excerpts.shorten(message, _MOST_CHARACTERS)
        self.log = excerpts.bounded(log or [])
        self.kind = kind
        super().__init__(self.message)

    @classmethod
    def of(cls, error: Exception) -> Failure:
        if isinstance(error, Failure):
            return error
        if isinstance(error, OSError):
            return cls(str(error))
        import traceback

        return cls(f"Hostler's host-side code failed: {error!r}", traceback.format_exc().splitlines())
