"""A Docker container as one of a switch's servers: how it is saved, stopped for good, and started again.

Its restart policy goes with its stop and returns before its start, so nothing but the journal brings it back.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import commands, disk
from ...shared.docker_terms import NEVER
from ...shared.failure import Failure
from ...shared.switch_terms import DOCKER, was_running
from ..runtime import docker
from ..state import layout
from ..system import ports

if TYPE_CHECKING:
    from ...shared.types.docker import DockerContainer
    from ...shared.types.progress import Progress
    from ...shared.types.switches import Server, Switch

# On top of its own time to stop, for Docker to kill it and clear its network away.
_GRACE_SECONDS = 30
# For the daemon after a boot, and for a unit to make its container.
_PATIENCE_SECONDS, _POLL_SECONDS = 120, 0.2
_UNITS_TURN_SECONDS = 10


def among(servers: list[Server]) -> list[Server]:
    return [server for server in servers if "docker" in server]


def named(name: str) -> DockerContainer | None:
    """By its name in `replaces`."""
    return docker.find(lambda path: docker.container(path, name.removeprefix(DOCKER)))


def now(server: Server) -> DockerContainer | None:
    """The container that was saved or, if a unit or Compose has made it anew, the one with its name."""
    path = server["docker"]["socket"]
    return docker.container(path, server["docker"]["id"]) or docker.container(path, server["unit"].removeprefix(DOCKER))


def lost_mount(found: DockerContainer) -> str | None:
    for path in found["mounts"]:
        try:
            os.stat(path)
        except FileNotFoundError:
            return f"{path}, which it mounts, is gone"
        except OSError:
            continue  # Docker sees more than this account does.
    return None


def _stop_mark(server: Server) -> str:
    """There while a stop is under way. Docker carries that on even if the job is killed."""
    return f"{layout.RUNTIME}/hostler/stopping-{server['docker']['id']}"


def halt(server: Server) -> None:
    if (found := _stop(server)) and found["restart"] != NEVER:
        docker.set_restart(found, NEVER)


def _stop(server: Server) -> DockerContainer | None:
    if (found := now(server)) and found["state"] != "stopped":
        with suppress(Failure, OSError):  # A full disk must not keep it running.
            disk.write(_stop_mark(server), "")
        docker.stop(found, int(server["checks"]["stop_timeout"]), _GRACE_SECONDS)
    # One with `--rm` keeps its name for a moment longer, which its unit would need for the next.
    deadline = time.monotonic() + _GRACE_SECONDS
    while (found := now(server)) and found["auto_remove"] and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    disk.remove(_stop_mark(server))
    return found


def put_policy_back(server: Server) -> None:
    """Before anything starts it: an update of a running container can take its NVIDIA GPUs away."""
    found, policy = _stop(server) if os.path.exists(_stop_mark(server)) else now(server), server["docker"]["restart"]
    if found and found["restart"] == NEVER != policy:
        docker.set_restart(found, policy)


def start(server: Server) -> None:
    """One that was stopped already only gets its policy back, and one that runs is left as it is."""
    with suppress(Failure):  # Serving comes first. The end of a restore tries again.
        put_policy_back(server)
    if server["docker"]["state"] == "stopped":
        return
    began = time.monotonic()
    while (found := now(server)) is None or found["state"] == "stopped":
        # Its unit goes first, as that may be about to make it anew.
        patience = (_UNITS_TURN_SECONDS if found else _PATIENCE_SECONDS) if server["docker"]["has_unit"] else 0
        if time.monotonic() - began >= patience:
            if found is None:
                raise Failure("Docker no longer has that container.")
            return docker.start(found)
        time.sleep(_POLL_SECONDS)


class Run:
    """One run of a container. Its restart policy would hide a crash."""

    def __init__(self, server: Server) -> None:
        self._server = server
        # By the container's ID, since a unit may make it anew.
        self._started: dict[str, str] = {}

    def goes_on(self) -> bool:
        """One that was not running before the switch is held to nothing."""
        try:
            found = now(self._server)
        except docker.Unavailable:
            return True  # A load may make Docker slow, and the container's port still has to answer.
        is_running = found is not None and found["state"] == "running"
        is_first = found is not None and self._started.setdefault(found["id"], found["started"]) == found["started"]
        return not was_running(self._server) or (is_running and is_first)


def is_unchecked(server: Server) -> bool:
    """Whether it is started with no port to ask."""
    return "docker" in server and server["docker"]["state"] != "stopped" and server["standard"] == "runs"


def note_if_unchecked(server: Server, progress: Progress) -> None:
    if is_unchecked(server):
        progress("note", f"{server['unit']} was started, and not checked: it answered at no port before its stop.")


def last_lines(server: Server) -> list[str]:
    """Its log is not quoted, since an engine may log a key that Hostler does not know, and so cannot hide."""
    with suppress(Failure):
        if found := now(server):
            ending = "" if found["state"] == "running" else f"Its exit code is {found['exit_code']}. "
            return [f"{ending}See `docker logs {found['name']}`."]
    return []


def open_connections(found: DockerContainer, port: int) -> int:
    """Counted in the container's own network, since NAT takes clients there past every socket of the host."""
    inside = next((each["inside"] for each in found["ports"] if each["port"] == port), port)
    return ports.connections_open(found["pid"], inside) if inside or not found["host_network"] else 0


def require_still_stopped(switch: Switch) -> None:
    """A Docker that has gone down meanwhile is no reason to give up a server that has passed."""
    for server in among(switch["stop"]):
        with suppress(docker.Unavailable):
            if (found := now(server)) and found["state"] not in ("stopped", "removing"):
                advice = "If that is a unit, name it in `replaces` too."
                raise Failure(f"Something has started {server['unit']} again. {advice}")


def halt_what_units_started(switch: Switch) -> None:
    """The others lost their restart policy before the commit began, so no boot has started them."""
    for server in among(switch["stop"]):
        if server["docker"]["has_unit"]:
            with suppress(docker.Unavailable):
                halt(server)


def sync(switch: Switch) -> None:
    """Docker does not sync the folder in which it has changed a restart policy."""
    for path in {server["docker"]["socket"] for server in among(switch["stop"] + switch["start"])}:
        folder = _on_dockers_disk(path)
        with suppress(commands.Overdue):
            commands.attempt(["sync", "-f", folder] if folder else ["sync"])


def _on_dockers_disk(path: str) -> str | None:
    """A folder there that this account may open. Docker's own is closed to all but root."""
    with suppress(Failure, OSError):
        own = docker.data_folder(path)
        for folder in (own, os.path.dirname(own), layout.STATE):
            if os.access(folder, os.R_OK) and os.stat(folder).st_dev == os.stat(own).st_dev:
                return folder
    return None


def await_daemon(servers: list[Server]) -> None:
    """The recovery may run before Docker has started."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for server in among(servers):
        while time.monotonic() < deadline:
            with suppress(docker.Unavailable):
                now(server)
                break
            time.sleep(_POLL_SECONDS)


def leave_as_found(switch: Switch) -> None:
    """The end of a restore. It fails while Docker cannot be asked, so that the journal stays and the host retries."""
    for server in among(switch["start"]):
        halt(server)
    for server in among(switch["stop"]):
        put_policy_back(server)
    sync(switch)
