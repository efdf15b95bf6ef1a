"""A load test's clients, each a thread. Their connections can all be cut at once, whatever the server does."""

from __future__ import annotations

import http.client
import socket
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from ..observe import local_http
from ..system import ports

if TYPE_CHECKING:
    from ...shared.types.releases import Checks

T = TypeVar("T")

_TICK_SECONDS = 0.02


class _Counting(http.client.HTTPConnection):
    bytes_sent = 0

    def send(self, data: Any) -> None:
        self.bytes_sent += len(data)
        super().send(data)


class Clients:
    def __init__(self, checks: Checks, key: str | None) -> None:
        self._checks, self.key = checks, key
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._mutex = threading.Lock()
        # Set from a cut until the next run.
        self.cut = threading.Event()
        self.is_closed = False
        # By these the server's connections are told from those of other clients.
        self.request_sizes: set[int] = set()

    def run(self, jobs: Sequence[Callable[[], object]], is_over: Callable[[], bool]) -> None:
        """Side by side, until all have ended or `is_over` says so."""
        errors: list[Exception] = []

        def work(job: Callable[[], object]) -> None:
            try:
                job()
            except Exception as error:
                errors.append(error)

        with self._mutex:
            if self.is_closed or is_over():
                return
            self.cut.clear()
        threads = [threading.Thread(target=work, args=(job,), daemon=True) for job in jobs]
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                # Again and again, as a socket that has not begun to connect takes no notice.
                if errors or self.cut.is_set() or is_over():
                    self._cut_all()
                thread.join(_TICK_SECONDS)
        if errors:
            raise errors[0]

    def by(self, deadline: float, ask: Callable[[], T]) -> T | None:
        """None if the time is up already."""
        results: list[T] = []
        self.run([lambda: results.append(ask())], lambda: time.monotonic() >= deadline)
        return results[0] if results else None

    def close(self) -> None:
        with self._mutex:
            self.is_closed = True
        self._cut_all()

    def _cut_all(self) -> None:
        with self._mutex:
            self.cut.set()
            for each in self._sockets:
                with suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    def send(self, path: str, body: bytes | None, timeout: float) -> tuple[int, Iterator[bytes]]:
        """A transport with no time limit of its own, since a long prompt may take any time."""
        connection = _Counting(ports.reachable(self._checks["address"]), self._checks["port"])
        connection.sock = ports.socket_for(self._checks["address"])
        try:
            with self._mutex:
                self._sockets.add(connection.sock)
            if not self.cut.is_set():
                connection.sock.connect((connection.host, connection.port))
            if self.cut.is_set():
                raise OSError("the time was up")
            connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return local_http.ask(connection, path, body, self.key)
        except OSError:
            connection.close()
            raise
        finally:
            self.request_sizes.add(connection.bytes_sent)
