"""How the watchdogs and the hook are set up, and what each watchdog last found."""

from __future__ import annotations

import os
import time
from hashlib import sha256
from typing import TYPE_CHECKING

from ...shared import disk
from ..runtime import outbox
from ..state import incidents, watchdogs

if TYPE_CHECKING:
    from ...shared.types.hosts import Container, UnitStatus
    from ...shared.types.releases import Checks, Record, Release
    from ...shared.types.watchdogs import InstalledWatch, Notes, Schedule, WatchdogStatus, Watching


# What a round takes besides its requests, on a host that is very busy.
_SLACK_SECONDS = 30


def units(installed: InstalledWatch | None) -> list[str]:
    return [unit for name in installed["services"] for unit in watchdogs.units_of(name)] if installed else []


def of_host(installed: InstalledWatch | None, statuses: dict[str, UnitStatus]) -> Watching | None:
    """`statuses` has those of its `units`."""
    if installed is None:
        return None
    return {
        "host": installed["host"],
        "services": installed["services"],
        "hook": installed["hook"],
        "damage": _damage(installed, statuses),
        "hook_error": disk.peek(outbox.LAST_ERROR) or None,
    }


def _damage(installed: InstalledWatch, statuses: dict[str, UnitStatus]) -> str | None:
    for path, digest in installed["files"].items():
        if sha256(disk.peek(path).encode(errors="replace")).hexdigest() != digest:
            return f"{path} was edited or deleted"
    for name in installed["services"]:
        timer, unit = watchdogs.units_of(name)
        if timer not in statuses or statuses[timer]["active"] != "active":
            return f"{timer} is stopped"
        if not os.path.exists(watchdogs.link_of(name)):
            return f"{timer} would not start at boot"
        if statuses[unit]["active"] == "failed":
            return f"{unit} has failed; its journal says why"
    return None


def of_service(
    name: str, record: Record | None, release: Release | None, container: Container | None
) -> WatchdogStatus | None:
    installed = watchdogs.installed()
    if not (installed and record and release):
        return None
    names = [name, *record.get("rolled_back_from", [])]
    schedule = next((installed["services"][each] for each in names if each in installed["services"]), None)
    if schedule is None:
        return None
    noted, past = watchdogs.notes(name, record["generation"]), incidents.read(name)
    found: WatchdogStatus = {
        **schedule,
        "state": "waiting",
        "detail": "It has not looked at this server yet.",
        "misses": 0,
        "seconds_since_look": time.monotonic() - noted["looked_at"] if noted else None,
        "restarts": past["restarts"],
        "restarted_at": past["restarted_at"],
        "seconds_since_restart": max(time.time() - past["restarted_at"], 0) if past["restarted_at"] else None,
    }
    running = container["id"] if container and container["running"] else None
    if noted and _is_outdated(noted, schedule, release["checks"]):
        found["detail"] = "It has not finished a round for a while."
    elif noted and (noted["container"] == running or noted["state"] == "restarting"):
        found["state"], found["detail"] = noted["state"], noted["detail"]
        found["misses"] = 0 if noted["state"] == "blind" else noted["misses"]
    if past["open"] == "failing" and found["state"] != "restarting":
        found["state"] = "failing"
    return found


def _is_outdated(noted: Notes, schedule: Schedule, checks: Checks) -> bool:
    """As when its timer was stopped. An old miss must not have a sound server restarted."""
    load = checks["load_timeout"] if noted["state"] == "restarting" else 0
    return time.monotonic() - noted["looked_at"] > schedule["every"] + 2 * checks["timeout"] + load + _SLACK_SECONDS
