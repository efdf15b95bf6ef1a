"""Questions that may hang, asked again and again in the background so that none holds up another."""

from __future__ import annotations

import threading
import time
from typing import Callable, Generic, TypeVar

from ...shared.commands import Overdue
from ...shared.failure import Failure

T = TypeVar("T")


class Errand(Generic[T]):
    """`answer` and `failure` are those of the last run that has ended. `rest` is the least time between two runs."""

    def __init__(self, ask: Callable[[], T], rest: float = 0.0) -> None:
        self._ask, self._rest = ask, rest
        self._thread = threading.Thread()
        self._began = self._due = 0.0
        self._hangs = 0
        self.answer: T | None = None
        self.failure: Failure | None = None

    def start(self) -> None:
        """Unless it is still under way, or resting."""
        if not self._thread.is_alive() and time.monotonic() >= self._due:
            self._began = time.monotonic()
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()

    def wait(self, deadline: float | None = None) -> None:
        self._thread.join(None if deadline is None else max(deadline - time.monotonic(), 0))

    def is_late(self, seconds: float) -> bool:
        return self._thread.is_alive() and time.monotonic() - self._began >= seconds

    def _run(self) -> None:
        try:
            self.answer, self.failure = self._ask(), None
        except Exception as error:
            self.answer, self.failure = None, Failure.of(error)
        # A program that hangs in a driver cannot be killed, so ever fewer are added to it.
        self._hangs = self._hangs + 1 if isinstance(self.failure, Overdue) else 0
        took = time.monotonic() - self._began
        self._due = time.monotonic() + self._rest + took * (2**self._hangs - 1)
