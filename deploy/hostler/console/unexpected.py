"""What a bug in Hostler looks like to its user: one line, and a way to get more."""

import os
import traceback

from ..errors import HostlerError
from . import terminal

_MOST_CHARACTERS = 200


def wants_details() -> bool:
    return os.environ.get("HOSTLER_DEBUG", "") not in ("", "0")


def explain(error: Exception) -> HostlerError:
    what = terminal.one_line(f"{type(error).__name__}: {error}", _MOST_CHARACTERS).rstrip(".: ")
    if wants_details():
        return HostlerError(f"Unexpected error: {what}.", "".join(traceback.format_exception(error)).splitlines())
    return HostlerError(f"Unexpected error: {what}. Run again with HOSTLER_DEBUG=1 for the details.")


def quieten_gevent() -> None:
    """Stops gevent printing a failed greenlet's traceback. The code that waits for the greenlet reports the error."""
    import gevent

    if not wants_details():
        gevent.get_hub().exception_stream = None
