"""Events on their way to the hook. A unit of its own sends them, so a hook that is down holds nothing up."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import commands, disk, documents, file_locks
from ...shared.failure import Failure
from ..state import watchdogs
from ..system import systemd

if TYPE_CHECKING:
    from ...shared.types.watchdogs import Event, Message

FOLDER = f"{watchdogs.FOLDER}/outbox"
SENDING = f"{watchdogs.FOLDER}/sending.lock"
LAST_ERROR = f"{watchdogs.FOLDER}/hook-error"
# The argument with which the watchdog's program sends what waits.
DELIVER = "--deliver"
_POSTED = f"{watchdogs.FOLDER}/posted"
_START_SECONDS = 5


def post(event: Event, service: str, release: str | None, text: str, once_as: str | None = None) -> None:
    """`text` goes on from the service's name. An event that may be posted again gives its ID as `once_as`."""
    with suppress(Failure, OSError):
        settings = watchdogs.installed()
        if not (settings and settings["hook"]) or (once_as and os.path.exists(f"{_POSTED}/{once_as}")):
            return
        message: Message = {
            "id": once_as or os.urandom(8).hex(),
            "event": event,
            "text": f"{settings['host']}: {service} {text}",
            "host": settings["host"],
            "service": service,
            "release": release,
            "time": time.time(),
        }
        documents.save(f"{FOLDER}/{time.monotonic_ns():020}.json", message)
        if once_as:
            disk.write(f"{_POSTED}/{once_as}", "")
        _start_sender()


def waiting() -> list[str]:
    """The files' names, oldest first. Each is the monotonic time of its event, in nanoseconds."""
    return [name for name in disk.names(FOLDER) if name.endswith(".json")]


def send_leftovers() -> None:
    """For a sender that did not start, or was killed."""
    if waiting() and not file_locks.is_locked(SENDING):
        with suppress(Failure):
            _start_sender()


def _start_sender() -> None:
    options = ["--quiet", "--collect", "--no-block", f"--unit=hostler-notify-{os.urandom(3).hex()}"]
    program = [sys.executable, "-I", "-S", watchdogs.PROGRAM, DELIVER]
    commands.run(["systemd-run", *systemd.SCOPE, *options, *program], timeout=_START_SECONDS)
