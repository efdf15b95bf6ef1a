"""How each deployed service is doing now. Nothing here writes, and no config is needed."""

from __future__ import annotations

import os
import threading
import time
from typing import TYPE_CHECKING, TypedDict

from . import disk, podman, ports, state, stores, systemd

if TYPE_CHECKING:
    from .shapes import Checks, Container, Progress, Record, UnitStatus


class Overview(TypedDict):
    state: str
    release: str
    origins: dict[str, str]
    checks: Checks
    answers: bool
    restarts: int | None
    # These two are None unless a container runs.
    uptime: float | None
    pid: int | None


def read(only: list[str], progress: Progress) -> dict[str, Overview]:
    records = {name: state.record(name) for name in state.services() if not only or name in only}
    for store in {record["store"] for record in records.values() if record and record["release"]}:
        stores.require_present(store)
    releases = {name: state.current_release(name, record) for name, record in records.items()}
    names = [name for name, release in releases.items() if release]
    containers = podman.inspect(names, [])[0]
    units = systemd.statuses([f"{name}.service" for name in names])
    found: dict[str, Overview] = {}
    for name in names:
        record, release, unit = records[name], releases[name], units.get(f"{name}.service")
        assert record and release
        container = containers[name] if name in containers and containers[name]["running"] else None
        found[name] = {
            "state": _state(record, unit, container),
            "release": release["id"],
            "origins": release["origins"],
            "checks": release["checks"],
            "answers": False,
            "restarts": unit["restarts"] if unit else None,
            "uptime": time.time() - container["started"] if container else None,
            "pid": container["pid"] if container else None,
        }
    # Side by side, so that several hung servers cost one time limit.
    calls = [threading.Thread(target=_call, args=(each,)) for each in found.values() if each["state"] == "running"]
    for call in calls:
        call.start()
    for call in calls:
        call.join()
    return found


def _state(record: Record, unit: UnitStatus | None, container: Container | None) -> str:
    if container and container["release"] == record["release"]:
        return "running"
    is_expected = container is None and record["state"] != "running"
    if not is_expected and os.path.exists(state.path_of("journal")):
        return "switching"
    if container:
        return "replaced"
    if is_expected:
        return "stopped"
    return {"failed": "failed", "activating": "restarting"}.get(unit["active"] if unit else "", "down")


def _call(service: Overview) -> None:
    checks = service["checks"]
    if not ports.is_headless(checks):
        service["answers"] = ports.serves(checks)
        service["state"] = "running" if service["answers"] else "not answering"


def resident(first: int, progress: Progress) -> int | None:
    """Bytes of RAM that a process and its descendants hold, a shared page counted once. Needs no cgroup controller."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, disk.names("/proc")):
        fields = disk.peek(f"/proc/{name}/stat").rpartition(")")[2].split()
        if fields and fields[0] != "Z":
            children.setdefault(int(fields[1]), []).append(int(name))
    total, waiting = 0, [first]
    while waiting:
        pid = waiting.pop()
        share = disk.peek(f"/proc/{pid}/smaps_rollup").partition("\nPss:")[2].split()
        if not share and (pid == first or os.path.exists(f"/proc/{pid}")):
            return None  # A part would pass for the whole.
        total += int(share[0]) * 1024 if share else 0
        waiting += children.get(pid, [])
    return total
