"""Lists all that Hostler's own records show it to have made on this host. Nothing here writes."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from ...shared import actions, commands, disk, store_paths
from ...shared.failure import Failure
from ..runtime import rotation, unit_files
from ..state import deployed, history, layout, ledgers, watchdogs
from ..store import claims, stores
from ..switch import resume_timer
from ..system import jobs, systemd
from .surplus import Surplus, item_of, running_jobs

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.pruning import Footprint, FootprintRequest, Needs, PruneItem, PruneWishes, StoreFootprint
    from ...shared.types.releases import Release

# These stay with the weights. They show whose the files are, and spare a later apply from hashing them again.
WEIGHT_LEDGERS = ("verified.json", "trees.json", "archives.json")
_STATE_FOLDERS = ("services", "history", "switches", "jobs", "measurements", "prepared", "incidents")
_STATE_FILES = ("switch.lock", "rotation", "watchdog.py", "resume.py", "recover.py")


@actions.LIST_FOOTPRINT.handler
def describe(request: FootprintRequest, progress: Progress) -> Footprint:
    _require_no_job()
    found = {store: _Belongings(store, request["paths"]) for store in _stores(layout.store(request["store"]))}
    main = next(iter(found.values()))
    has_state = bool(set(own_state()) - set(WEIGHT_LEDGERS))
    has_podman_items = any(map(ledgers.read, ("host", "images", "secrets"))) and commands.which("podman")
    aside, records = f"{layout.STATE}/aside", deployed.records()
    return {
        "units": _units(),
        # Merely asking podman would set it up for an account that has never used it.
        "items": main.beside_store() if has_podman_items else [],
        "stores": [each.footprint() for each in found.values()],
        "lent": [
            *sorted(main.images_in_units()),
            *(name for kind in ("secrets", "trees") for name in ledgers.read(kind) if name in main.units),
        ],
        "state": layout.STATE if has_state else None,
        "aside": aside if disk.names(aside) else None,
        "predecessors": {name: units for name, each in records.items() if (units := history.predecessors(each))},
        "retired": {name: policy for each in records.values() for name, policy in each.get("retired", {}).items()},
        "claims": list(claims.standing(ledgers.read("claims"))),
    }


def _require_no_job() -> None:
    for job in running_jobs():
        stop = " ".join([*systemd.SYSTEMCTL, "stop", f"'hostler-{job}-*'"])
        raise Failure(f"The job {job} is running here. Wait for it, or end it there with `{stop}`.")


def _stores(configured: str) -> list[str]:
    """Also those that were used before `store` changed, if they list this account. A `reuse` folder does not."""
    earlier = {layout.DEFAULT_STORE, *(path.rpartition("/blobs/")[0] for path in ledgers.read("verified"))}
    listed = [store for store in sorted(earlier) if store and stores.listed_account(store) == layout.user()]
    # Where links give a store two names, the ledgers know it by the one that was used.
    by_place: dict[str, str] = {}
    for store in [*(record["store"] for record in deployed.records().values()), *listed, configured]:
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
        if name.endswith(".json"):
            return disk.peek(f"{layout.STATE}/{name}").startswith('{\n "format": ')
        if name.endswith(".lock") and not disk.peek(f"{layout.STATE}/{name}"):
            return True
        return name in (*_STATE_FOLDERS, *_STATE_FILES) or bool(re.fullmatch(r"\..+\.\d+\.draft", name))

    return list(filter(is_ours, disk.own_names(layout.STATE)))


class _Belongings(Surplus):
    """The surplus once every service is gone. What a hand-written unit or a `path` names is still needed."""

    def __init__(self, store: str, paths: list[str]) -> None:
        needs: Needs = {"releases": [], "trees": [], "digests": [], "images": [], "sources": [], "paths": [*paths]}
        super().__init__({"store": store, "keep": 0, "services": [], "declared": needs, "spared": []}, {})
        self.images = set()
        account = stores.listed_account(store)
        if account not in (None, layout.user()):
            self.sharers.append(f"the account {account}")
        elif not self.sharers and stores.has_others_releases(store):
            self.sharers.append("another account of this host")

    def footprint(self) -> StoreFootprint:
        items, trees = self.in_store(), ledgers.read("trees")
        paths = [f"{self.store}/blobs/{item['name']}" for item in items if item["kind"] == "weights"]
        for tree in (item["name"] for item in items if item["kind"] == "files"):
            paths += [f"{store_paths.tree_folder(self.store, tree)}/{name}" for name in trees[tree]["names"]]
        # A tree's files are hard links to blobs, and a borrowed file is a symbolic link.
        files = [os.stat(path) for path in paths if os.path.isfile(path) and not os.path.islink(path)]
        size = sum({each.st_ino: each.st_size for each in files}.values())
        return {"folder": self.store, "items": items, "sharers": self.sharers, "weights": size}

    def _images(self) -> list[PruneItem]:
        """One that `operations.image` has named loses only Hostler's name for it, and so frees nothing."""
        named, lent = ledgers.read("named").values(), self.images_in_units()
        items = [item for item in super()._images() if item["name"] not in lent]
        return [{**item, "size": 0} if item["name"] in named else item for item in items]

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
