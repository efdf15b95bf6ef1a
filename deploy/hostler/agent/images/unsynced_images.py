"""Discards images that a power cut may have damaged.

Podman syncs its list of layers but not their files, so after a power cut it takes an emptied layer for a good one.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...shared import commands, disk
from ..runtime import podman
from ..state import ledgers
from . import build

if TYPE_CHECKING:
    from ...shared.types.images import ImageOrder
    from ...shared.types.progress import Progress

LEDGER = "unsynced"


def _boot() -> str:
    return disk.peek("/proc/sys/kernel/random/boot_id").strip()


@contextmanager
def making(order: ImageOrder) -> Iterator[None]:
    """Marks an image as unsynced until its build or pull has ended and been synced. A failed one leaves layers too."""
    with ledgers.editing(LEDGER) as unsynced:
        unsynced[order["tag"]] = {"boot": _boot(), "pull": order["pull"]}
    try:
        yield
    finally:
        settle(order["tag"])


def settle(tag: str) -> None:
    disk.sync_file_system(podman.storage_folder())
    if tag in ledgers.read(LEDGER):
        with ledgers.editing(LEDGER) as unsynced:
            unsynced.pop(tag, None)


def discard(progress: Progress) -> None:
    """Removes what was being made when an earlier boot ended, so that no build or pull starts from it."""
    if not ledgers.read(LEDGER):
        return
    with ledgers.editing(LEDGER) as unsynced:
        for tag in [tag for tag, entry in unsynced.items() if entry["boot"] != _boot()]:
            progress("note", f"The host went down while {tag} was being made. Its layers may be damaged, and go.")
            commands.attempt(["podman", "rmi", "--ignore", "--", tag, unsynced.pop(tag)["pull"] or tag], timeout=600)
            stage_filter = f"--filter=label={build.STAGE_LABEL}={tag}"
            stages = json.loads(commands.run(["podman", "images", "--all", "--format=json", stage_filter]))
            # The build's own container is still there, and holds the last of them.
            if nameless := [stage["Id"] for stage in stages if not stage.get("Names")]:
                commands.attempt(["podman", "rmi", "--ignore", "--force", "--", *nameless], timeout=600)
