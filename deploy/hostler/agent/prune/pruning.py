"""The prune action: lists the surplus or, when called again, removes the items that the user agreed to."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions, commands, documents, store_paths
from ...shared.failure import Failure
from ..images import workspaces
from ..runtime import podman, secrets
from ..state import deployed, layout, ledgers, lock
from ..store import stores
from ..switch import journal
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
        removed = [item for item in items if (item["kind"], item["name"]) in agreed and _remove(store, item)]
        _forget(store, removed)
        return {"items": removed, "sharers": surplus.sharers, "is_claimed": surplus.has_work_under_way}


def _remove(store: str, item: PruneItem) -> bool:
    kind, name = item["kind"], item["name"]
    if kind == "release":
        service, release_id = name.split("/")
        for holder, record in deployed.records().items():
            if release_id in record["passed"]:
                record["passed"].remove(release_id)
                documents.save(ledgers.path_of(f"services/{holder}"), record)
        _remove_files(store_paths.release_folder(store, service, release_id), ["entrypoint.sh", "release.json"])
    elif kind == "files":
        with ledgers.editing("trees") as trees:
            _remove_files(store_paths.tree_folder(store, name), trees.pop(name)["names"])
    elif kind == "weights":
        _remove_files(f"{store}/blobs", [name, f"locks/{name}"])
    elif kind == "source":
        shutil.rmtree(f"{store}/sources/{name}", ignore_errors=True)
        _remove_files(f"{store}/sources", [f"{name}.json", f"{name}.lock"])
    elif kind == "secret":
        secrets.remove([name])
    elif kind == "build stage":
        return not commands.attempt(["podman", "rmi", "--ignore", "--", name], timeout=600).returncode
    elif kind == "build cache":
        return workspaces.discard(name)
    elif kind == "cache":
        return not commands.attempt(["podman", "volume", "rm", "--", name]).returncode
    else:
        return _remove_image(name)
    return True


def _remove_files(folder: str, names: list[str]) -> None:
    """A folder stays if somebody has put something else in it."""
    for name in names:
        with suppress(FileNotFoundError):
            os.unlink(f"{folder}/{name}")
    inner = {os.path.dirname(name) for name in names}
    for each in sorted(
        {"/".join(path.split("/")[:depth]) for path in inner for depth in range(path.count("/") + 2)}, reverse=True
    ):
        with suppress(OSError):
            os.rmdir(f"{folder}/{each}")


def _remove_image(tag: str) -> bool:
    """An image that Hostler only gave a name to loses only that name."""
    found, recorded = podman.image(tag), ledgers.read("images")[tag]["facts"]["id"]
    if found and found["id"] == recorded:
        tags = commands.run(["podman", "image", "inspect", "--format={{range .RepoTags}}{{.}} {{end}}", tag]).split()
        is_ours_alone = tag in ledgers.read("made") and tags == [tag]
        argv = ["podman", "rmi", recorded] if is_ours_alone else ["podman", "untag", tag, tag]
        if commands.attempt(argv, timeout=600).returncode:
            return False  # A container uses it.
    for ledger in ("images", "made"):
        with ledgers.editing(ledger) as entries:
            entries.pop(tag, None)
    return True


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
