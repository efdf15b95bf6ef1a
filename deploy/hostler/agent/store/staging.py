"""Stages a tree: the folder that a container mounts, whose files are links to blobs.

A blob of the store's own is hard-linked. One that is borrowed from a user gets a symbolic link and a mount of its
own in the unit. That form is part of the release, so a tree keeps it through any repair.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ...shared import actions, disk, store_paths
from ...shared.failure import Failure
from ..state import ledgers
from . import blobs, reuse
from .fetching import Fetcher

if TYPE_CHECKING:
    from ...shared.types.files import TreeJob, WantedFile
    from ...shared.types.progress import Progress


@actions.STAGE_TREE.handler
def stage(job: TreeJob, progress: Progress) -> dict[str, str]:
    """Returns the reason, by name, for each file that this host cannot get by itself."""
    with ledgers.editing("trees") as trees:
        borrowed_before = trees.setdefault(job["tree"], {"names": list(job["files"]), "borrowed": None})["borrowed"]
    stager = _Stager(job, progress)
    try:
        lacking = {name: file for name, file in job["files"].items() if not stager.find(name, file)}
    finally:
        stager.save()
    label = next(iter(lacking)) if len(lacking) == 1 else f"{len(lacking)} files of {job['tree']}"
    failed = Fetcher(job["store"], job["token"], job["peer"], progress).fetch(label, list(lacking.values()))
    if failed:
        return {name: failed[file["digest"]] for name, file in lacking.items() if file["digest"] in failed}
    borrowed = stager.link(borrowed_before)
    with ledgers.editing("trees") as trees:
        trees[job["tree"]] = {"names": list(job["files"]), "borrowed": borrowed}
    return {}


@actions.VERIFY_PATHS.handler
def verify_paths(digests: dict[str, str], progress: Progress) -> None:
    """Hashes users' own files. They are only ever read."""
    for path, digest in digests.items():
        if not os.path.isfile(path):
            raise Failure(f"{path} is not a file, so it cannot have a `sha256`. Remove that key, or name a file.")
        found: dict[str, Any] = {}
        blobs.has_digest(path, digest, found, progress)
        with ledgers.editing("verified") as verified:
            verified.update(found)


class _Stager:
    def __init__(self, job: TreeJob, progress: Progress) -> None:
        self.job, self.progress = job, progress
        self.folder = store_paths.tree_folder(job["store"], job["tree"])
        self.finder = reuse.Finder(job["reuse"], job["store"])
        self.verified: dict[str, Any] = ledgers.read("verified")
        self.as_read = dict(self.verified)

    def _is_right(self, path: str, digest: str) -> bool:
        return blobs.has_digest(path, digest, self.verified, self.progress)

    def find(self, name: str, file: WantedFile) -> bool:
        """Puts the right content at the blob's name, if it is anywhere on this host."""
        path, digest = f"{self.folder}/{name}", file["digest"]
        blob = store_paths.blob_file(self.job["store"], digest)
        if name in self.job["suspects"]:
            for suspect in (path, blob, os.path.realpath(path)):
                self.verified.pop(suspect, None)
        with blobs.locked(blob):
            if self._is_right(path, digest):
                if not os.path.islink(path) and not _is_same(path, blob):
                    disk.hard_link(path, blob)
                self.verified[blob] = self.verified[path]
                return True
            if os.path.isfile(path):
                with ledgers.editing("repairs") as repairs:
                    repairs[self.job["tree"]] = repairs.get(self.job["tree"], 0) + 1
                if _is_same(path, blob):
                    self.verified[os.path.realpath(blob)] = self.verified[blob] = self.verified[path]
                disk.remove(path)
            if self._is_right(blob, digest):
                return True
            disk.remove(blob)
            return self._borrow(name, file, blob)

    def _borrow(self, name: str, file: WantedFile, blob: str) -> bool:
        for candidate in self.finder.candidates(name, file["digest"], file["size"]):
            if self._is_right(candidate, file["digest"]):
                if file["digest"].startswith("sha256:"):
                    disk.put(blob, {"link": candidate})
                    self.verified[blob] = self.verified[candidate]
                    self.progress("note", f"{name} is used where it is, as {candidate}")
                else:
                    blobs.copy(candidate, blob, file["digest"])  # A small file is not worth a mount.
                    self.verified[blob] = {"digest": file["digest"], "stamp": disk.stamp(blob)}
                return True
        return False

    def save(self) -> None:
        if found := {path: entry for path, entry in self.verified.items() if self.as_read.get(path) != entry}:
            with ledgers.editing("verified") as verified:
                verified.update(found)

    def link(self, borrowed_before: list[str] | None) -> list[str]:
        borrowed = []
        self.verified = ledgers.read("verified")
        self.as_read = dict(self.verified)
        for name, file in self.job["files"].items():
            path, blob = f"{self.folder}/{name}", store_paths.blob_file(self.job["store"], file["digest"])
            # The other files may have taken hours, in which a borrowed file's owner may have changed it.
            if not self._is_right(blob, file["digest"]):
                raise Failure(f"{os.path.realpath(blob)} changed while it was being staged. Apply again.")
            is_borrowed = os.path.islink(blob) if borrowed_before is None else name in borrowed_before
            if is_borrowed:
                borrowed.append(name)
                disk.put(path, {"link": blob})
            elif os.path.islink(path) or not _is_same(path, blob):
                if os.path.islink(blob):
                    with blobs.locked(blob):
                        blobs.copy(os.path.realpath(blob), blob, file["digest"])
                    self.verified[blob] = {"digest": file["digest"], "stamp": disk.stamp(blob)}
                disk.hard_link(blob, path)
            if not os.path.islink(blob):
                os.chmod(blob, 0o444)
            self.verified[path] = self.verified[blob]
        self.save()
        return borrowed


def _is_same(one: str, other: str) -> bool:
    return os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other)
