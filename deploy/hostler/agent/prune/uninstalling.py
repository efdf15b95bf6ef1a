"""Takes the rest of Hostler off a host whose services have been removed.

The records go last, so an uninstall that was cut off can be run again.
"""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions, commands, disk
from ...shared.failure import Failure
from ..images import workspaces
from ..runtime import kept_logs, unit_files
from ..state import deployed, layout, ledgers, lock
from ..store import stores
from ..switch import journal
from ..system import systemd
from . import footprint, removal

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.pruning import Footprint, PruneItem, StoreFootprint, UninstallRequest

_WEIGHTS = ("files", "weights")
# What a build or a look at its source leaves in `builds/` if it is cut off.
_SCRATCH = r"[0-9a-f]{12}|hostler-\w{8}"


@actions.UNINSTALL.handler
def run(request: UninstallRequest, progress: Progress) -> Footprint:
    ledgers.create_folder()
    with lock.held(request["who"], "uninstall", wait=False):
        _require_no_service()
        found, agreed = footprint.describe(request, progress), request["agreed"]
        if found["units"] or found["state"]:
            _remove_units(found["units"])
        in_use = _remove_beside_store(_among(found["items"], agreed["items"]))
        listed = {store["folder"]: store["items"] for store in agreed["stores"]}
        with_weights = [
            _clear_store(store, _among(store["items"], listed.get(store["folder"], [])), request["with_weights"])
            for store in found["stores"]
        ]
        if found["state"]:
            _remove_runtime_files()
        _remove_state(keeps_weights=any(with_weights))
    return {**footprint.describe(request, progress), "items": in_use, "lent": found["lent"]}


def _require_no_service() -> None:
    installed = [name for name, record in deployed.records().items() if record["release"]]
    if installed or unit_files.marked_services() or journal.unfinished():
        raise Failure("This host has changed since the list was made. Run `hostler uninstall` again.")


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
    """Returns whether weights were kept in it."""
    folder = store["folder"]
    # Links to borrowed files have no size, and are not worth keeping.
    keeps_weights = not with_weights and any(item["size"] for item in store["items"] if item["kind"] in _WEIGHTS)
    is_ours = stores.is_in_use(folder) and not store["sharers"]
    if is_ours:
        stores.register(folder)  # An older store has no list, and is known as ours only by what is about to go.
    for item in items:
        if not (keeps_weights and item["kind"] in _WEIGHTS):
            removal.remove(folder, item)
    if is_ours:
        for name in disk.names(f"{folder}/builds"):
            if re.fullmatch(_SCRATCH, name):
                shutil.rmtree(f"{folder}/builds/{name}", ignore_errors=True)
        shutil.rmtree(f"{folder}/blobs/locks", ignore_errors=True)
        services = [f"releases/{name}" for name in disk.names(f"{folder}/releases")]
        inner = [*services, "releases", "files", "blobs", "sources", "builds", "workspaces"]
        _remove_if_empty(*(f"{folder}/{name}" for name in inner))
    if keeps_weights:
        return True
    disk.remove(stores.own_entry(folder))
    if is_ours:
        disk.remove(f"{folder}/hosts/.lock")
        _remove_if_empty(f"{folder}/hosts")
    return False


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
