"""The files that define a service, and those beside them that would change its meaning."""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from ...shared import disk, installed_files
from ...shared.versions import version_numbers
from ..state import layout
from . import podman

if TYPE_CHECKING:
    from ...shared.types.hosts import Foreign, UnitStatus

OVERRIDE_MARK = "# Written by Hostler for this boot only.\n"


def marked_services() -> list[str]:
    units = [name for name in disk.names(layout.QUADLETS) if name.endswith(".container")]
    return [
        name[: -len(".container")]
        for name in units
        if installed_files.UNIT_MARK in disk.peek(f"{layout.QUADLETS}/{name}")
    ]


def installed_texts(but_for: Collection[str] = ()) -> str:
    """The text of all container units, ours or not, less those of some services. Whatever they name is needed."""
    left_out = [disk.entry(layout.unit_file(service)) for service in but_for]
    units = [f"{folder}/{name}" for folder in quadlet_folders() for name in disk.names(folder)]
    return "\n".join(
        disk.peek(path) for path in units if path.endswith(".container") and disk.entry(path) not in left_out
    )


def place_aside(switch_id: str, path: str) -> str:
    return f"{layout.STATE}/aside/{time.strftime('%Y%m%d-%H%M%S')}-{switch_id}{path}"


def foreign(service: str, status: UnitStatus | None) -> list[Foreign]:
    """Drop-ins for all containers or all services are the host's policy and are not listed."""
    found: dict[str, Foreign] = {}
    for path in quadlet_dropins(service):
        found.setdefault(disk.entry(path), {**_describe(path), "kind": "quadlet-dropin"})
    for path in systemd_dropins(f"{service}.service"):
        found.setdefault(disk.entry(path), {**_describe(path), "kind": "systemd-dropin"})
    rivals = [f"{folder}/{service}.service" for folder in layout.UNIT_SEARCH]
    rivals.append(f"{layout.QUADLET_SEARCH[0]}/{service}.container")
    if status and status["source"].endswith(".container"):
        rivals.append(status["source"])
    for path in filter(os.path.lexists, rivals):
        found.setdefault(disk.entry(path), _describe(path))
    found.pop(disk.entry(layout.unit_file(service)), None)
    return [file for file in found.values() if not file["text"].startswith(OVERRIDE_MARK)]


def quadlet_folders() -> list[str]:
    """Where Quadlet looks, subfolders included. Of two files with one name, the one in the earlier folder counts."""
    installed = podman.describe()
    follows_links = installed is None or version_numbers(installed["version"]) >= (5, 3)
    users = f"{layout.SYSTEM_QUADLETS}/users"
    found: dict[str, str] = {}

    def walk(folder: str) -> None:
        if not os.path.isdir(folder) or os.path.realpath(folder) in found:
            return
        found[os.path.realpath(folder)] = folder
        for name in disk.names(folder):
            path = f"{folder}/{name}"
            is_anothers = path == users or (folder == users and name.isdigit())
            if not is_anothers and not name.endswith(".d") and (follows_links or not os.path.islink(path)):
                walk(path)

    for top in layout.QUADLET_SEARCH:
        walk(top)
    return list(found.values())


def quadlet_dropins(service: str) -> list[str]:
    return [path for folder in quadlet_folders() for path in _dropins(f"{folder}/{service}.container.d")]


def systemd_dropins(unit: str) -> list[str]:
    return [path for folder in layout.UNIT_SEARCH for path in _dropins(f"{folder}/{unit}.d")]


def _dropins(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in disk.names(folder) if name.endswith(".conf")]


def _describe(path: str) -> Foreign:
    return {
        "path": path,
        "kind": "mask" if os.path.realpath(path) == os.devnull else "override",
        "text": disk.peek(path),
        "movable": os.access(os.path.dirname(path), os.W_OK),
    }


def enabling_links(unit: str) -> list[str]:
    """The links that `systemctl enable` made for a unit."""
    folders = [name for name in disk.names(layout.UNITS) if name.endswith((".wants", ".requires", ".upholds"))]
    return [path for name in folders if os.path.islink(path := f"{layout.UNITS}/{name}/{unit}")]
