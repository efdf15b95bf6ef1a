"""A server's load with its tokens per second, which take two readings."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from . import load

if TYPE_CHECKING:
    from ...shared.types.loads import Reading
    from ...shared.types.releases import Checks
    from ...shared.types.samples import Load

# For the first rate: how long an idle server is watched, and one that has work.
_GLANCE_SECONDS, _WINDOW_SECONDS = 0.2, 2.0
_LEAST_TIMEOUT = 1.0


class Meter:
    """For one running server. Each rate is for the time since the last."""

    def __init__(self, checks: Checks) -> None:
        self._reader = load.Reader(checks)
        self._last: Reading | None = None

    def measure(self, seconds: float) -> Load | None:
        deadline = time.monotonic() + seconds

        def read_after(pause: float) -> Reading | None:
            time.sleep(pause)
            return self._reader.read(max(deadline - time.monotonic(), _LEAST_TIMEOUT))

        before, now = self._last, read_after(0)
        if before is None and now and now["tokens"] is not None:
            before = now
            for pause in (_GLANCE_SECONDS, _WINDOW_SECONDS - _GLANCE_SECONDS):
                later = read_after(pause)
                if not later or later["overdue"]:
                    break
                now = later
                if not (now["running"] or now["waiting"] or now["tokens"] != before["tokens"]):
                    break
        if not (now and now["overdue"]):
            self._last = now if now and now["tokens"] is not None else None
        if now is None:
            return None
        return {
            "running": now["running"],
            "waiting": now["waiting"],
            "tokens_per_second": rate(before, now) if before else None,
            "kv_share": now["kv_share"],
            "is_asleep": now["is_asleep"],
            "overdue": now["overdue"],
        }


def rate(before: Reading, after: Reading) -> float | None:
    made, seconds = tokens_between(before, after), after["at"] - before["at"]
    return None if made is None or seconds <= 0 else made / seconds


def tokens_between(before: Reading, after: Reading) -> int | None:
    """None if it cannot be known, as when the counter has started again."""
    if before["tokens"] is None or after["tokens"] is None:
        return None
    earlier, later = before["request_tokens"], after["request_tokens"]
    # A count that has fallen has started again.
    grown = sum(made - earlier.get(key, 0) if made >= earlier.get(key, 0) else made for key, made in later.items())
    if before["counted_tokens"] is None or after["counted_tokens"] is None:
        # Requests that came and went unseen may have made any number.
        return grown if grown or later.keys() == earlier.keys() else None
    counted = after["counted_tokens"] - before["counted_tokens"]
    if counted < 0:
        return None
    # The counter takes a request's earlier tokens too when it ends, or none at all if it was cancelled.
    return grown + max(counted - sum(made for key, made in earlier.items() if key not in later), 0)
