"""The files that define a service, and those beside them that would change its meaning."""

from __future__ import annotations

import os
import re
import time
from typing import TYPE_CHECKING

from . import disk, layout, podman

if TYPE_CHECKING:
    from .shapes import FileState, Foreign, Release, State, UnitStatus

UNIT_MODE = 0o644
ENTRYPOINT_MODE = 0o755
# Every unit that Hostler writes sets this label, whatever template it came from.
UNIT_MARK = "io.hostler.release="
# Under the runtime folder. A unit notes its crashes here, a file for each.
STARTS = "hostler/starts"
OVERRIDE_MARK = "# Written by Hostler for this boot only.\n"


def installed_unit(release: Release, state: State) -> FileState:
    """A stopped service has no [Install] section, so a reboot does not start it."""
    text = release["unit"]
    if state != "running":
        text = re.sub(r"(?ms)^\[Install\]$.*?(?=^\[|\Z)", "", text).rstrip("\n") + "\n"
    return {"text": text, "mode": UNIT_MODE}


def installed_entrypoint(release: Release) -> FileState:
    return {"text": release["entrypoint"], "mode": ENTRYPOINT_MODE}


def marked_services() -> list[str]:
    units = [name for name in disk.names(layout.QUADLETS) if name.endswith(".container")]
    return [name[: -len(".container")] for name in units if UNIT_MARK in disk.peek(f"{layout.QUADLETS}/{name}")]


def installed_texts() -> str:
    """Of every container unit, anybody's. What one of them names is needed, whatever the records say."""
    units = [f"{folder}/{name}" for folder in quadlet_folders() for name in disk.names(folder)]
    return "\n".join(disk.peek(path) for path in units if path.endswith(".container"))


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
    engine = podman.describe()
    follows_links = engine is None or podman.numbers(engine["version"]) >= (5, 3)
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


def is_reloaded(service: str, status: UnitStatus) -> bool:
    """Whether systemd's view is as new as the files. Its own NeedDaemonReload also reacts to other units."""
    if status["fragment"].startswith(layout.OVERRIDES) or not all(map(os.path.exists, status["dropins"])):
        return False
    try:
        written = os.stat(layout.unit_file(service)).st_ctime_ns
    except FileNotFoundError:
        return status["load"] == "not-found"
    if not os.path.isfile(status["fragment"]):
        return False
    if written <= os.stat(status["fragment"]).st_mtime_ns <= time.time_ns():
        return True
    # Times prove nothing where the clock was wrong at boot, or has been set since.
    from . import generator

    # Sorted, because Quadlet puts some options in another order each time.
    return _words(generator.of_installed(service)) == _words(disk.peek(status["fragment"]))


def _words(unit: str) -> list[str]:
    return sorted(re.sub(r"(?m)^#.*", "", unit).split())
