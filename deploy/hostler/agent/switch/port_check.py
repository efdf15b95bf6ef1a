"""Refuses a server whose port would still be taken once the switch has stopped what it stops."""

from __future__ import annotations

import errno
from typing import TYPE_CHECKING

from ...shared.failure import Failure
from ...shared.switch_terms import DOCKER
from ..runtime import docker, podman
from ..system import ports, systemd
from . import docker_servers, way_back

if TYPE_CHECKING:
    from ...shared.types.switches import Server

# A unit in a restart loop may drop the port between our bind and our look at who holds it, so both are repeated.
_TRIES = 8
_ADVICE = {
    errno.EADDRINUSE: (
        "Stop what holds it (see `ss -ltnp`), name its unit in `replaces`, or choose another `port`. "
        f"A Docker container goes there as `{DOCKER}NAME`."
    ),
    errno.EACCES: "A rootless service needs a port of 1024 or above. Choose one, or set `rootful: true`.",
    errno.EADDRNOTAVAIL: "Set `listen` to an address that this host has.",
}


def require_free(server: Server, leaving: dict[str, str | None]) -> None:
    """`leaving` has the units that are stopped first, each with its container's name if that is known."""
    address, port = server["checks"]["address"] or "0.0.0.0", server["checks"]["port"]
    for _ in range(_TRIES):
        error = ports.bind_error(address, port)
        if error is None or (error.errno == errno.EACCES and "docker" in server):  # Its daemon may have any port.
            return
        if error.errno != errno.EADDRINUSE:
            break
        if any(port in _ports_of(unit, container) for unit, container in leaving.items()):
            return
    assert error is not None
    reason = f"{error.strerror}. {_ADVICE.get(error.errno or 0, '')}".strip()
    raise Failure(f"{server['unit']} cannot listen on {address} port {port}: {reason}")


def _ports_of(unit: str, container: str | None) -> dict[int, str]:
    if unit.startswith(DOCKER):
        in_docker = docker_servers.named(unit)
        return docker.listening_ports(in_docker) if in_docker and in_docker["state"] != "stopped" else {}
    found = podman.container(container) if container else podman.container_of(unit)
    return way_back.listening_ports(found, None if found and found["running"] else systemd.status(unit))
