"""Where builds keep their temporary files and their caches: one folder for each repository's name."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...shared import commands, disk, file_locks
from ..runtime import podman
from ..state import layout, ledgers
from ..store import stores

if TYPE_CHECKING:
    from ...shared.types.progress import Progress

# Each workspace's folder, with the name of the images that are built in it.
LEDGER = "workspaces"
_LOCK = f"{layout.STATE}/building.lock"
# podman mounts overlays under its temporary folder, which these file systems can hold.
_LOCAL = ("ext2/ext3", "xfs", "btrfs")
# In its temporary folder podman also keeps what `RUN --mount=type=cache` is given.
_CACHE_MOUNTS = "buildah-cache-"


class Workspace:
    def __init__(self, folder: str, storage: str) -> None:
        self.folder = folder
        self.scratch = f"{folder}/tmp"
        self.storage = storage
        # What a build fills.
        self.disks = [storage, folder]


def name_of(tag: str) -> str:
    return tag.rpartition(":")[0].rpartition("/")[2]


@contextmanager
def taken(store: str, tag: str, progress: Progress) -> Iterator[Workspace]:
    """Builds take turns, since each is sized to all the cores and the free RAM."""
    if file_locks.is_locked(_LOCK):
        progress("wait", "for another build on this host")
    with file_locks.exclusive(_LOCK):
        storage = podman.storage_folder()
        workspace = Workspace(f"{_on_the_larger_disk(store, storage)}/{name_of(tag)}", storage)
        with ledgers.editing(LEDGER) as known:
            known[workspace.folder] = name_of(tag)
        disk.make_folder(workspace.scratch)
        os.chmod(workspace.folder, 0o700)
        _sweep(workspace)
        try:
            yield workspace
        finally:
            _sweep(workspace)


def _on_the_larger_disk(store: str, storage: str) -> str:
    """By size and not by free space, so that the choice lasts and the caches are found again."""
    is_local = commands.run(["stat", "--file-system", "--format=%T", store]).strip() in _LOCAL
    is_usable = is_local and not os.statvfs(store).f_flag & os.ST_NOEXEC and not set(store) & set(":,")
    is_best = is_usable and _size(store) >= _size(storage) and not stores.sharers(store)
    return f"{store}/workspaces" if is_best else f"{storage}/hostler-workspaces"


def _size(folder: str) -> int:
    usage = os.statvfs(folder)
    return usage.f_blocks * usage.f_frsize


def _sweep(workspace: Workspace) -> None:
    """A podman that was killed leaves whole layers behind."""
    if leftovers := [name for name in disk.names(workspace.scratch) if not name.startswith(_CACHE_MOUNTS)]:
        remove([f"{workspace.scratch}/{name}" for name in leftovers])


def discard(folder: str) -> bool:
    if is_gone := remove([folder]):
        with ledgers.editing(LEDGER) as known:
            known.pop(folder, None)
    return is_gone


def remove(paths: list[str]) -> bool:
    argv = ["rm", "-rf", "--one-file-system", "--", *paths]
    return not commands.attempt(_as_owner(argv), timeout=600).returncode


def size(folder: str) -> int:
    used = commands.attempt(_as_owner(["du", "-sxB1", "--", folder]), timeout=600).stdout.split()
    return int(used[0]) if used else 0


def _as_owner(argv: list[str]) -> list[str]:
    """What a rootless build writes may belong to the user's subordinate IDs."""
    return argv if layout.ROOTFUL else ["podman", "unshare", *argv]
