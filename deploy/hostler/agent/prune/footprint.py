"""Lists all that Hostler's own records show it to have made on this host. Nothing here writes."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...shared import actions, commands, disk
from ...shared.failure import Failure
from ..runtime import rotation, unit_files
from ..state import deployed, history, layout, ledgers, watchdogs
from ..store import stores
from ..switch import resume_timer
from ..system import jobs, systemd
from .surplus import Surplus, item_of, running_jobs

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.pruning import Footprint, FootprintRequest, Needs, PruneItem, PruneWishes
    from ...shared.types.releases import Release

# These stay with the weights. They show whose the files are, and spare a later apply from hashing them again.
WEIGHT_LEDGERS = ("verified.json", "trees.json", "archives.json")
_STATE_FOLDERS = ("services", "history", "switches", "jobs", "measurements", "prepared", "incidents")
_STATE_FILES = ("rotation", "watchdog.py", "resume.py", "recover.py")


@actions.LIST_FOOTPRINT.handler
def describe(request: FootprintRequest, progress: Progress) -> Footprint:
    _require_no_job()
    found = {store: _Belongings(store, request["paths"]) for store in _stores(layout.store(request["store"]))}
    main = next(iter(found.values()))
    has_state = bool(set(own_state()) - set(WEIGHT_LEDGERS))
    aside = f"{layout.STATE}/aside"
    return {
        "units": _units(),
        # With no state there is nothing of ours in podman, and asking it would set it up for this account.
        "items": main.beside_store() if has_state and commands.which("podman") else [],
        "stores": [
            {"folder": store, "items": each.in_store(), "sharers": each.sharers} for store, each in found.items()
        ],
        "lent": [name for kind in ("images", "secrets", "trees") for name in ledgers.read(kind) if name in main.units],
        "state": layout.STATE if has_state else None,
        "aside": aside if disk.names(aside) else None,
        "predecessors": {
            name: units for name, record in deployed.records().items() if (units := history.predecessors(record))
        },
    }


def _require_no_job() -> None:
    for job in running_jobs():
        stop = " ".join([*systemd.SYSTEMCTL, "stop", f"'hostler-{job}-*'"])
        raise Failure(f"The job {job} is running here. Wait for it, or end it there with `{stop}`.")


def _stores(configured: str) -> list[str]:
    """Also those that were used before `store` changed, if they list this host. A `reuse` folder does not."""
    earlier = {path.rpartition("/blobs/")[0] for path in ledgers.read("verified")}
    earlier |= {layout.DEFAULT_STORE, *(record["store"] for record in deployed.records().values())}
    in_use = [record["store"] for record in deployed.records().values() if record["release"]]
    listed = [store for store in sorted(earlier) if store and os.path.exists(stores.own_entry(store))]
    by_place: dict[str, str] = {}
    for store in [configured, *in_use, *listed]:
        by_place.setdefault(os.path.realpath(store), store)
    return list(by_place.values())


def _units() -> list[str]:
    watched = {*deployed.services(), *(settings["services"] if (settings := watchdogs.installed()) else ())}
    known = [*(unit for name in sorted(watched) for unit in watchdogs.units_of(name))]
    known += [*rotation.UNITS, *resume_timer.UNITS, jobs.RECOVERY_UNIT]
    return [unit for unit in known if os.path.lexists(f"{layout.UNITS}/{unit}")]


def own_state() -> list[str]:
    """The names in the state folder, less whatever somebody else has put there."""

    def is_ours(name: str) -> bool:
        is_ledger = name.endswith(".json") and disk.peek(f"{layout.STATE}/{name}").startswith('{\n "format": ')
        return is_ledger or name in (*_STATE_FOLDERS, *_STATE_FILES) or name.endswith((".lock", ".draft"))

    return list(filter(is_ours, disk.own_names(layout.STATE)))


class _Belongings(Surplus):
    """The surplus once every service is gone. What a hand-written unit or a `path` names is still needed."""

    def __init__(self, store: str, paths: list[str]) -> None:
        needs: Needs = {"releases": [], "trees": [], "digests": [], "images": [], "sources": [], "paths": [*paths]}
        super().__init__({"store": store, "keep": 0, "services": [], "declared": needs, "spared": []}, {})
        # An image that `operations.image` has named loses only Hostler's name for it.
        self.images = {tag for tag in self.images if tag in self.units}

    def _installed_units(self) -> str:
        installed = [name for name, record in deployed.records().items() if record["release"]]
        return unit_files.installed_texts(but_for=[*installed, *unit_files.marked_services()])

    def _divide_releases(self, wishes: PruneWishes, claimed: set[str], installed: str) -> list[Release]:
        kept = []
        for service in disk.own_names(f"{self.store}/releases"):
            for name in disk.own_names(f"{self.store}/releases/{service}"):
                if release := deployed.release(self.store, service, name):
                    wishes["declared"]["paths"] += release["paths"]
                    if name in installed:
                        kept.append(release)
                    else:
                        self.releases.append(item_of("release", f"{service}/{name}", 0))
        return kept

    def _secrets(self) -> list[PruneItem]:
        return [item_of("secret", name, 0) for name in ledgers.read("secrets") if name not in self.units]
