"""What each host is doing: a live table on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..shared.types.progress import Progress, Step
from . import steps, terminal

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table

# Off a terminal, a step that goes on gets a line this often.
_PLAIN_SECONDS = 10


@dataclass
class _Row:
    host: str
    began: float
    step: Step = "prepare"
    detail: str = ""
    printed: float = 0.0


class Activity:
    def __init__(self) -> None:
        self._rows: list[_Row] = []
        self._live: Live | None = None

    @contextmanager
    def task(self, host: str) -> Iterator[Progress]:
        row = _Row(host, time.monotonic())

        def progress(step: Step, detail: str) -> None:
            if step == "note":
                return self.say(host, detail, "yellow")
            now = time.monotonic()
            is_news = step != row.step or (self._live is None and now - row.printed > _PLAIN_SECONDS)
            row.step, row.detail = step, terminal.one_line(detail, 300)
            if is_news and (self._live is None or step in ("restore", "reconnect")):
                row.printed = now
                self.say(host, steps.in_words(step, row.detail))

        self._rows.append(row)
        self._open()
        try:
            yield progress
        finally:
            self._rows = [each for each in self._rows if each is not row]
            if not self._rows:
                self.close()

    def say(self, host: str | None, text: str, style: str | None = None) -> None:
        line = f"[{host}] {text}" if host else text
        if self._live:
            self._live.console.print(terminal.safe(line), style=style, markup=False, highlight=False, emoji=False)
        else:
            terminal.tell(terminal.folded(line, sys.stderr), style)

    def close(self) -> None:
        live, self._live = self._live, None
        if live:
            live.stop()

    def _open(self) -> None:
        if self._live is None and terminal.is_live(sys.stderr):
            from rich.console import Console
            from rich.live import Live

            self._live = Live(
                get_renderable=self._table,
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()

    def _table(self) -> "Table":
        from rich.table import Table
        from rich.text import Text

        table = Table(box=None, expand=True, pad_edge=False)
        for title, ratio in (("HOST", None), ("STEP", 1), ("ELAPSED", None)):
            table.add_column(title, ratio=ratio, no_wrap=True)
        for row in self._rows:
            minutes, seconds = divmod(int(time.monotonic() - row.began), 60)
            cells = row.host, steps.in_words(row.step, row.detail), f"{minutes}:{seconds:02}"
            table.add_row(*(Text(terminal.safe(cell)) for cell in cells))
        return table


ACTIVITY = Activity()
