"""Compares what is on disk and what is running with what Hostler last installed."""

import stat
from collections.abc import Iterator
from typing import NamedTuple

from ..console.terminal import count, duration
from ..shared import installed_files, store_paths
from ..shared.types.hosts import ServiceStatus, Snapshot
from ..shared.types.releases import FileState, Record, Release
from . import diffs
from .findings import Finding, Kind

# Each with what it does to the unit.
_FOREIGN = {
    "mask": (Kind.MASKED, "masks"),
    "override": (Kind.OVERRIDDEN, "outranks"),
    "quadlet-dropin": (Kind.QUADLET_DROPIN, "changes"),
    "systemd-dropin": (Kind.SYSTEMD_DROPIN, "changes"),
}


class _FileKinds(NamedTuple):
    missing: Kind
    edited: Kind
    mode: Kind


_UNIT = _FileKinds(Kind.UNIT_MISSING, Kind.UNIT_EDITED, Kind.UNIT_MODE)
_ENTRYPOINT = _FileKinds(Kind.ENTRYPOINT_MISSING, Kind.ENTRYPOINT_EDITED, Kind.ENTRYPOINT_MODE)


def foreign_files(name: str, status: ServiceStatus, snapshot: Snapshot) -> Iterator[Finding]:
    for file in status["foreign"]:
        path, (kind, verb) = file["path"], _FOREIGN[file["kind"]]
        yield Finding(name, kind, f"{path} {verb} the unit", diffs.between(file["text"], "", path))
        if not file["movable"]:
            yield Finding(name, Kind.NOT_MOVABLE, f"{snapshot['user']} may not move {path}. Move it away as root.")


def files(name: str, status: ServiceStatus, record: Record, release: Release, snapshot: Snapshot) -> Iterator[Finding]:
    unit_path = f"{snapshot['quadlet_folder']}/{name}.container"
    script_path = store_paths.entrypoint_file(record["store"], name, release["id"])
    yield from _file(
        name, _UNIT, unit_path, status["unit_file"], installed_files.installed_unit(release, record["state"])
    )
    yield from _file(
        name, _ENTRYPOINT, script_path, status["entrypoint_file"], installed_files.installed_entrypoint(release)
    )
    yield from foreign_files(name, status, snapshot)
    if not status["reloaded"] and not status["foreign"]:
        yield Finding(name, Kind.NOT_RELOADED, "systemd has not read the unit's files as they are now")


def _file(name: str, kinds: _FileKinds, path: str, found: FileState | None, wanted: FileState) -> Iterator[Finding]:
    if found is None:
        yield Finding(name, kinds.missing, f"{path} was deleted")
    elif "link" in found:
        yield Finding(name, kinds.edited, f"{path} is now a link to {found['link']}")
    else:
        if found["mode"] != wanted["mode"]:
            yield Finding(name, kinds.mode, f"{path} has mode {found['mode']:04o}, not {wanted['mode']:04o}")
        is_unreadable = not found["text"] and not found["mode"] & stat.S_IRUSR
        if found["text"] != wanted["text"] and not is_unreadable:
            yield Finding(name, kinds.edited, f"{path} was edited", diffs.between(found["text"], wanted["text"], path))


def is_running(status: ServiceStatus) -> bool:
    unit, container = status["unit"], status["container"]
    return bool(container and container["running"]) or bool(unit and unit["active"] not in ("inactive", "failed"))


def process(name: str, status: ServiceStatus, record: Record, release: Release) -> Finding | None:
    unit, container = status["unit"], status["container"]
    running = container if container and container["running"] else None
    if record["state"] != "running":
        return Finding(name, Kind.RUNNING_THOUGH_STOPPED, "it runs, and should not") if is_running(status) else None
    if running and running["unit"] is None:
        return Finding(name, Kind.STARTED_BY_HAND, f"the container {name} was not started by its unit")
    if unit and unit["active"] == "failed":
        return Finding(name, Kind.FAILED, f"the unit has failed ({unit['result']}); see `hostler logs`")
    is_young = (status["uptime"] or 0) < release["checks"]["load_timeout"]
    is_pausing = unit and unit["active"] == "activating" and running is None
    keeps_dying = status["crashes"] > 1 and is_running(status) and is_young
    if not status["answers"] and (keeps_dying or (is_pausing and status["crashes"])):
        return Finding(
            name, Kind.CRASH_LOOP, f"it dies and is started again, {count(status['crashes'], 'time')} so far"
        )
    if is_pausing:
        return Finding(name, Kind.STOPPED, "it is starting, or waits for a mount or a device; see `hostler logs`")
    if running is None:
        return Finding(name, Kind.STOPPED, "it is not running")
    if not status["genuine"]:
        same = running["release"] == release["id"]
        what = "was started from changed files" if same else f"runs {running['release'] or 'no release of Hostler'}"
        return Finding(name, Kind.WRONG_RELEASE, f"the container {what}, and release {release['id']} is installed")
    if verdict := watchdogs_verdict(status):
        return Finding(name, Kind.WEDGED, f"its watchdog gets no sound answer from it. {verdict}")
    if status["answers"]:
        return None
    has_passed = bool(record["proof"] and record["proof"]["container"] == running["id"])
    if not has_passed and is_young:
        return Finding(name, Kind.LOADING, f"it started {duration(status['uptime'] or 0)} ago and does not answer yet")
    return Finding(name, Kind.PORT_SILENT, f"port {release['checks']['port']} does not answer")


def watchdogs_verdict(status: ServiceStatus) -> str | None:
    """Only for a server that it has found wedged. Fewer misses are a doubt."""
    watchdog = status["watchdog"]
    if not (watchdog and watchdog["misses"]):
        return None
    return watchdog["detail"] if watchdog["misses"] >= watchdog["failures"] or watchdog["state"] == "failing" else None


def crashes(name: str, status: ServiceStatus) -> Iterator[Finding]:
    """For a server that crashed and is back. These only inform, since another restart would heal nothing."""
    latest = f"it started again {duration(status['uptime'] or 0)} ago. `hostler logs` may say why."
    if status["crashes"] > 1:
        yield Finding(name, Kind.CRASHING, f"it keeps crashing, {status['crashes']} times so far, and {latest}")
    elif status["crashes"]:
        yield Finding(name, Kind.CRASHED, f"it crashed, and {latest}")


def secrets(name: str, release: Release, snapshot: Snapshot) -> Iterator[Finding]:
    for variable, secret in release["secrets"].items():
        if secret not in snapshot["secrets"]:
            yield Finding(name, Kind.SECRET_MISSING, f"the podman secret for {variable} is gone")
        elif snapshot["secrets"][secret] != "intact":
            yield Finding(name, Kind.SECRET_REPLACED, f"the podman secret for {variable} was replaced by hand")
