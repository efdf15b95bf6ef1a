"""The watchdog and the hook: how a host has them set up, and what they have seen and done."""

from __future__ import annotations

from typing import Literal, TypedDict

# `waiting` is for a server that is not watched now: it loads, is being switched, is stopped, or is yet to be asked.
# `blind` is for one that cannot be judged, as when it refuses the request.
WatchdogState = Literal["ok", "waiting", "blind", "missed", "restarting", "failing"]


class Schedule(TypedDict):
    every: float
    failures: int


class WatchdogStatus(Schedule):
    """What one service's watchdog says of the container that runs now."""

    state: WatchdogState
    # Why, for any state but `ok`.
    detail: str
    # In a row.
    misses: int
    # Since it last looked. None before its first look since the host's boot.
    seconds_since_look: float | None
    # All that it has made of this service, and the Unix time of the last.
    restarts: int
    restarted_at: float | None
