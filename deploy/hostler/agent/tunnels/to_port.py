"""Joins the SSH command's input and output to a port on the host. Unlike forwarding, sshd cannot have it turned off."""

from __future__ import annotations

import os
import select
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions
from ..system import ports

if TYPE_CHECKING:
    from ...shared.types.network import Endpoint
    from ...shared.types.progress import Progress


@actions.CONNECT_TO_PORT.handler
def connect(endpoint: Endpoint, progress: Progress) -> Iterator[None]:
    while True:
        try:
            server = socket.create_connection((ports.reachable(endpoint["address"]), endpoint["port"]), timeout=2)
            break
        except socket.timeout:  # A busy server's backlog is full. The controller decides how long to wait.
            progress("wait", "")
    server.settimeout(None)
    yield None
    with suppress(OSError):
        while True:
            if 0 in select.select([0, server.fileno()], [], [])[0]:
                data = os.read(0, 65536)
                server.sendall(data)
            else:
                data = server.recv(65536)
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            if not data:
                break


@actions.PING.handler
def ping(request: None, progress: Progress) -> None:
    """Tells a lost connection from a server that does not answer."""
