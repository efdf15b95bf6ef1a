"""Ctrl-C ends the controller at once. Jobs on the hosts go on without the controller."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from ..errors import Exit

_MESSAGE = (
    "\nInterrupted. Builds and downloads go on. A host that was changing servers finishes by itself, or puts the "
    "previous one back. "
    "Run again to see how they ended.\n"
)
# What else Ctrl-C would leave undone just now, a sentence each.
LEFT_UNDONE: list[str] = []
_STDERR = 2
_SHOW_CURSOR = "\x1b[?25h"


def defer(message: str) -> Callable[[], bool]:
    """The next Ctrl-C only says the message, and one more ends the controller. Gives whether the first has come."""
    pressed: list[int] = []

    def note(number: int, frame: FrameType | None) -> None:
        pressed.append(number)
        handle()
        with suppress(OSError):
            os.write(_STDERR, f"\n{message}\n".encode())

    signal.signal(signal.SIGINT, note)
    return lambda: bool(pressed)


def handle(quietly: bool = False) -> None:
    def leave(number: int, frame: FrameType | None) -> None:
        message = "" if quietly else _MESSAGE + "".join(f"{line}\n" for line in LEFT_UNDONE)
        with suppress(OSError):
            os.write(_STDERR, ((_SHOW_CURSOR if sys.stderr.isatty() else "") + message).encode())
        os._exit(Exit.INTERRUPTED)

    signal.signal(signal.SIGINT, leave)
