"""What has happened to each service, and the outcomes that no controller has seen yet."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, TypedDict

from . import disk, layout, lock, state

if TYPE_CHECKING:
    from .shapes import HistoryEntry, Outcome, Progress, Release, Server, Switch

_KEEP = 500


class Past(TypedDict):
    entries: list[HistoryEntry]
    releases: dict[str, Release]
    # The units that the service's first release took over from, and that a rollback can bring back.
    predecessors: list[str]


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
        state.save(state.path_of(f"history/{name}"), [*earlier, entry][-_KEEP:])
    with state.editing("unreported") as unreported:
        unreported[switch["id"]] = outcome


def job_of(switch_id: str) -> str:
    return f"switch-{switch_id.partition('-')[0]}"


def was_received(switch_id: str) -> bool:
    return os.path.exists(lock.receipt_file(job_of(switch_id)))


def unreported() -> list[Outcome]:
    """A controller that is in mid-rollout has its outcomes, or is about to get them."""
    noted = state.ledger("unreported")
    return [each for switch, each in noted.items() if not (lock.is_watched(job_of(switch)) or was_received(switch))]


def _entries(service: str) -> list[HistoryEntry]:
    return state.load(state.path_of(f"history/{service}")) or []


def keep(switch: Switch) -> None:
    """A committed switch holds all that it takes to undo it."""
    state.save(state.path_of(f"switches/{switch['id']}"), switch)


def kept(switch_id: str | None) -> Switch | None:
    switch: Switch | None = state.load(state.path_of(f"switches/{switch_id}"))
    return switch


def forget_unneeded() -> None:
    found = filter(None, map(state.record, state.services()))
    needed = {f"{switch}.json" for record in found for switch in (record["undo"], record["takeover"])}
    for name in set(disk.own_names(f"{layout.STATE}/switches")) - needed:
        disk.remove(f"{layout.STATE}/switches/{name}")


def read(services: list[str], progress: Progress) -> dict[str, Past]:
    return {name: _past(name) for name in services or state.services()}


def _ran(server: Server) -> bool:
    return not server["parked_as"] or server["container_id"] is not None


def _past(name: str) -> Past:
    record = state.record(name)
    if record is None:
        return {"entries": _entries(name), "releases": {}, "predecessors": []}
    stored = (state.release(record["store"], name, each) for each in disk.names(f"{record['store']}/releases/{name}"))
    first = kept(record["takeover"])
    return {
        "entries": _entries(name),
        "releases": {release["id"]: release for release in stored if release},
        "predecessors": [server["unit"] for server in (first["stop"] if first else ()) if _ran(server)],
    }
