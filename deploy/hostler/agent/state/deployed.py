"""The services that Hostler has deployed here: their records and their releases."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ...shared import disk, documents, store_paths
from . import layout
from .ledgers import path_of

if TYPE_CHECKING:
    from ...shared.types.releases import PinnedSource, Record, Release


def services() -> list[str]:
    return [name[: -len(".json")] for name in disk.own_names(f"{layout.STATE}/services") if name.endswith(".json")]


def record(service: str) -> Record | None:
    found: Record | None = documents.load(path_of(f"services/{service}"))
    return found


def records() -> dict[str, Record]:
    return {name: found for name in services() if (found := record(name))}


def present_name(service: str) -> str:
    """Its own, unless a rollback has taken the service back to an earlier name."""
    own = record(service)
    if own is None or own["release"]:
        return service
    return next((name for name, each in records().items() if service in each.get("rolled_back_from", [])), service)


def releases_made(service: str) -> set[str]:
    """The releases that this host's own records show it to have put in a store."""
    found = record(service)
    made = {found["release"], *found["passed"], *found["rejected"]} if found else set()
    for entry in documents.load(path_of(f"history/{service}")) or []:
        made |= {entry["release"], entry["previous"]}
    return {release for release in made if release}


def release(store: str, service: str, release_id: str) -> Release | None:
    found: Release | None = documents.load(store_paths.release_file(store, service, release_id))
    if found and "source" not in found:
        found["source"] = _source_of_early_release(found["origins"]["image"])
    return found


def release_under_any_name(service: str, record: Record, release_id: str) -> Release | None:
    names = [service, *record.get("other_names", [])]
    return next(filter(None, (release(record["store"], name, release_id) for name in names)), None)


def _source_of_early_release(origin: str) -> PinnedSource | None:
    """Before releases had a `source`, a built image's origin was stored as `URL REF at COMMIT`."""
    built = re.fullmatch(r"(\S+) .+ at (\w+)", origin)
    return {"git": built[1], "commit": built[2]} if built else None


def current_release(service: str, record: Record | None) -> Release | None:
    return release(record["store"], service, record["release"]) if record and record["release"] else None
