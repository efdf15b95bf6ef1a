"""The whole terminal, for a live view. What it showed before comes back, however the command ends."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import FrameType

from rich.console import Console
from rich.control import Control
from rich.screen import Screen
from rich.text import Text

from . import terminal
from .columns import Line

_TAKE = f"{Control.alt_screen(True)}{Control.show_cursor(False)}"
_GIVE_BACK = f"{Control.alt_screen(False)}{Control.show_cursor(True)}"


def _send(controls: str) -> None:
    """Past Python's buffers, which a signal may find in use."""
    with suppress(OSError):
        os.write(sys.stdout.fileno(), controls.encode())


@contextmanager
def taken() -> Iterator[Callable[[Sequence[Line], os.terminal_size], None]]:
    """Gives the function that draws all of it anew."""
    console = Console()

    def draw(lines: Sequence[Line], size: os.terminal_size) -> None:
        texts = [Text(terminal.printable(line.text), line.style or "") for line in lines]
        console.size = size.columns, size.lines
        console.print(Control.home(), Screen(Text("\n", no_wrap=True, overflow="crop").join(texts)), end="")

    def step_aside(number: int, frame: FrameType | None) -> None:
        _send(_GIVE_BACK)
        signal.signal(number, before[number])
        signal.raise_signal(number)
        # Only Ctrl-Z gets this far, at `fg`.
        signal.signal(number, step_aside)
        _send(_TAKE)

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGTSTP)
    before = {int(number): signal.signal(number, step_aside) for number in numbers}
    _send(_TAKE)
    try:
        yield draw
    finally:
        _send(_GIVE_BACK)
        for number, handler in before.items():
            signal.signal(number, handler)
