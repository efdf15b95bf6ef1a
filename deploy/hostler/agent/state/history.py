"""What has happened to each service, and the outcomes that no controller has seen yet."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from ...shared import actions, disk, documents
from ...shared.switch_terms import request_id_of, switch_job
from . import deployed, layout, ledgers, lock

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.switches import HistoryEntry, Outcome, Past, Server, Switch


_MOST_ENTRIES = 500


def note(switch: Switch, outcome: Outcome) -> None:
    for name, record in switch["records"].items():
        before = switch["records_before"][name]
        entry: HistoryEntry = {
            "switch": switch["id"],
            "time": time.time(),
            "who": switch["who"],
            "action": switch["action"],
            "state": record["state"],
            "release": record["release"],
            "previous": before["release"] if before else None,
            "reasons": switch["reasons"][name],
            "outcome": outcome["result"],
            "error": outcome["error"],
            "figures": outcome["figures"].get(name) if outcome["result"] == "committed" else None,
        }
        earlier = [each for each in _entries(name) if each["switch"] != switch["id"]]
        documents.save(ledgers.path_of(f"history/{name}"), [*earlier, entry][-_MOST_ENTRIES:])
    with ledgers.editing("unreported") as unreported:
        unreported[switch["id"]] = outcome


def _job_of(switch_id: str) -> str:
    return switch_job(request_id_of(switch_id))


def was_received(switch_id: str) -> bool:
    return os.path.exists(lock.receipt_file(_job_of(switch_id)))


def unreported() -> list[Outcome]:
    """The outcomes that no controller has received. Those of a job that one still follows are left to it."""
    noted = ledgers.read("unreported")
    return [each for switch, each in noted.items() if not (lock.is_watched(_job_of(switch)) or was_received(switch))]


def _entries(service: str) -> list[HistoryEntry]:
    return documents.load(ledgers.path_of(f"history/{service}")) or []


def keep(switch: Switch) -> None:
    """Saves a committed switch, which holds all that is needed to undo it."""
    documents.save(ledgers.path_of(f"switches/{switch['id']}"), switch)


def kept(switch_id: str | None) -> Switch | None:
    switch: Switch | None = documents.load(ledgers.path_of(f"switches/{switch_id}"))
    return switch


def forget_unneeded() -> None:
    found = filter(None, map(deployed.record, deployed.services()))
    needed = {f"{switch}.json" for record in found for switch in (record["undo"], record["takeover"])}
    for name in set(disk.own_names(f"{layout.STATE}/switches")) - needed:
        disk.remove(f"{layout.STATE}/switches/{name}")


@actions.READ_HISTORY.handler
def read(services: list[str], progress: Progress) -> dict[str, Past]:
    return {name: _past(name) for name in services or deployed.services()}


def _ran(server: Server) -> bool:
    return not server["parked_as"] or server["container_id"] is not None


def _past(name: str) -> Past:
    record = deployed.record(name)
    if record is None:
        return {"entries": _entries(name), "releases": {}, "predecessors": []}
    stored = (
        deployed.release(record["store"], name, each) for each in disk.names(f"{record['store']}/releases/{name}")
    )
    first = kept(record["takeover"])
    replaced = first["stop"] if first else []
    return {
        "entries": _entries(name),
        "releases": {release["id"]: release for release in stored if release},
        "predecessors": [server["unit"] for server in replaced if _ran(server)],
    }
