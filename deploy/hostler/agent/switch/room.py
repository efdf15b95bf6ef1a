"""Disk space for a switch. It is required before any server stops, and some is reserved until the switch ends."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import disk
from ...shared.sizes import MIB
from ..state import layout
from ..store import large_files

if TYPE_CHECKING:
    from ...shared.types.switches import Switch

# Ample for the units, records and journal of one switch.
_FOR_FILES = 4 * MIB
# systemd refuses to reload with less than 16 MiB free here. A user's manager looks at the same place.
_RELOAD_FOLDER, _FOR_RELOAD = "/run/systemd", 17 * MIB
# A file that is deleted just before the commit or the restore, so that either has room on a disk that has filled up.
_RESERVE, _RESERVE_BYTES = ".hostler-reserve", 20 * MIB


def require(switch: Switch) -> None:
    changing = [path for path, content in switch["files"].items() if content != switch["files_before"][path]]
    for folder in dict.fromkeys([layout.STATE, layout.UNITS, *map(os.path.dirname, changing)]):
        disk.require_writable(folder)
        disk.require_space(folder, _FOR_FILES, "A switch")
    require_for_start(switch)
    if storage := switch.get("storage"):
        disk.require_space(storage, large_files.SPARE, "A new container")


def require_for_reload() -> None:
    disk.require_space(_RELOAD_FOLDER, _FOR_RELOAD, "systemd")


def require_for_start(switch: Switch) -> None:
    """Requires the least space with which any server can start, the old one included."""
    require_for_reload()
    for folder in filter(None, [layout.RUNTIME, switch.get("storage")]):
        disk.require_writable(folder)
        disk.require_space(folder, _FOR_FILES, "A new container")


def _reserves(switch: Switch) -> list[str]:
    stores = [record["store"] for record in switch["records"].values()]
    folders = [layout.STATE, layout.QUADLETS, layout.RUNTIME, *stores, switch.get("storage")]
    return [f"{folder}/{_RESERVE}" for folder in folders if folder and os.path.isdir(folder)]


def reserve(switch: Switch) -> None:
    """Reserves space on each disk that can spare it, since something else may fill the disk while a server loads."""
    if not switch["start"]:
        return
    disks: set[int] = set()
    for path in _reserves(switch):
        with suppress(OSError):
            device = os.stat(os.path.dirname(path)).st_dev
            if device not in disks and disk.free_space(path) > _RESERVE_BYTES + _FOR_RELOAD:
                with open(path, "wb") as file:
                    os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)
                disks.add(device)


def release(switch: Switch) -> None:
    for path in _reserves(switch):
        with suppress(OSError):
            disk.remove(path)
