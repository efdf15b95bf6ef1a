"""What goes on around a load test: the GPUs' memory, and other clients of the server."""

from __future__ import annotations

import threading
import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from ..observe import headway, load, polls, throughput
from ..system import gpus as gpu_readings
from ..system.connections import Table

if TYPE_CHECKING:
    from ...shared.types.loads import Reading
    from ...shared.types.releases import Checks, Gpu
    from .clients import Clients

_LOOK_SECONDS, _VRAM_SECONDS, _GAUGE_SECONDS, _SETTLE_SECONDS = 0.25, 0.5, 0.3, 0.05
# An engine that drafts, or schedules a step ahead, counts a few tokens that it does not send.
_SPARE_SHARE = 1.1


class Surroundings:
    def __init__(self, checks: Checks, gpus: list[Gpu], clients: Clients) -> None:
        self._checks, self._gpus, self._clients = checks, gpus, clients
        self._gauges = load.Reader(checks, clients.key)
        self._before: Reading | None = None
        self._is_over = threading.Event()
        self._has_seen_others = False
        self.peak_vram: dict[str, int] = {}

    def start(self) -> None:
        for watch in (self._watch_vram, self._watch_connections):
            threading.Thread(target=watch, daemon=True).start()
        self._before = self._gauges.read(_GAUGE_SECONDS)

    def close(self) -> None:
        self._is_over.set()

    def await_rest(self, deadline: float) -> None:
        """An engine takes a moment to drop requests that were cut, which would slow the next ones."""
        usual = _requests(self._before) if self._before else 0
        while not self._clients.is_closed and (left := deadline - time.monotonic()) > 0:
            reading = self._gauges.read(min(left, _GAUGE_SECONDS))
            if reading is None or not (reading["overdue"] or _requests(reading) > usual):
                return
            time.sleep(_SETTLE_SECONDS)

    def was_shared(self, own_tokens: int) -> bool:
        """Connections show slow answers on any engine, and an engine's counter shows quick ones too."""
        if self._has_seen_others or self._before is None:
            return self._has_seen_others
        after = self._gauges.read(_GAUGE_SECONDS)
        made = throughput.tokens_between(self._before, after) if after else None
        return (made or 0) > own_tokens * _SPARE_SHARE

    def _watch_vram(self) -> None:
        while self._gpus and not self._is_over.is_set():
            used = gpu_readings.memory_in_use(self._gpus)
            higher = {pci: size for pci, size in used.items() if size >= self.peak_vram.get(pci, 0)}
            self.peak_vram = {**self.peak_vram, **higher}
            self._is_over.wait(_VRAM_SECONDS)

    def _watch_connections(self) -> None:
        traffic, own = headway.Traffic(0, [polls.LENGTH]), self._clients.request_sizes
        with suppress(OSError), closing(Table(self._checks["address"], self._checks["port"])) as table:
            while not (self._has_seen_others or self._is_over.is_set()):
                # A close counts as one more byte.
                others = [each for each in table.read() if each.received not in own and each.received - 1 not in own]
                self._has_seen_others = traffic.look(others)["moved"]
                self._is_over.wait(_LOOK_SECONDS)


def _requests(reading: Reading) -> int:
    return (reading["running"] or 0) + (reading["waiting"] or 0)
