"""Takes the rest of Hostler off a host whose services have been removed.

The records go last, so an uninstall that was cut off can be run again.
"""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions, commands, disk, file_locks
from ...shared.failure import Failure
from ..images import unsynced_images, workspaces
from ..runtime import kept_logs, unit_files
from ..state import deployed, layout, ledgers, lock
from ..store import stores
from ..switch import journal
from ..system import jobs, systemd
from . import footprint, removal

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.pruning import Footprint, PruneItem, StoreFootprint, UninstallRequest

_WEIGHTS = ("files", "weights")


@actions.UNINSTALL.handler
def run(request: UninstallRequest, progress: Progress) -> Footprint:
    ledgers.create_folder()
    claiming, starting = file_locks.exclusive(f"{layout.STATE}/claims.lock"), file_locks.exclusive(jobs.starting_lock())
    with lock.held(request["who"], "uninstall", wait=False), claiming, starting:
        found, agreed = footprint.describe(request, progress), request["agreed"]
        _require_unchanged(found, agreed)
        if agreed["state"] or agreed["units"]:
            _remove_units(found["units"])
            _remove_runtime_files()
        in_use = _remove_beside_store(_among(found["items"], agreed["items"]))
        listed = {store["folder"]: store["items"] for store in agreed["stores"]}
        are_empty = [
            _clear_store(store, _among(store["items"], listed.get(store["folder"], [])), request["with_weights"])
            for store in found["stores"]
        ]
        _remove_state(keeps_weights=not all(are_empty))
    left = footprint.describe(request, progress)
    return {**found, "units": left["units"], "items": in_use, "stores": left["stores"], "state": left["state"]}


def _require_unchanged(found: Footprint, agreed: Footprint) -> None:
    has_services = any(record["release"] for record in deployed.records().values()) or unit_files.marked_services()
    if has_services or journal.unfinished() or set(found["claims"]) - set(agreed["claims"]):
        raise Failure("An apply has come to this host since the list was made, so nothing more was removed.")


def _among(items: list[PruneItem], agreed: list[PruneItem]) -> list[PruneItem]:
    names = {(item["kind"], item["name"]) for item in agreed}
    return [item for item in items if (item["kind"], item["name"]) in names]


def _remove_units(units: list[str]) -> None:
    # The two patterns are for what the socket and the hook's events have started.
    running = [*(unit for unit in units if "@" not in unit), "hostler-rotation@*.service", "hostler-notify-*.service"]
    commands.attempt([*systemd.SYSTEMCTL, "stop", "--", *running], timeout=120)
    for unit in units:
        systemd.forget_failure(unit)
        for path in [*unit_files.enabling_links(unit), f"{layout.UNITS}/{unit}"]:
            disk.remove(path)
    if systemd.is_up():
        systemd.reload()


def _remove_beside_store(items: list[PruneItem]) -> list[PruneItem]:
    """Returns those that a container still uses."""
    made, build_caches = ledgers.read("made"), list(ledgers.read(workspaces.LEDGER))
    # An image with two of Hostler's names goes with the last, so that has to be the one that it was made for.
    in_order = sorted(items, key=lambda item: (item["kind"] != "image", item["name"] in made))
    in_use = [item for item in in_order if not removal.remove("", item)]
    _remove_if_empty(*map(os.path.dirname, build_caches))
    return in_use


def _clear_store(store: StoreFootprint, items: list[PruneItem], with_weights: bool) -> bool:
    """Returns whether nothing of this account's is left in it."""
    folder = store["folder"]
    if not stores.is_in_use(folder):
        return True
    if store["sharers"]:
        return False
    stores.register(folder)  # An older store has no list, and is known as ours only by what is about to go.
    for item in items:
        # Mere links to borrowed files are not worth keeping.
        if with_weights or not store["weights"] or item["kind"] not in _WEIGHTS:
            removal.remove(folder, item)
    for tag in ledgers.read(unsynced_images.LEDGER):  # A build that was cut off has left its checkout.
        shutil.rmtree(f"{folder}/builds/{tag.rpartition(':')[2]}", ignore_errors=True)
    shutil.rmtree(f"{folder}/blobs/locks", ignore_errors=True)
    services = [f"releases/{name}" for name in disk.names(f"{folder}/releases")]
    inner = [*services, "releases", "files", "blobs", "sources", "builds", "workspaces"]
    _remove_if_empty(*(f"{folder}/{name}" for name in inner))
    blobs = [path for path in ledgers.read("verified") if path.startswith(f"{folder}/blobs/")]
    if (store["weights"] and not with_weights) or any(map(os.path.lexists, blobs)):
        return False
    for path in (stores.own_entry(folder), f"{folder}/hosts/.lock"):
        disk.remove(path)
    _remove_if_empty(f"{folder}/hosts")
    return True


def _remove_runtime_files() -> None:
    """A gateway's container has written its keys there, perhaps under one of the user's subordinate IDs."""
    folders = [each for each in (f"{layout.RUNTIME}/hostler", kept_logs.FOLDER) if os.path.exists(each)]
    if folders and commands.which("podman") and not workspaces.remove(folders):
        raise Failure(f"{' and '.join(folders)} could not be removed. Remove that by hand, and uninstall again.")


def _remove_state(keeps_weights: bool) -> None:
    for name in footprint.own_state():
        path = f"{layout.STATE}/{name}"
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        elif not (keeps_weights and name in footprint.WEIGHT_LEDGERS):
            disk.remove(path)
    # A store that the user has named may be a folder of theirs, or a mount point.
    _remove_if_empty(layout.STATE, layout.DEFAULT_STORE)


def _remove_if_empty(*folders: str) -> None:
    for folder in folders:
        with suppress(OSError):
            os.rmdir(folder)
