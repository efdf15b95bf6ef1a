"""Takes servers out of rotation, and waits for the requests that they are answering."""

from __future__ import annotations

import time
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING, Callable

from ...shared import disk
from ...shared.gateway_terms import DRAIN_SECONDS, LEASE_SECONDS
from ...shared.switch_terms import is_headless
from ..observe import gateway_status
from ..runtime import podman, rotation
from ..system.connections import Table
from . import docker_servers, servers

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.switches import Server, Switch

# For a request that a gateway has sent on at the last moment of its lease, and that is still on its way.
_MARGIN_SECONDS = 0.25
_POLL_SECONDS = 0.1


def clear(
    switch: Switch, stopping: list[Server], progress: Progress, meanwhile: Callable[[], None] = lambda: None
) -> None:
    """The switch's candidates are kept out too. The end of the journal puts them all back."""
    stopping = [server for server in stopping if not server.get("reloads")]
    was_in_rotation = rotation.is_asked() and rotation.take_out(
        [servers.name_of(server) for server in stopping + switch["start"]]
    )
    if was_in_rotation:
        progress("drain", f"{', '.join(map(servers.name_of, stopping))}: out of rotation")
        time.sleep(LEASE_SECONDS + _MARGIN_SECONDS)
    has_gateway = rotation.is_asked() or any("variables" in server for server in stopping)
    limit = switch.get("drain", DRAIN_SECONDS if has_gateway else 0)
    listening = [server for server in stopping if server["checks"]["port"] and not is_headless(server["checks"])]
    listening += [server for server in docker_servers.among(stopping) if not server["checks"]["port"]]
    if limit and listening:
        _await_requests(listening, limit, progress, meanwhile)


def _await_requests(listening: list[Server], limit: float, progress: Progress, meanwhile: Callable[[], None]) -> None:
    began, names = time.monotonic(), ", ".join(map(servers.name_of, listening))
    with ExitStack() as stack:
        counters = [_counter(server, stack) for server in listening]
        while left := sum(count() for count in counters):
            waited = time.monotonic() - began
            if waited >= limit:
                return progress(
                    "note", f"{names}: {left} still in flight after {limit:g} s. Raise `drain` to wait longer."
                )
            progress("drain", f"{names}: {left} in flight; {waited:.0f} s of at most {limit:g}")
            meanwhile()
            time.sleep(_POLL_SECONDS)


def _counter(server: Server, stack: ExitStack) -> Callable[[], int]:
    """A stream that waits for its first token looks like an idle connection, so every open one counts."""
    checks = server["checks"]
    if "variables" in server:
        container = podman.container(server["container"] or "")
        return lambda: gateway_status.requests(checks) + (_former_workers(container["pid"]) if container else 0)
    if "docker" in server:
        return lambda: _in_docker(server)
    with suppress(OSError):
        table = stack.enter_context(closing(Table(checks["address"], checks["port"])))
        return lambda: sum(connection.is_open for connection in table.read())
    return lambda: int(server["serving"])  # With no way to tell, the whole time is waited.


def _in_docker(server: Server) -> int:
    found = docker_servers.now(server)
    try:
        return docker_servers.open_connections(found, server["checks"]["port"]) if found and found["pid"] else 0
    except OSError:
        return int(server["serving"])


def _former_workers(init: int) -> int:
    """HAProxy's processes from before a reload. Each ends with its last client, and the new one cannot see those."""

    def children(pid: object) -> list[str]:
        return disk.peek(f"/proc/{pid}/task/{pid}/children").split()

    return sum(max(len(children(master)) - 1, 0) for master in children(init))
