"""Stops, starts and renames servers, each within its own time limit."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import commands, disk
from ...shared.failure import Failure
from ..runtime import podman
from ..system import systemd
from . import docker_servers, overrides, reloading

if TYPE_CHECKING:
    from ...shared.types.switches import Rename, Server

# On top of a server's own time to stop, for podman to kill and remove it.
_GRACE_SECONDS = 15
# A candidate that has failed gets little time to stop, since the old server waits for its place.
_DISCARD_SECONDS = 3
# On top of `load_timeout`, so that systemd or the trial reports a slow start before the command is killed.
_START_GRACE_SECONDS = 5


def name_of(server: Server) -> str:
    return server["container"] or server["unit"]


def halt(server: Server) -> None:
    if server.get("reloads"):
        return
    if "docker" in server:
        docker_servers.halt(server)
    elif server["parked_as"]:
        _park(server, server["parked_as"])
    else:
        halt_unit(server["unit"], server["checks"]["stop_timeout"], server["container"])


def discard(server: Server) -> None:
    """Stops a candidate that has failed."""
    if server["release"]:
        with suppress(commands.Overdue):
            commands.attempt(["podman", "stop", "--ignore", f"--time={_DISCARD_SECONDS}", server["container"] or ""])
    halt(server)


def remove_remains(server: Server) -> None:
    """Removes the stopped container that a power cut left of a candidate. It would keep its name and image in use."""
    left = podman.container(server["container"] or "") if server["release"] else None
    if left and not left["running"] and (left["release"], left["unit"]) == (server["release"], server["unit"]):
        commands.attempt(["podman", "rm", "--ignore", left["id"]])


def halt_unit(unit: str, timeout: float, container: str | None = None) -> None:
    try:
        commands.attempt([*systemd.SYSTEMCTL, "stop", "--", unit], timeout=timeout + _GRACE_SECONDS)
    except commands.Overdue:
        commands.attempt([*systemd.SYSTEMCTL, "kill", "--signal=KILL", "--", unit])
        with suppress(commands.Overdue):
            commands.attempt([*systemd.SYSTEMCTL, "stop", "--", unit], timeout=_GRACE_SECONDS)
    status = systemd.status(unit)
    if status["active"] not in ("inactive", "failed"):
        raise Failure(f"{unit} did not stop, even when killed. If it hangs in the GPU driver, reboot the host.")
    if container and (status["result"] != "success" or status["load"] != "loaded"):
        # A unit that was killed, masked or deleted does not clean up after itself.
        left = podman.container(container)
        if left and left["unit"] == unit:
            commands.attempt(["podman", "stop", f"--time={timeout:.0f}", left["id"]], timeout=timeout + _GRACE_SECONDS)
    systemd.forget_failure(unit)


def _park(server: Server, parked_as: str) -> None:
    """Keeps a container that was started by hand, under another name: a unit's start would delete it."""
    found = podman.container(server["container"] or "")
    if found and found["unit"] is None:
        if not found["auto_remove"]:
            commands.run(["podman", "rename", found["id"], parked_as])
        elif podman.container(parked_as) is None:
            commands.run(["podman", "container", "clone", found["id"], parked_as])
        timeout = server["checks"]["stop_timeout"]
        commands.run(["podman", "stop", f"--time={timeout:.0f}", found["id"]], timeout=timeout + _GRACE_SECONDS)


def rename(renames: list[Rename]) -> None:
    for each in renames:
        found = podman.container(each["name"])
        if found and found["id"] == each["id"]:
            commands.run(["podman", "rename", each["id"], each["new_name"]])


def reverse(renames: list[Rename]) -> list[Rename]:
    return [{"id": each["id"], "name": each["new_name"], "new_name": each["name"]} for each in renames]


def define(servers: list[Server]) -> None:
    """Writes the files and the temporary unit definitions that these servers start from."""
    for server in servers:
        for path, content in server["files"].items():
            disk.put(path, content)
        if "docker" in server:
            docker_servers.put_policy_back(server)
        elif not server.get("reloads"):
            overrides.install(server)
    systemd.reload()


def start(server: Server) -> None:
    if "docker" in server:
        return docker_servers.start(server)
    if server["parked_as"]:
        return _unpark(server, server["parked_as"])
    systemd.forget_failure(server["unit"])
    timeout = server["checks"]["load_timeout"] + _START_GRACE_SECONDS
    # A gateway that is to reload runs already, unless it has crashed or the host has just booted.
    commands.run([*systemd.SYSTEMCTL, "start", "--", server["unit"]], timeout=timeout)
    if server.get("reloads"):
        reloading.reload(server)


def _unpark(server: Server, parked_as: str) -> None:
    name = server["container"] or ""
    if podman.container(parked_as):
        halt_unit(server["unit"], server["checks"]["stop_timeout"], name)
        commands.run(["podman", "rename", parked_as, name])
    if server["container_id"]:
        # In a scope of its own, or it would end with this job.
        scope = ["systemd-run", *systemd.SCOPE, "--scope", "--quiet", "--collect", "env", "-u", "INVOCATION_ID"]
        commands.run([*scope, "podman", "start", "--", name])


def leave_running(unit: str) -> None:
    """Starts a unit without waiting, and leaves it to its own restart policy."""
    commands.attempt([*systemd.SYSTEMCTL, "start", "--no-block", "--", unit])


def has_unit(server: Server) -> bool:
    return not (server["parked_as"] or "docker" in server)


def is_untouched(server: Server) -> bool:
    """Whether the container that ran before the switch still runs, and its unit is not stopping."""
    found = podman.container(server["container"]) if server["container"] else None
    if server.get("reloads") or not (found and found["running"] and found["id"] == server["container_id"]):
        return False
    return bool(server["parked_as"]) or systemd.status(server["unit"])["active"] == "active"
