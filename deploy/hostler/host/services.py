"""One service as the host has it now: its record, its files and its container."""

from __future__ import annotations

import os
import pwd
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from . import disk, layout, podman, state, unit_files

if TYPE_CHECKING:
    from .shapes import Container, ServiceStatus, UnitStatus

_RECENT_SECONDS = 3600


def observe(name: str, unit: UnitStatus | None, container: Container | None) -> ServiceStatus:
    record = state.record(name)
    service: ServiceStatus = {
        "record": record,
        "release": state.current_release(name, record),
        "unit_file": disk.capture(layout.unit_file(name)),
        "entrypoint_file": None,
        "foreign": unit_files.foreign(name, unit),
        "unit": unit,
        "reloaded": unit is None or unit_files.is_reloaded(name, unit),
        "container": container,
        "answers": None,
        "uptime": time.time() - container["started"] if container and container["running"] else None,
        "crashes": _recent_crashes(name, unit, container),
        "genuine": False,
        "other_scope": _in_other_scope(name),
    }
    if record and record["release"]:
        service["entrypoint_file"] = disk.capture(layout.entrypoint_file(record["store"], name, record["release"]))
    service["genuine"] = _is_genuine(name, service)
    return service


def _recent_crashes(name: str, unit: UnitStatus | None, container: Container | None) -> int:
    if unit is None:
        return 0
    # A crash is counted only when the pause after it ends.
    is_pausing = unit["sub"].startswith("auto-restart")
    restarts = max(unit["restarts"], is_pausing)
    folder, since = f"{layout.RUNTIME}/{unit_files.STARTS}/{name}", time.time() - _RECENT_SECONDS
    with suppress(FileNotFoundError):
        noted = [each for each in os.scandir(folder) if each.is_file() and each.stat().st_mtime > since]
        return min(len(noted) + (is_pausing and os.path.isdir(f"{folder}/first")), restarts)
    # A unit from an older Hostler, or from the user's template, notes none. systemd's count never lapses.
    return 0 if container and container["running"] and container["started"] < since else restarts


def tampered(name: str, service: ServiceStatus) -> list[str]:
    """The files that define this service and that are not as Hostler left them."""
    record, release = service["record"], service["release"]
    paths = [file["path"] for file in service["foreign"]]
    if not record or not release:
        return paths + ([layout.unit_file(name)] if service["unit_file"] else [])
    if service["unit_file"] != unit_files.installed_unit(release, record["state"]):
        paths.append(layout.unit_file(name))
    if service["entrypoint_file"] != unit_files.installed_entrypoint(release):
        paths.append(layout.entrypoint_file(record["store"], name, release["id"]))
    return paths


def _is_genuine(name: str, service: ServiceStatus) -> bool:
    """Whether what runs is the recorded release itself, whatever has happened to its files since it started."""
    record, release, container = service["record"], service["release"], service["container"]
    if not (record and release and container and container["running"]):
        return False
    if container["release"] != release["id"] or container["unit"] != f"{name}.service":
        return False
    proof = record["proof"]
    if proof and proof["container"] == container["id"]:
        return True
    image = state.ledger("images").get(release["image"])
    if image and image["facts"]["id"] != container["image_id"]:
        return False
    if proof and proof["command"] not in (None, container["command"]):
        # Another podman's Quadlet words the same unit differently.
        engine = podman.describe()
        if engine and engine["version"] == proof["podman"]:
            return False
    texts = {
        layout.unit_file(name): unit_files.installed_unit(release, record["state"])["text"],
        layout.entrypoint_file(record["store"], name, release["id"]): release["entrypoint"],
    }
    edits = [path for path in tampered(name, service) if os.path.lexists(path) and disk.peek(path) != texts.get(path)]
    return all(os.lstat(path).st_ctime > container["started"] for path in edits)


def _in_other_scope(name: str) -> str | None:
    """The unit of this service that a run with the other `rootful` setting left."""
    if not layout.ROOTFUL:
        path = f"{layout.SYSTEM_QUADLETS}/{name}.container"
    elif os.environ.get("SUDO_USER", "root") != "root":
        path = f"{pwd.getpwnam(os.environ['SUDO_USER']).pw_dir}/{layout.USER_QUADLETS}/{name}.container"
    else:
        return None
    return path if unit_files.UNIT_MARK in disk.peek(path) else None
