"""Tries whether the nodes of a group can reach each other."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...shared import actions

if TYPE_CHECKING:
    from ...shared.types.network import Endpoint, HeldPorts, PortsToHold
    from ...shared.types.progress import Progress


@actions.HOLD_PORTS.handler
def listen(request: PortsToHold, progress: Progress) -> Iterator[HeldPorts]:
    """Holds those of the ports that are free, until the controller hangs up."""
    address, held, taken = request["address"], [], []
    for port in request["ports"]:
        try:
            held.append(socket.create_server((address, port), backlog=128))
        except OSError:
            taken.append(port)
    yield {"held": [each.getsockname()[1] for each in held], "taken": taken}
    os.read(0, 1)


@actions.TRY_ENDPOINTS.handler
def attempt(endpoints: list[Endpoint], progress: Progress) -> list[str | None]:
    """For each endpoint, why it cannot be reached, or None if it can."""
    errors: list[str | None] = []
    for endpoint in endpoints:
        try:
            socket.create_connection((endpoint["address"], endpoint["port"]), timeout=4).close()
            errors.append(None)
        except OSError as error:
            errors.append(error.strerror or "no answer")
    return errors
