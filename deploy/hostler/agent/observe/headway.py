"""Whether a server makes headway for its clients, which tells a busy one from a wedged one.

Either of two signs will do: its own counters move, or a client gets output that took time to make. CPU time is no
sign, as a wait for a hung GPU spins. Nor is a quick answer, which a wedged server still gives at /health.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING

from ...shared import actions
from ..runtime import secrets
from ..system import ports
from ..system.connections import Connection, Table
from . import counters, polls

if TYPE_CHECKING:
    from ...shared.types.network import Look, WatchRequest
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Checks

_LOOK_SECONDS = 0.25
# An answer that takes this long has been worked on or has queued.
_SLOW_SECONDS = 0.5
# With their framing, a streamed token is longer than a keep-alive, and a whole answer is longer than a bare error.
_TOKEN_BYTES, _ANSWER_BYTES = 64, 300
# Each reading may be a line in the server's log.
_READINGS_PER_TIMEOUT = 6


class Traffic:
    """Reads the signs in a server's connections. `own` of them are the watcher's own."""

    def __init__(self, own: int, poll_sizes: Collection[int] = ()) -> None:
        self._own = own
        # The watcher's readings of counters are known by their length. A close counts as one more byte.
        self._poll_sizes = {size + more for size in poll_sizes for more in (0, 1)}
        self._before: dict[bytes, tuple[Connection, bool]] | None = None
        self.has_clients = False

    def look(self, connections: list[Connection]) -> Look:
        now, served, waiting = {}, set(), 0
        for each in (each for each in connections if each.received not in self._poll_sizes):
            earlier, was_owed = (self._before or {}).get(each.id, (Connection(each.id, True, 0, 0, 0, 0), False))
            took = max(each.since_received - each.since_sent, earlier.since_received if was_owed else 0)
            least = _ANSWER_BYTES if was_owed or each.received > earlier.received else _TOKEN_BYTES
            if self._before is not None and took >= _SLOW_SECONDS and each.sent - earlier.sent >= least:
                served.add(each.id)
            if each.is_open:
                is_owed = _is_owed(each, was_owed)
                now[each.id] = each, is_owed
                waiting += is_owed and each.since_received >= _SLOW_SECONDS
        self._before = now
        # A server that is slow with only the watcher's request is not busy.
        self.has_clients = len({*now, *served}) > self._own
        return {"moved": bool(served) and self.has_clients, "awaited": waiting > self._own}


def _is_owed(connection: Connection, was_owed: bool) -> bool:
    """Whether the client awaits an answer. If both sides sent in one clock tick, `was_owed` stands."""
    if not connection.sent:
        return connection.received > 0
    if connection.since_received == connection.since_sent:
        return was_owed
    return connection.since_received < connection.since_sent


class _Counters:
    """Reads them in the background, since an engine may answer only between two steps."""

    def __init__(self, checks: Checks, patience: float) -> None:
        key = secrets.key_for(checks)
        self.requests = [polls.request(route, key) for route in counters.ROUTES]
        self._endpoint, self._patience = (ports.reachable(checks["address"]), checks["port"]), patience
        self._last: dict[bytes, list[object]] = {}
        self._reader: threading.Thread | None = None
        self._due = 0.0
        self.changes = 0

    def refresh(self) -> None:
        if time.monotonic() >= self._due and not (self._reader and self._reader.is_alive()):
            self._due = time.monotonic() + self._patience / _READINGS_PER_TIMEOUT
            self._reader = threading.Thread(target=self._read, daemon=True)
            self._reader.start()

    def _read(self) -> None:
        for request in (each for each in self.requests if self._last.get(each) != []):
            if (reading := counters.fetch(self._endpoint, request, self._patience)) is not None:
                self.changes += bool(reading) and reading != self._last.get(request, reading)
                self._last[request] = reading


def looks(checks: Checks, own: int, patience: float) -> Generator[Look, None, None]:
    """A few a second, without end. `patience` is for how long the watcher would wait for a sign."""
    numbers = _Counters(checks, patience)
    traffic, seen = Traffic(own, [len(request) for request in numbers.requests]), 0
    with ExitStack() as stack:
        table = None
        with suppress(OSError):
            table = stack.enter_context(closing(Table(checks["address"], checks["port"])))
        while True:
            look: Look = traffic.look(table.read()) if table else {"moved": False, "awaited": False}
            if traffic.has_clients or not table:
                numbers.refresh()
            seen, earlier = numbers.changes, seen
            yield {**look, "moved": look["moved"] or seen > earlier}
            time.sleep(_LOOK_SECONDS)


@actions.WATCH_HEADWAY.handler
def follow(request: WatchRequest, progress: Progress) -> Iterator[Look]:
    """For a smoke check from the controller, until that hangs up."""
    return looks(request["checks"], request["own"], request["patience"])
