"""What a bug in Hostler looks like to its user: one line, and a way to get more."""

import os
import traceback

from ..errors import HostlerError
from . import terminal


def wants_details() -> bool:
    return os.environ.get("HOSTLER_DEBUG", "") not in ("", "0")


def explain(error: Exception) -> HostlerError:
    what = terminal.one_line(f"{type(error).__name__}: {error}", 200).rstrip(".: ")
    if wants_details():
        return HostlerError(f"Unexpected error: {what}.", "".join(traceback.format_exception(error)).splitlines())
    return HostlerError(f"Unexpected error: {what}. Run again with HOSTLER_DEBUG=1 for the details.")


def quieten_gevent() -> None:
    """It prints the traceback of a greenlet that fails, although whoever waits for it gets the error too."""
    import gevent

    if not wants_details():
        gevent.get_hub().exception_stream = None
