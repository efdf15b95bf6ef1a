"""How long a smoke request waits. Its time limit starts again whenever the server makes headway for other clients."""

from __future__ import annotations

import http.client
import io
import select
import threading
import time
from collections.abc import Generator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from .exchanges import NotReady, TurnedAway

if TYPE_CHECKING:
    from ..types.network import Look
    from ..types.progress import Progress
    from ..types.releases import Checks


# Takes how many connections are the watcher's own, and how long it would wait for a sign.
Looks = Callable[[int, float], Generator["Look", None, None]]
T = TypeVar("T")

# How many times its time limit a request waits at a busy server.
BUSY_FACTOR = 5
# Most requests are answered sooner, and need no watch.
_UNWATCHED_SECONDS = 1.0
# A watch needs this many looks to see anything, and a loaded host may take this long to start one.
_FAIR_LOOKS, _START_SECONDS = 8, 15.0
_TICK_SECONDS = 0.25


class Busy(Exception):
    """The server serves others and has not got to the request. That is no Failure."""


class Watch:
    """Looks at a server in the background, so that the request's own timing stays true."""

    def __init__(self, looks: Looks, own: int, patience: float) -> None:
        self.moved_at = 0.0
        self.awaited = False
        self._began, self._count, self._is_over = time.monotonic(), 0, False
        threading.Thread(target=self._run, args=(looks(own, patience),), daemon=True).start()

    def _run(self, looks: Generator[Look, None, None]) -> None:
        with suppress(Exception), closing(looks):  # A watch that breaks leaves the request its plain time limit.
            for look in looks:
                if self._is_over:
                    break
                self.moved_at = time.monotonic() if look["moved"] else self.moved_at
                self.awaited, self._count = look["awaited"], self._count + 1
        self._is_over = True

    @property
    def has_looked(self) -> bool:
        return self._is_over or self._count >= _FAIR_LOOKS or time.monotonic() - self._began > _START_SECONDS

    def close(self) -> None:
        self._is_over = True


class Patience:
    """For one request after another. A transport calls `begin`, then `tick` for as long as it waits, and `close`."""

    def __init__(self, looks: Looks, name: str, progress: Progress) -> None:
        self._looks, self._name, self._progress = looks, name, progress
        self._watch: Watch | None = None
        self._path, self._timeout, self._began, self._told = "", 0.0, 0.0, 0.0

    def begin(self, path: str, timeout: float) -> None:
        self.close()
        self._path, self._timeout, self._began = path, timeout, time.monotonic()

    def tick(self) -> None:
        """Raises when the wait is over."""
        now = time.monotonic()
        if self._watch is None and now - self._began < min(_UNWATCHED_SECONDS, self._timeout):
            return
        watch = self._watch = self._watch or Watch(self._looks, 1, self._timeout)
        if watch.has_looked and now - max(self._began, watch.moved_at) > self._timeout:
            raise NotReady(
                f"{self._path} did not answer within {self._timeout:g} s, in which no other client was seen to be "
                "served. If the server is only slow, raise `smoke.timeout`."
            )
        if watch.moved_at:
            self._wait_as_busy(self._began, self._timeout, watch.moved_at)

    def close(self) -> None:
        if self._watch:
            self._watch.close()
        self._watch = None

    def _wait_as_busy(self, began: float, timeout: float, moved_at: float) -> None:
        now, most = time.monotonic(), timeout * BUSY_FACTOR
        # Only fresh headway counts: a server that has wedged meanwhile runs into the time limit.
        if moved_at - began > most:
            raise Busy(f"It is serving other clients, and did not get to the smoke check within {most:g} s.")
        if now - self._told >= 1:
            self._told = now
            self._progress("busy", f"{self._name} is serving others; waited {now - began:.0f} s of about {most:g}")

    def insist(self, ask: Callable[[], T], timeout: float) -> T:
        """A server with a full queue turns the request away, so it is sent again for as long as others are served."""
        began, watch = 0.0, None
        try:
            while True:
                try:
                    return ask()
                except TurnedAway:
                    began, watch = began or time.monotonic(), watch or Watch(self._looks, 0, timeout)
                    time.sleep(2 * _TICK_SECONDS)
                    is_in_use = watch.awaited or watch.moved_at
                    if watch.has_looked and not (is_in_use and time.monotonic() - max(began, watch.moved_at) < timeout):
                        raise
                    if watch.moved_at:
                        self._wait_as_busy(began, timeout, watch.moved_at)
        finally:
            self.close()
            if watch:
                watch.close()

    def is_shared(self) -> bool:
        """Whether other clients are using the server now. For when no request is under way."""
        with closing(Watch(self._looks, 0, _FAIR_LOOKS * _TICK_SECONDS)) as watch:
            while not (watch.has_looked or watch.moved_at or watch.awaited):
                time.sleep(_TICK_SECONDS)
            return bool(watch.moved_at or watch.awaited)

    def response_class(self, checks: Checks) -> Any:
        """For a connection of http.client. Its response ticks while it waits, and so keeps its place in the queue."""
        if checks.get("tls"):
            # select cannot see what TLS has read ahead. A gateway has no queue, so the socket's time limit will do.
            return http.client.HTTPResponse

        def response(sock: Any, *arguments: Any, **named: Any) -> http.client.HTTPResponse:
            made = http.client.HTTPResponse(sock, *arguments, **named)
            made.fp = io.BufferedReader(_Ticking(made.fp.detach(), self.tick))
            return made

        return response


class _Ticking(io.RawIOBase):
    def __init__(self, source: Any, tick: Callable[[], None]) -> None:
        self._source, self._tick = source, tick

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        self._tick()  # Also when there is something to read, so that a trickle cannot hold up a switch.
        while not select.select([self._source.fileno()], [], [], _TICK_SECONDS)[0]:
            self._tick()
        return self._source.readinto(buffer)

    def close(self) -> None:
        self._source.close()
        super().close()
