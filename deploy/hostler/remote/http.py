"""requests, over sockets that lead through the SSH connection. So a port on the host's loopback works too."""

import http.client
import socket
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any

import requests
import urllib3

from ..errors import HostlerError, Unreachable
from ..shared import actions, key_lists, own_tls
from ..shared.concealing import conceal
from ..shared.failure import Failure
from ..shared.smoke import exchanges, smoke_check
from ..shared.smoke.patience import Patience
from ..shared.types.network import Endpoint, Look, WatchRequest
from ..shared.types.progress import Progress
from ..shared.types.releases import Checks, Figures
from . import tunnel
from .commands import unheard
from .link import Link

_TRIES = 3
# A server may close a kept connection at any time, and llama.cpp's router does after each answer that it passes on.
_ON_A_NEW_CONNECTION = urllib3.Retry(total=1, allowed_methods=None, respect_retry_after_header=False)


class SocketAdapter(requests.adapters.HTTPAdapter):
    def __init__(
        self,
        connect: Callable[[], socket.socket],
        responses: Any = http.client.HTTPResponse,
        retries: urllib3.Retry | int = 0,
    ) -> None:
        super().__init__(max_retries=retries)

        class Connection(urllib3.connection.HTTPConnection):
            response_class = staticmethod(responses)  # type: ignore[assignment]

            def _new_conn(self) -> socket.socket:
                return connect()

        class Pool(urllib3.HTTPConnectionPool):
            ConnectionCls = Connection

        self._pool = Pool("localhost")

    def get_connection_with_tls_context(self, *args: Any, **named: Any) -> urllib3.HTTPConnectionPool:
        return self._pool

    def close(self) -> None:
        self._pool.close()


def check_server(link: Link, checks: Checks, name: str, progress: Progress = unheard) -> Figures:
    """Raises Unreachable if the connection may be at fault, and Busy if the server only had no time for it."""
    for _ in range(_TRIES):
        before = link.connection.reconnections
        try:
            return _ask(link, checks, Patience(partial(_looks, link, checks), name, progress))
        except HostlerError:
            # This reconnects if it has to. A failure counts only on a connection that held throughout.
            link.call(actions.PING, None)
            if link.connection.reconnections == before:
                raise
    raise Unreachable("The connection was lost during each try of the smoke check.")


def _looks(link: Link, checks: Checks, own: int, patience: float) -> Generator[Look, None, None]:
    return link.follow(actions.WATCH_HEADWAY, WatchRequest(checks=checks, own=own, patience=patience))


def _ask(link: Link, checks: Checks, patience: Patience) -> Figures:
    key = link.call(actions.REVEAL_SECRET, checks["key_secret"]) if checks["key_secret"] else None

    def send(path: str, body: bytes | None, timeout: float) -> tuple[int, Iterator[bytes]]:
        patience.begin(path, timeout)
        method = "POST" if body else "GET"
        reply = session.request(
            method,
            f"http://localhost{path}",
            data=body,
            headers=exchanges.headers(body, key and key_lists.to_send(key, checks)),
            timeout=timeout,
            stream=True,
            allow_redirects=False,
        )
        return reply.status_code, reply.iter_content(None if reply.raw.chunked else 1024)

    def connect() -> socket.socket:
        endpoint = Endpoint(address=checks["address"], port=checks["port"])
        plain = tunnel.open_socket(link, actions.CONNECT_TO_PORT, endpoint, lambda step, detail: patience.tick())
        return own_tls.wrap(plain) if checks.get("tls") else plain

    with requests.Session() as session:
        session.trust_env = False
        session.mount("http://", SocketAdapter(connect, patience.response_class(checks), _ON_A_NEW_CONNECTION))
        try:
            return patience.insist(lambda: smoke_check.run(send, checks), checks["timeout"])
        except Unreachable:
            raise
        except (Failure, HostlerError) as failure:
            raise HostlerError(conceal(failure.message, [key or ""])) from None
