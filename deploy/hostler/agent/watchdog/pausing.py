"""When a watchdog asks again, and how long it waits before another restart."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...shared.types.watchdogs import Notes, Schedule

# A server that has been well for this many rounds has been helped, and its restarts so far no longer count.
WELL_ROUNDS = 10
_FREE_RESTARTS = 3
_LONGEST_PAUSE = 3600


def can_catch_up(schedule: Schedule) -> bool:
    """Whether a round can be spent on old evidence, and the probes after it still be apart."""
    return schedule["failures"] > 2


def between_probes(schedule: Schedule, was_spared: bool) -> float:
    """After a round that was spent on old evidence they come sooner, so that the restart is not a round late."""
    every, failures = schedule["every"], schedule["failures"]
    return every * (failures - 2) / (failures - 1) if was_spared and can_catch_up(schedule) else every


def left(notes: Notes, schedule: Schedule, now: float) -> float:
    """Restart loops have wedged GPUs. So after one that failed, or three in quick succession, the pause doubles."""
    if notes["strikes"] < (1 if notes["owes_proof"] else _FREE_RESTARTS):
        return 0
    pause = min(schedule["every"] * schedule["failures"] * 2.0 ** min(notes["strikes"], 20), _LONGEST_PAUSE)
    return max(notes["restarted_at"] + pause - now, 0)
