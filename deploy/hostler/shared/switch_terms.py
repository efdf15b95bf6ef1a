"""What the controller and a host both have to know about a switch."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .types.hosts import Holder, ServiceStatus
    from .types.releases import Checks, Record, Release, State
    from .types.switches import Change, Server


NO_WAY_BACK = "no-way-back"
# What leads the name of a Docker container in `replaces`.
DOCKER = "docker:"
# What a node's entrypoint logs when it ends because another node has. Its text is part of released entrypoints.
NODE_LOST = "hostler: lost the node"


def switch_id_of(request_id: str, number: int) -> str:
    """One request can make several switches. They are numbered from 1."""
    return f"{request_id}-{number}"


def request_id_of(switch_id: str) -> str:
    return switch_id.partition("-")[0]


def switch_job(request_id: str) -> str:
    """The name of the job that makes a request's switches."""
    return f"switch-{request_id}"


def removal(service: str, record: Record | None, reason: str, waived: list[str]) -> Change:
    """Removes a service under the name that it gives up."""
    return {
        "service": service,
        "generation": record["generation"] if record else 0,
        "state": "absent",
        "release": None,
        "restart": False,
        "recheck": False,
        "replaces": [],
        "waived": waived,
        "reasons": [reason],
    }


def turning(release: Release, record: Record, state: State, reason: str, waived: list[str]) -> Change:
    """Stops or starts the installed release."""
    blank = removal(release["service"], record, reason, waived)
    return {**blank, "state": state, "release": release, "restart": state == "running"}


def deadline_of(record: Record | None) -> float | None:
    """When the host is to start a stopped service by itself."""
    return record["interim"]["until"] if record and record["state"] == "stopped" and "interim" in record else None


def stands_in(record: Record | None, name: str, stopped: Record) -> bool:
    """Whether a swap has made the service of `record` run in the place of a stopped one."""
    if not (record and record["state"] == "running" and "interim" in record):
        return False
    return bool({name, *stopped.get("other_names", [])} & set(record["interim"]["instead_of"]))


def can_reload(status: ServiceStatus, wanted: Release) -> bool:
    """Whether a gateway that runs can take up this release with no restart."""
    running = status["release"]
    if not (status["genuine"] and status["answers"] and running and "gateway" in running and "gateway" in wanted):
        return False
    return running["gateway"]["frame"] == wanted["gateway"]["frame"]


def names_in_api(checks: Checks, service: str) -> list[str]:
    return [checks["model"] or service, *checks.get("other_names", [])]


def is_headless(checks: Checks) -> bool:
    """Of a group's nodes, only the head has the port."""
    return bool(checks["node"] and checks["node"]["rank"])


def was_running(server: Server) -> bool:
    """A switch also stops what only might start: a container that was made by hand, or one of Docker's."""
    if "docker" in server:
        return server["docker"]["state"] == "running"
    return not server["parked_as"] or server["container_id"] is not None


def describe_holder(holder: Holder) -> str:
    return f"{holder['who']} has held this host's lock since {in_utc(holder['since'])}"


def in_utc(moment: float) -> str:
    """As people and systemd's timers read it."""
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(moment))
