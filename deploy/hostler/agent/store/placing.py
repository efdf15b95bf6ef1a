"""Puts verified files in a folder of the user's choice, as plain files. They are staged in a store inside it first."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions, disk, store_paths
from ...shared.failure import Failure
from ..state import layout, ledgers
from . import blobs, weights

if TYPE_CHECKING:
    from ...shared.types.files import FolderQuestion, FolderStatus, Placement
    from ...shared.types.progress import Progress


@actions.COMPARE_FOLDER.handler
def compare(question: FolderQuestion, progress: Progress) -> FolderStatus:
    folder, verified = layout.expand(question["folder"]), ledgers.read("verified")
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise Failure(f"{folder} is not a folder. Correct `dest`.")
    lacking = []
    for name, file in question["files"].items():
        path = f"{folder}/{name}"
        if weights.known_digest(path, verified) == file["digest"]:
            continue
        may_be_right = question["may_hash"] and os.path.isfile(path) and file["size"] in (None, os.path.getsize(path))
        if may_be_right and blobs.has_digest(path, file["digest"], {}, progress):
            ledgers.create_folder()
            weights.note_verified({path: file["digest"]})
        else:
            lacking.append(name)
    return {"lacking": lacking, "is_writable": os.access(disk.nearest(folder), os.W_OK)}


@actions.PLACE_FILES.handler
def place(job: Placement, progress: Progress) -> None:
    folder, verified = layout.expand(job["folder"]), ledgers.read("verified")
    for name, digest in job["digests"].items():
        path, blob = f"{folder}/{name}", store_paths.blob_file(job["store"], digest)
        if weights.known_digest(path, verified) == digest:
            continue  # Before a reboot cut this job off.
        if os.path.islink(blob):  # To a Hub cache or a `reuse` folder, which a container would not see.
            progress("verify", f"copying {name}")
            blobs.copy(os.path.realpath(blob), blob, digest)
        with ledgers.editing("placed") as placed:
            if os.path.lexists(path) and placed.get(path) != disk.stamp(path):
                _keep_aside(path, progress)
            disk.hard_link(blob, path)
            placed[path] = disk.stamp(path)
        weights.note_verified({path: digest})
    _clear(job)


def _keep_aside(path: str, progress: Progress) -> None:
    disk.rename(path, aside := f"{path}.before-{time.strftime('%Y%m%d-%H%M%S')}")
    progress("note", f"{path} had other content, and is kept as {aside}")


def _clear(job: Placement) -> None:
    """The store stays if it holds another model's unfinished download."""
    store = job["store"]
    shutil.rmtree(store_paths.tree_folder(store, job["tree"]), ignore_errors=True)
    for blob in (store_paths.blob_file(store, digest) for digest in job["digests"].values()):
        disk.remove(blob)
        disk.remove(f"{store}/blobs/locks/{os.path.basename(blob)}")
    for inner in ("files", "blobs/locks", "blobs", ""):
        with suppress(OSError):
            os.rmdir(f"{store}/{inner}")
    with ledgers.editing("trees") as trees:
        trees.pop(job["tree"], None)
    with ledgers.editing("verified") as verified:
        for path in [path for path in verified if path.startswith(f"{store}/") and not os.path.exists(path)]:
            del verified[path]
