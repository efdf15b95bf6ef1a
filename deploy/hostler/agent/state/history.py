"""What has happened to each service, and the outcomes that no controller has seen yet."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions, disk, documents
from ...shared.failure import Failure
from ...shared.switch_terms import request_id_of, switch_job, was_running
from . import deployed, incidents, layout, ledgers, lock, measurements

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Record, Release
    from ...shared.types.switches import HistoryEntry, Outcome, Past, Switch


_MOST_ENTRIES = 500


def note(switch: Switch, outcome: Outcome) -> None:
    renamed = switch.get("renamed_services", {})
    for name, record in switch["records"].items():
        if name in renamed.values():
            continue  # A rename is one entry, in the one history of both names.
        former = renamed.get(name, name)
        before = switch["records_before"][former]
        release = _release(switch, name)
        entry: HistoryEntry = {
            "switch": switch["id"],
            "time": time.time(),
            "who": switch["who"],
            "action": switch["action"],
            "state": record["state"],
            "release": record["release"],
            "edition": release["edition"] if release else None,
            "source": release.get("source") if release else None,
            "previous": before["release"] if before else None,
            "reasons": switch["reasons"][name],
            "outcome": outcome["result"],
            "error": outcome["error"],
            "figures": outcome["figures"].get(name) if outcome["result"] == "committed" else None,
        }
        if former == name:
            _add(name, [entry])
        elif switch["committing"]:
            _add(name, [*_named(former, _entries(former)), entry])
            disk.remove(ledgers.path_of(f"history/{former}"))
        else:
            _add(former, [{**entry, "service": name}])
    if switch["committing"]:
        measurements.follow(switch)
    with ledgers.editing("unreported") as unreported:
        unreported[switch["id"]] = outcome


def _named(service: str, entries: list[HistoryEntry]) -> list[HistoryEntry]:
    return [{"service": service, **each} for each in entries]


def _add(service: str, entries: list[HistoryEntry]) -> None:
    """An entry replaces one that a cut-off try has left of the same switch."""

    def identity(entry: HistoryEntry) -> tuple[str, str]:
        return entry["switch"], entry.get("service", service)

    added = set(map(identity, entries))
    earlier = [each for each in _entries(service) if identity(each) not in added]
    documents.save(ledgers.path_of(f"history/{service}"), [*earlier, *entries][-_MOST_ENTRIES:])


def _release(switch: Switch, name: str) -> Release | None:
    release = next((each for each in switch["releases"] if each["service"] == name), None)
    with suppress(OSError, Failure):  # The outcome has to be noted, even if the store is lost.
        release = release or deployed.current_release(name, switch["records"][name])
    return release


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
    if services:
        return {name: _asked_for(name) for name in services}
    given_up = {name for record in deployed.records().values() for name in record.get("other_names", [])}
    pasts = {name: _past(name) for name in deployed.services()}
    return {name: past for name, past in pasts.items() if past["entries"] or name not in given_up}


def _asked_for(name: str) -> Past:
    present = deployed.present_name(name)
    past = _past(present)
    if present != name:
        past["entries"] = _named(present, past["entries"])
    return past


def predecessors(record: Record) -> list[str]:
    """The hand-written servers that a service took over from."""
    first = kept(record["takeover"])
    return [server["unit"] for server in first["stop"] if was_running(server)] if first else []


def _past(name: str) -> Past:
    record = deployed.record(name)
    if record is None:
        return {
            "entries": _entries(name),
            "incidents": [],
            "measurements": [],
            "releases": {},
            "installed": None,
            "predecessors": [],
        }
    # Where a name has passed from one service to another, the store holds the releases of both under it.
    was_anothers = any(each["release"] and name in each.get("other_names", []) for each in deployed.records().values())
    candidates = [] if was_anothers else disk.names(f"{record['store']}/releases/{name}")
    if was_anothers or record.get("other_names"):
        candidates = sorted({*candidates, *deployed.releases_made(name)})
    stored = (deployed.release_under_any_name(name, record, each) for each in candidates)
    return {
        "entries": _entries(name),
        "incidents": [
            entry
            for each in [*record.get("other_names", []), name]
            for entry in _named(each, incidents.read(each)["entries"])
        ],
        "measurements": measurements.readable(name),
        "releases": {release["id"]: release for release in stored if release},
        "installed": record["release"],
        "predecessors": predecessors(record),
    }
