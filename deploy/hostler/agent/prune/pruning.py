"""The prune action: lists the surplus or, when called again, removes the items that the user agreed to."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...shared import actions, store_paths
from ...shared.failure import Failure
from ..state import layout, ledgers, lock
from ..store import stores
from ..switch import journal
from . import removal
from .surplus import Surplus

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.pruning import PruneAnswer, PruneItem, PruneRequest


@actions.PRUNE.handler
def run(request: PruneRequest, progress: Progress) -> PruneAnswer:
    store = layout.store(request["store"])
    if request["only"] is None:
        # All hosts list before any removes, so those that share a store learn of each other in time.
        if not request["dry"] and stores.is_in_use(store):
            stores.register(store)
        surplus = Surplus(request, ledgers.read("claims"))
        return {"items": surplus.items(), "sharers": surplus.sharers, "is_claimed": surplus.has_work_under_way}
    with lock.held(request["who"], "prune", wait=False), ledgers.editing("claims") as staked:
        if journal.unfinished():
            raise Failure("A switch is unfinished here. Apply first.")
        surplus = Surplus(request, staked)
        items, agreed = surplus.items(), {(item["kind"], item["name"]) for item in request["only"]}
        if any(item["kind"] == "release" and ("release", item["name"]) not in agreed for item in items):
            raise Failure("This host has changed since the list was made. Nothing was removed; run prune again.")
        removed = []
        for item in items:
            if (item["kind"], item["name"]) in agreed and removal.remove(store, item):
                removed.append(item)
                _forget_tree(item)
        _forget(store, removed)
        return {"items": removed, "sharers": surplus.sharers, "is_claimed": surplus.has_work_under_way}


def _forget_tree(item: PruneItem) -> None:
    """At once, since an entry with no folder would never be listed again."""
    if item["kind"] == "files":
        with ledgers.editing("trees") as trees:
            del trees[item["name"]]


def _forget(store: str, removed: list[PruneItem]) -> None:
    """Forgets only what was removed. Another file that is missing now may be on a mount that will come back."""
    trees = [item["name"] for item in removed if item["kind"] == "files"]
    folders = tuple(f"{store_paths.tree_folder(store, tree)}/" for tree in trees)
    blobs = {f"{store}/blobs/{item['name']}" for item in removed if item["kind"] == "weights"}
    with ledgers.editing("verified") as verified:
        for path in [path for path in verified if path in blobs or path.startswith(folders)]:
            del verified[path]
    with ledgers.editing("evidence") as facts:
        for key in [key for key in facts if key.startswith("model ") and key.split()[1] in trees]:
            del facts[key]
