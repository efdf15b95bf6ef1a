"""Whether a server answers at its port, or is too busy to."""

from __future__ import annotations

import select
import socket
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

from ...shared import own_tls
from ...shared.switch_terms import is_headless
from ..system.ports import reachable, socket_for

if TYPE_CHECKING:
    from ...shared.types.releases import Checks

USUAL_SECONDS = 5.0
_PROMPT_SECONDS = 1.0
# The status from a server that is loading, or whose queue is full.
_TURNED_AWAY = 503


def serves(checks: Checks, timeout: float = USUAL_SECONDS) -> bool:
    """For a server whose container runs: whether HTTP comes back, or it is seen to serve other clients.

    A connection proves nothing: podman's forwarder accepts for a dead server too.
    """
    if is_headless(checks):
        return True
    if checks.get("kind") == "gateway":
        return _is_healthy_gateway(checks, timeout)
    with socket_for(checks["address"]) as connection:
        steps = _call(connection, checks)
        if (status := next(steps)) is not None and status != _TURNED_AWAY:
            return 0 < status < 500
        # Imported late: most calls are answered at once, and a check has to be quick.
        from ...shared.smoke import patience
        from . import headway

        deadline = time.monotonic() + timeout - _PROMPT_SECONDS
        with closing(patience.Watch(partial(headway.looks, checks), int(status is None), timeout)) as watch:
            while status in (None, _TURNED_AWAY) and not watch.moved_at:
                if watch.has_looked and (time.monotonic() > deadline or (status and not watch.awaited)):
                    break
                status = next(steps)
            return bool(watch.moved_at) or 0 < (status or 0) < 500


def _is_healthy_gateway(checks: Checks, timeout: float) -> bool:
    with suppress(OSError):
        plain = socket.create_connection((reachable(checks["address"]), checks["port"]), timeout)
        with plain, own_tls.wrap(plain) if checks.get("tls") else plain as connection:
            connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
            return connection.recv(64).startswith(b"HTTP/1.1 200")
    return False


def _call(connection: socket.socket, checks: Checks) -> Iterator[int | None]:
    """Yields the answer's status, a moment apart: None while there is none yet, and 0 if none will come."""
    connection.setblocking(False)
    try:
        with suppress(BlockingIOError):
            connection.connect((reachable(checks["address"]).encode(), checks["port"]))
        while not select.select([], [connection], [], _PROMPT_SECONDS)[1]:
            yield None
        path = checks.get("path", "/v1/models")
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode())
        while not select.select([connection], [], [], _PROMPT_SECONDS)[0]:
            yield None
        reply = connection.recv(64)
    except OSError:
        reply = b""
    while True:
        yield int(reply[9:12]) if reply.startswith(b"HTTP/") and reply[9:12].isdigit() else 0
        time.sleep(_PROMPT_SECONDS / 4)
