"""What the controller and a host both have to know about a sweep."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from .types.measurements import Load
    from .types.sweeps import Sweep, TrialResult


def can_carry_on(sweep: Sweep, service: str, installed: str | None, load: Load) -> bool:
    """Whether its figures compare with those of a new one."""
    return (sweep["service"], sweep["installed"], sweep["load"]) == (service, installed, load)


def result_of(sweep: Sweep, release: str) -> TrialResult | None:
    baseline = sweep["baseline"]
    return baseline if baseline and baseline["release"] == release else sweep["trials"].get(release)


def unmeasured(
    release: str | None, result: Literal["refused", "failed"], error: str, log: Sequence[str] = ()
) -> TrialResult:
    return {
        "release": release,
        "result": result,
        "error": error,
        "log": list(log),
        "ready_seconds": None,
        "measurement": None,
    }
