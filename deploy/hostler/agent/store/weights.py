"""Knows whether large files are still what they were, by their metadata, and hashes them when it has to."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable

from ...shared import disk, store_paths
from ..state import ledgers
from . import reuse
from .large_files import digest_like

if TYPE_CHECKING:
    from ...shared.types.files import FileProblem, PathStatus, TreeStatus, WantedTree
    from ...shared.types.releases import Release

# With one, files are hashed, and it gets the bytes done so far.
OnBytes = Callable[[int], None]


def note_verified(digests: dict[str, str]) -> None:
    with ledgers.editing("verified") as verified:
        verified.update({path: {"digest": digest, "stamp": disk.stamp(path)} for path, digest in digests.items()})


def known_digest(path: str, verified: dict[str, Any]) -> str | None:
    entry = verified.get(path)
    return str(entry["digest"]) if entry and entry["stamp"] == disk.stamp(path) else None


def tree_status(
    store: str, tree: str, digests: dict[str, str], verified: dict[str, Any], deep: OnBytes | None
) -> TreeStatus:
    problems: dict[str, FileProblem] = {}
    folder = store_paths.tree_folder(store, tree)
    for name, digest in digests.items():
        path, blob = f"{folder}/{name}", store_paths.blob_file(store, digest)
        size = verified[blob]["stamp"][0] if verified.get(blob, {}).get("digest") == digest else None
        stored, now = known_digest(blob, verified) == digest, disk.stamp(path)
        if now is None:
            problems[name] = {"kind": "missing", "size": size, "stored": stored, "nearby": None}
        elif size is not None and now[0] < size:
            problems[name] = {"kind": "truncated", "size": size, "stored": stored, "nearby": None}
        elif (size is not None and now[0] > size) or (deep and digest_like(digest, path, deep) != digest):
            problems[name] = {
                "kind": "corrupt",
                "size": size,
                "stored": stored and disk.stamp(blob) != now,
                "nearby": None,
            }
        elif known_digest(path, verified) != digest:
            problems[name] = {"kind": "touched", "size": size, "stored": stored, "nearby": None}
    borrowed = ledgers.read("trees").get(tree, {}).get("borrowed")
    if borrowed is None and not problems:
        borrowed = [name for name in digests if os.path.islink(f"{folder}/{name}")]
    return {"problems": problems, "fingerprint": tree_fingerprint(tree), "borrowed": borrowed, "partly_fetched": 0}


def look_nearby(store: str, status: TreeStatus, wanted: WantedTree, verified: dict[str, Any]) -> None:
    """Notes the files that may need no download, by their names and sizes."""
    finder = reuse.Finder(wanted["reuse"], store)
    for name, problem in status["problems"].items():
        digest = wanted["digests"][name]
        if problem["kind"] == "missing" and not problem["stored"]:
            candidates = finder.candidates(name, digest, wanted["sizes"][name])
            problem["nearby"] = next(
                (path for path in candidates if known_digest(path, verified) in (None, digest)), None
            )
            status["partly_fetched"] += partly_here(store_paths.blob_file(store, digest))


def partly_here(blob: str) -> int:
    """The bytes that a download, or a delivery from the controller, has left to carry on from."""
    found = [0]
    for suffix in ("part", "upload"):
        with suppress(FileNotFoundError):
            found.append(os.stat(f"{blob}.{suffix}").st_blocks * 512)
    return max(found)


def tree_fingerprint(tree: str) -> str:
    """Changes when damaged content was replaced, which a running server may have loaded."""
    return str(ledgers.read("repairs").get(tree, 0))


def path_status(path: str, digest: str | None, verified: dict[str, Any], deep: OnBytes | None) -> PathStatus:
    found = (
        digest_like(digest, path, deep) if deep and digest and os.path.isfile(path) else known_digest(path, verified)
    )
    return {"fingerprint": path_fingerprint(path), "digest": found}


def path_fingerprint(path: str) -> str | None:
    """Sizes and times of a user's file or folder. Inode numbers are left out: some file systems renumber them."""
    if not os.path.exists(path):
        return None
    files = [] if os.path.isdir(path) else [path]
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [f"{folder}/{name}" for name in names if not name.startswith(".")]
    listing = [(file, (disk.stamp(file) or [])[:2]) for file in sorted(files)]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()[:16]


def inputs(release: Release) -> dict[str, str]:
    """What to compare later, to learn whether the files changed under a running server."""
    paths = {path: digest or path_fingerprint(path) or "" for path, digest in release["paths"].items()}
    return {**paths, **{tree: tree_fingerprint(tree) for tree in release["trees"]}}


def lack(store: str, release: Release) -> str | None:
    """A file of this release that is gone or has changed."""
    verified = ledgers.read("verified")
    for tree, digests in release["trees"].items():
        for name, problem in tree_status(store, tree, digests, verified, deep=None)["problems"].items():
            path = f"{store_paths.tree_folder(store, tree)}/{name}"
            if problem["kind"] != "touched" or digest_like(digests[name], path) != digests[name]:
                return f"{path} is {'changed' if problem['kind'] == 'touched' else problem['kind']}"
    for path, digest in release["paths"].items():
        if not os.path.exists(path):
            return f"{path} is missing"
        if digest and (known_digest(path, verified) or digest_like(digest, path)) != digest:
            return f"{path} is changed"
    return None
