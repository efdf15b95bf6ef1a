"""How each deployed service is doing now. Nothing here writes, and no config is needed."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...shared import actions
from ...shared.switch_terms import is_headless
from ..runtime import podman
from ..state import deployed, ledgers
from ..store import stores
from ..system import systemd
from . import answering, services

if TYPE_CHECKING:
    from ...shared.types.hosts import Container, Overview, ServerState, ServiceStatus
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Record, Release


@actions.READ_OVERVIEW.handler
def read(only: list[str], progress: Progress) -> dict[str, Overview]:
    names = deployed_names(only)
    return summarise(names, podman.inspect(names, [])[0])


def deployed_names(only: list[str]) -> list[str]:
    only = [deployed.present_name(name) for name in only]
    records = {name: deployed.record(name) for name in deployed.services() if not only or name in only}
    names = []
    for name, record in records.items():
        if record and record["release"]:
            stores.require_present(record["store"])
            names.append(name)
    return names


def summarise(names: list[str], containers: dict[str, Container]) -> dict[str, Overview]:
    units = systemd.statuses([f"{name}.service" for name in names])
    found = services.observe_all(names, units, containers, answering.USUAL_SECONDS)
    return {
        name: _summary(service, service["record"], service["release"])
        for name, service in found.items()
        if service["record"] and service["release"]
    }


@actions.FIND_PRESENT_NAMES.handler
def present_names(asked: list[str], progress: Progress) -> list[str]:
    """What those that are deployed are called here. Unlike an overview, it needs no store and waits for no server."""
    return [
        name for name in map(deployed.present_name, asked) if (record := deployed.record(name)) and record["release"]
    ]


def _summary(service: ServiceStatus, record: Record, release: Release) -> Overview:
    unit, container = service["unit"], service["container"]
    running = container if container and container["running"] else None
    state = _state(service, record, running)
    return {
        "state": state,
        "release": release["id"],
        "origins": release["origins"],
        "source": release["source"],
        "edition": release["edition"],
        "checks": release["checks"],
        "answers": state == "running" and not is_headless(release["checks"]),
        "restarts": unit["restarts"] if unit else None,
        "rolled_back_from": record.get("rolled_back_from", []),
        "interim": record.get("interim"),
        "watchdog": service["watchdog"],
        "uptime": service["uptime"],
        "pid": running["pid"] if running else None,
        "health": running["health"] if running else None,
    }


def _state(service: ServiceStatus, record: Record, running: Container | None) -> ServerState:
    watchdog = service["watchdog"]
    if watchdog and watchdog["state"] == "restarting":
        return "restarting"
    if running and running["release"] == record["release"]:
        if watchdog and watchdog["misses"]:
            return "wedged"
        return "stalled" if service["stalled"] else "running" if service["answers"] else "not answering"
    if running is None and record["state"] != "running":
        return "stopped"
    if os.path.exists(ledgers.path_of("journal")):
        return "switching"
    if running:
        return "replaced"
    active = service["unit"]["active"] if service["unit"] else None
    if active == "failed":
        return "failed"
    return "restarting" if active == "activating" else "down"
