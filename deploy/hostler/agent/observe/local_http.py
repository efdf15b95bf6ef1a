"""The smoke check's transport on the host. It goes straight to the address, whatever proxy variables say."""

from __future__ import annotations

import http.client
import socket
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from ...shared import own_tls
from ...shared.smoke import exchanges, routing, smoke_check
from ...shared.smoke.patience import Patience
from ..runtime import secrets
from ..system import ports
from . import headway

if TYPE_CHECKING:
    from ...shared.types.gateways import GatewayStatus
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Checks, Figures

_CONNECT_SECONDS = 2


class SmokeClient:
    """Sends one server the smoke requests. Raises Busy if it serves others and never gets to them."""

    def __init__(self, checks: Checks, name: str, progress: Progress) -> None:
        self._checks = checks
        self.patience = Patience(partial(headway.looks, checks), name, progress)
        self.key = secrets.key_for(checks)

    def smoke_check(self) -> Figures:
        return self.patience.insist(lambda: smoke_check.run(self.send, self._checks), self._checks["timeout"])

    def one_token(self) -> None:
        self.patience.insist(lambda: smoke_check.one_token(self.send, self._checks), self._checks["timeout"])

    def require_ready(self, timeout: float) -> None:
        try:
            smoke_check.require_ready(self.send, self._checks, timeout)
        finally:
            self.patience.close()

    def gateway_status(self) -> GatewayStatus:
        return routing.status(self.send, self._checks)

    def _connect(self) -> socket.socket:
        endpoint = ports.reachable(self._checks["address"]), self._checks["port"]
        while True:
            try:
                return socket.create_connection(endpoint, _CONNECT_SECONDS)
            except socket.timeout:  # Its backlog is full.
                self.patience.tick()

    def send(self, path: str, body: bytes | None, timeout: float) -> tuple[int, Iterator[bytes]]:
        self.patience.begin(path, timeout)
        connection = http.client.HTTPConnection(ports.reachable(self._checks["address"]), self._checks["port"])
        connection.response_class = self.patience.response_class(self._checks)
        connection.sock = self._connect()
        connection.sock.settimeout(timeout)
        if self._checks.get("tls"):
            connection.sock = own_tls.wrap(connection.sock)
        return ask(connection, path, body, self.key)


def ask(
    connection: http.client.HTTPConnection, path: str, body: bytes | None, key: str | None
) -> tuple[int, Iterator[bytes]]:
    """The one request of a connection, which is closed with the answer's end."""
    try:
        connection.request("POST" if body else "GET", path, body, exchanges.headers(body, key))
        response = connection.getresponse()
    except Exception as error:
        connection.close()  # So that a request which has given up leaves the queue.
        if isinstance(error, (OSError, http.client.HTTPException)):
            raise OSError(str(error) or type(error).__name__) from None
        raise

    def pieces() -> Iterator[bytes]:
        try:
            while not response.isclosed() and (piece := response.read1(65536)):
                yield piece
        except http.client.HTTPException:
            raise OSError("the connection closed in mid-answer") from None
        finally:
            response.close()
            connection.close()

    return response.status, pieces()
