"""Whether a server's own gauges show it standing still with work to do. One long step looks the same."""

from __future__ import annotations

import time
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from . import load

if TYPE_CHECKING:
    from ...shared.types.loads import Reading
    from ...shared.types.releases import Checks

_FIRST_SECONDS, _PAUSE_SECONDS = 1.0, 0.25
# An older llama.cpp answers these between two steps of its model, and so never once it is wedged.
_BETWEEN_STEPS = ("/metrics", "/slots")


def is_stalled(checks: Checks, seconds: float, key: str | None = None) -> bool:
    if checks.get("kind") in ("gateway", "http"):
        return False
    deadline, reader = time.monotonic() + seconds, load.Reader(checks, key)
    before = reader.read(_FIRST_SECONDS)
    if not (before and _has_work(before)):
        return False
    # Imported late: most servers are idle, and a check has to be quick.
    from ...shared.smoke import patience
    from . import headway

    with closing(patience.Watch(partial(headway.looks, checks), 0, seconds)) as watch:
        while time.monotonic() < deadline or not watch.has_looked:
            time.sleep(_PAUSE_SECONDS)
            now = reader.read(max(deadline - time.monotonic(), _FIRST_SECONDS))
            if watch.moved_at or not (now and _has_work(now)) or _has_moved(before, now):
                return False
            before = before if now["overdue"] else now
    return True


def _has_work(reading: Reading) -> bool:
    has_requests = bool(reading["running"] or reading["waiting"]) and reading["tokens"] is not None
    return (has_requests and not reading["is_asleep"]) or reading["overdue"] in _BETWEEN_STEPS


def _has_moved(before: Reading, now: Reading) -> bool:
    """While vLLM reads a long prompt, only its cache grows."""
    if before["overdue"] or now["overdue"]:
        return False
    return (before["tokens"], before["kv_share"]) != (now["tokens"], now["kv_share"])
