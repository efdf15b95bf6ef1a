"""One service as the host has it now: its record, its files and its container."""

from __future__ import annotations

import os
import pwd
import re
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import disk, installed_files, store_paths
from ...shared.switch_terms import deadline_of
from ..runtime import podman, secrets, unit_files
from ..state import deployed, layout, ledgers, prepared
from . import accounts, answering, stalls, watching

if TYPE_CHECKING:
    from ...shared.types.hosts import Container, ServiceStatus, UnitStatus


_RECENT_SECONDS = 3600
# By then a timer that works has taken the lock, or has noted why it could not start the service.
_OVERDUE_SECONDS = 120


def observe_all(
    names: list[str], units: dict[str, UnitStatus], containers: dict[str, Container], patience: float
) -> dict[str, ServiceStatus]:
    """Also waits up to `patience` seconds for each running server to answer."""

    def call(service: ServiceStatus) -> None:
        if service["release"] and service["container"]:
            checks = service["release"]["checks"]
            service["answers"] = answering.serves(checks, patience)
            if service["answers"] and not (service["watchdog"] and service["watchdog"]["misses"]):
                key = secrets.key_on_file(checks, service["container"]["storage"])
                service["stalled"] = stalls.is_stalled(checks, answering.USUAL_SECONDS, key)

    found = {name: observe(name, units.get(f"{name}.service"), containers.get(name)) for name in names}
    running = [service for service in found.values() if service["uptime"] is not None]
    # Side by side, so that several hung servers cost one time limit.
    threads = [threading.Thread(target=call, args=(service,)) for service in running]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return found


def observe(name: str, unit: UnitStatus | None, container: Container | None) -> ServiceStatus:
    record = deployed.record(name)
    release = deployed.current_release(name, record)
    service: ServiceStatus = {
        "record": record,
        "release": release,
        "unit_file": disk.capture(layout.unit_file(name)),
        "entrypoint_file": None,
        "foreign": unit_files.foreign(name, unit),
        "unit": unit,
        "reloaded": unit is None or _is_reloaded(name, unit),
        "container": container,
        "answers": None,
        "stalled": False,
        "uptime": time.time() - container["started"] if container and container["running"] else None,
        "crashes": _recent_crashes(name, unit, container),
        "genuine": False,
        "other_scope": _in_other_scope(name),
        "other_account": None if record and record["release"] else accounts.other_with(name),
        "prepared": prepared.read(name),
        "watchdog": watching.of_service(name, record, release, container),
        "is_overdue": time.time() - (deadline_of(record) or time.time()) > _OVERDUE_SECONDS,
    }
    if record and record["release"]:
        service["entrypoint_file"] = disk.capture(store_paths.entrypoint_file(record["store"], name, record["release"]))
    service["genuine"] = _is_genuine(name, service)
    return service


def _recent_crashes(name: str, unit: UnitStatus | None, container: Container | None) -> int:
    if unit is None:
        return 0
    # systemd counts a crash only when it restarts the unit.
    is_pausing = unit["sub"].startswith("auto-restart")
    restarts = max(unit["restarts"], is_pausing)
    folder, since = f"{layout.RUNTIME}/{installed_files.STARTS}/{name}", time.time() - _RECENT_SECONDS
    with suppress(FileNotFoundError):
        noted = [each for each in os.scandir(folder) if each.is_file() and each.stat().st_mtime > since]
        return min(len(noted) + (is_pausing and os.path.isdir(f"{folder}/first")), restarts)
    # Older units and users' templates note no crashes, and systemd's count never expires.
    return 0 if container and container["running"] and container["started"] < since else restarts


def tampered(name: str, service: ServiceStatus) -> list[str]:
    """The files that define this service and that are not as Hostler left them."""
    record, release = service["record"], service["release"]
    paths = [file["path"] for file in service["foreign"]]
    if not record or not release:
        return paths + ([layout.unit_file(name)] if service["unit_file"] else [])
    if service["unit_file"] != installed_files.installed_unit(release, record["state"]):
        paths.append(layout.unit_file(name))
    if service["entrypoint_file"] != installed_files.installed_entrypoint(release):
        paths.append(store_paths.entrypoint_file(record["store"], name, release["id"]))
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
    image = ledgers.read("images").get(release["image"])
    if image and image["facts"]["id"] != container["image_id"]:
        return False
    if proof and proof["command"] not in (None, container["command"]):
        # Another podman's Quadlet words the same unit differently.
        installed = podman.describe()
        if installed and installed["version"] == proof["podman"]:
            return False
    texts = {
        layout.unit_file(name): installed_files.installed_unit(release, record["state"])["text"],
        store_paths.entrypoint_file(record["store"], name, release["id"]): release["entrypoint"],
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
    return path if installed_files.UNIT_MARK in disk.peek(path) else None


def _is_reloaded(service: str, status: UnitStatus) -> bool:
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
    from ..runtime import generator

    # Sorted, because Quadlet puts some options in another order each time.
    return _words(generator.of_installed(service)) == _words(disk.peek(status["fragment"]))


def _words(unit: str) -> list[str]:
    return sorted(re.sub(r"(?m)^#.*", "", unit).split())
