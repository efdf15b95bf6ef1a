"""The content-addressed store. A blob is a file named by its hash, or a link to a user's file that has that hash."""

from __future__ import annotations

import os
import sys
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from ...shared import actions, disk, file_locks, store_paths
from ...shared.digests import hasher
from ...shared.failure import Failure
from ...shared.meter import Meter
from . import large_files, partial, weights

if TYPE_CHECKING:
    from ...shared.types.files import Delivery
    from ...shared.types.progress import Progress


def locked(blob: str) -> AbstractContextManager[None]:
    folder, name = os.path.split(blob)
    return file_locks.exclusive(f"{folder}/locks/{name}")


def has_digest(path: str, digest: str, verified: dict[str, Any], progress: Progress) -> bool:
    """Hashes a file unless it is known, and notes the result in `verified`."""
    if not os.path.isfile(path):
        return False
    found = weights.known_digest(path, verified)
    if found is None or found.partition(":")[0] != digest.partition(":")[0]:
        size, stamp = os.path.getsize(path), disk.stamp(path)
        count = Meter("verify", os.path.basename(path), {path: size}, progress).of(path)
        found = large_files.digest_like(digest, path, lambda done: count(done, size))
        verified[path] = {"digest": found, "stamp": stamp}
    return found == digest


def copy(source: str, blob: str, digest: str) -> None:
    partial.discard(blob)
    running = hasher(digest, os.path.getsize(source))
    disk.require_space(blob, os.path.getsize(source) + large_files.SPARE, f"A copy of {source}")
    with large_files.Writer(f"{blob}.part") as writer:
        for chunk in large_files.chunks(source):
            writer.write(chunk)
            running.update(chunk)
    if running.hexdigest() != digest.partition(":")[2]:
        partial.discard(blob)
        raise Failure(f"{source} changed while it was being staged. Apply again.")
    partial.seal(blob)


@actions.MEASURE_DELIVERY.handler
def arrived(delivery: Delivery, progress: Progress) -> list[int]:
    """How much of each file an earlier delivery left."""
    paths = [f"{store_paths.blob_file(delivery['store'], file['digest'])}.upload" for file in delivery["files"]]
    return [os.path.getsize(path) if os.path.exists(path) else 0 for path in paths]


@actions.RECEIVE_FILES.handler
def receive(delivery: Delivery, progress: Progress) -> None:
    """Takes files from the controller on standard input, each as chunks that follow their length, and then a zero."""
    for file, offset in zip(delivery["files"], delivery["offsets"]):
        blob = store_paths.blob_file(delivery["store"], file["digest"])
        with locked(blob):
            disk.require_space(blob, (file["size"] or 0) - offset + large_files.SPARE, "The upload")
            with large_files.Writer(f"{blob}.upload", offset) as writer:
                while length := int(sys.stdin.buffer.readline() or -1):
                    chunk = sys.stdin.buffer.read(max(length, 0))
                    if len(chunk) != length:
                        raise Failure("The upload broke off. Apply again to carry on with it.")
                    writer.write(chunk)
            found = large_files.digest_like(file["digest"], f"{blob}.upload")
            if found != file["digest"]:
                disk.remove(f"{blob}.upload")
                raise Failure(f"What the controller sent has {found}, not {file['digest']}. It was discarded.")
            disk.rename(f"{blob}.upload", f"{blob}.part")
            partial.seal(blob)
    weights.note_verified(
        {store_paths.blob_file(delivery["store"], file["digest"]): file["digest"] for file in delivery["files"]}
    )
