"""Bytes, speed and time left, for a set of files."""

from __future__ import annotations

import threading
import time
from collections import deque
from typing import TYPE_CHECKING, Callable

from .sizes import amount

if TYPE_CHECKING:
    from .types.progress import Progress, Step


class Meter:
    def __init__(self, step: Step, label: str, sizes: dict[str, int | None], progress: Progress) -> None:
        self._step, self._label, self._progress = step, label, progress
        self._sizes = dict(sizes)
        self._done: dict[str, int] = {}
        self._samples: deque[tuple[float, int]] = deque(maxlen=20)
        self._showing = threading.Lock()

    def of(self, name: str) -> Callable[[int, int | None], None]:
        def count(done: int, size: int | None) -> None:
            with self._showing:
                self._done[name], self._sizes[name] = done, size
                if not self._samples or time.monotonic() - self._samples[-1][0] > 0.5:
                    self._show()

        return count

    def _show(self) -> None:
        done, total = sum(self._done.values()), sum(size or 0 for size in self._sizes.values())
        self._samples.append((time.monotonic(), done))
        (first, before), (now, _) = self._samples[0], self._samples[-1]
        text = f"{self._label}: {amount(done)}" + (f" of {amount(total)}" if total else "")
        if done > before:
            speed = (done - before) / (now - first)
            minutes, seconds = divmod(int(max(total - done, 0) / speed), 60)
            text += f", {amount(speed)}/s" + (f", {minutes // 60}:{minutes % 60:02}:{seconds:02} left" if total else "")
        self._progress(self._step, text)
