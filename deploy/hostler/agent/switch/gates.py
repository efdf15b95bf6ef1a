"""Keeps the nodes of a group in step.

Each node stops its server, and later commits, only when the controller says so. If the controller falls silent, the
node restores.
"""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Callable

from ...shared import actions, disk
from ...shared.failure import Failure
from ..state import lock
from ..system import jobs

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.switches import Gate, GateSignal, Signal, Switch

# A controller needs this long to notice a lost connection and make a new one.
_SILENCE_SECONDS = 75
# The signal is a file. The whole group waits for its slowest node to see it.
_POLL_SECONDS = 0.25


@actions.SIGNAL_GATE.handler
def tell(request: GateSignal, progress: Progress) -> None:
    disk.write(_signal_file(request["job"], request["signal"]), "")


def was_told(job: str, signal: Signal) -> bool:
    return os.path.exists(_signal_file(job, signal))


def _signal_file(job: str, signal: Signal) -> str:
    return f"{jobs.FOLDER}/{job}/told-{signal}"


class Gates:
    """The points at which a switch waits for the controller. A switch of no node never waits, nor does a timer's."""

    def __init__(self, job: str, switch: Switch, progress: Progress, is_joint: bool) -> None:
        self._starts_a_node = any(server["checks"]["node"] for server in switch["start"])
        # A node that only stops waits too, as its head may still be answering clients.
        servers = switch["start"] + (switch["stop"] if is_joint else [])
        limits = [server["checks"]["load_timeout"] for server in servers if server["checks"]["node"]]
        self._limit = min(_SILENCE_SECONDS, *limits) if limits and switch["action"] != "resume" else None
        self._job, self._progress, self._heard = job, progress, time.monotonic()

    def listen(self) -> None:
        """Raises if the controller has called the switch off, or has been silent for too long."""
        if self._limit is None:
            return
        if was_told(self._job, "abort"):
            raise Failure("It was called off, because another node of its group failed.", kind="called-off")
        if lock.is_watched(self._job):
            self._heard = time.monotonic()
        elif time.monotonic() - self._heard > self._limit:
            raise Failure(f"The controller, which confirms a group's switch, was silent for {self._limit:g} s.")

    def wait(self, gate: Gate, meanwhile: Callable[[], None] = lambda: None) -> None:
        if self._limit is None:
            return
        self._progress(gate, "waiting for the other nodes")
        while not was_told(self._job, gate):
            self.listen()
            meanwhile()
            time.sleep(_POLL_SECONDS)
        if not self._starts_a_node:
            self._limit = None  # It has nothing to prove, and ends by itself.
