"""The host's latest sweep, so that one that was cut off can carry on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...shared import actions, disk, documents
from ...shared.switch_terms import switch_job
from . import ledgers, lock

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.sweeps import KeptSweep, Sweep

_PATH = ledgers.path_of("sweep")


def latest() -> Sweep | None:
    sweep: Sweep | None = documents.load(_PATH)
    return sweep


def save(sweep: Sweep) -> None:
    documents.save(_PATH, sweep)


@actions.READ_SWEEP.handler
def read(request: None, progress: Progress) -> KeptSweep | None:
    sweep = latest()
    return {"sweep": sweep, "is_running": lock.is_alive(switch_job(sweep["id"]))} if sweep else None


@actions.FORGET_SWEEP.handler
def forget(sweep_id: str, progress: Progress) -> None:
    if (sweep := latest()) and sweep["id"] == sweep_id:
        disk.remove(_PATH)
