"""What the controller and a host both have to know about a sweep."""

from __future__ import annotations

import json
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from .types.measurements import Load
    from .types.releases import Checks
    from .types.sweeps import Sweep, TrialResult


def trial_id(release: str | None, checks: Checks) -> str:
    """A release's name leaves out its deadlines and its smoke check, which decide a trial too."""
    return f"{release}-{zlib.crc32(json.dumps(checks, sort_keys=True).encode()):08x}"


def can_carry_on(sweep: Sweep, service: str, installed: str | None, load: Load, trials: Sequence[str | None]) -> bool:
    """Whether it has begun one of these trials, and its figures compare with those of the rest."""
    is_alike = (sweep["service"], sweep["installed"], sweep["load"]) == (service, installed, load)
    return is_alike and any(each in sweep["trials"] or each in sweep["unended"] for each in trials)


def result_of(sweep: Sweep, trial: str) -> TrialResult | None:
    return sweep["trials"].get(trial) or (sweep["baseline"] if sweep["baseline_id"] == trial else None)


def unmeasured(result: Literal["refused", "failed"], error: str, log: Sequence[str] = ()) -> TrialResult:
    return {"result": result, "error": error, "log": list(log), "ready_seconds": None, "measurement": None}
