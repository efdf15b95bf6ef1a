"""Removes one item that a prune or an uninstall has listed."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import commands, documents, store_paths
from ..images import workspaces
from ..runtime import podman, secrets
from ..state import deployed, ledgers

if TYPE_CHECKING:
    from ...shared.types.pruning import PruneItem


def remove(store: str, item: PruneItem) -> bool:
    """False for what podman will not give up, as a container uses it."""
    kind, name = item["kind"], item["name"]
    if kind == "release":
        service, release_id = name.split("/")
        for holder, record in deployed.records().items():
            if release_id in record["passed"]:
                record["passed"].remove(release_id)
                documents.save(ledgers.path_of(f"services/{holder}"), record)
        _remove_files(store_paths.release_folder(store, service, release_id), ["entrypoint.sh", "release.json"])
    elif kind == "files":
        _remove_files(store_paths.tree_folder(store, name), ledgers.read("trees")[name]["names"])
    elif kind == "weights":
        _remove_files(f"{store}/blobs", [name, f"locks/{name}"])
    elif kind == "source":
        shutil.rmtree(f"{store}/sources/{name}", ignore_errors=True)
        _remove_files(f"{store}/sources", [f"{name}.json", f"{name}.lock"])
    elif kind == "secret":
        secrets.remove([name])
        return name not in ledgers.read("secrets")
    elif kind == "build stage":
        return _passes("podman", "rmi", "--ignore", "--", name)
    elif kind == "build cache":
        return workspaces.discard(name)
    elif kind == "cache":
        return _passes("podman", "volume", "rm", "--", name)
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
        if not (_delete_image(recorded, tag) if is_ours_alone else _passes("podman", "untag", tag, tag)):
            return False
    for ledger in ("images", "made"):
        with ledgers.editing(ledger) as entries:
            entries.pop(tag, None)
    return True


def _delete_image(image_id: str, tag: str) -> bool:
    """A pulled image also has its digest for a name, and podman removes no image by ID that has two."""
    if commands.run(["podman", "ps", "--all", "--external", "--quiet", f"--filter=ancestor={image_id}"]).strip():
        return False
    if _passes("podman", "untag", image_id) and _passes("podman", "rmi", image_id):
        return True
    commands.run(["podman", "tag", image_id, tag])  # Another image is built on it.
    return False


def _passes(*argv: str) -> bool:
    return not commands.attempt(list(argv), timeout=600).returncode
