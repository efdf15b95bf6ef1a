"""Starts a job on a host and follows it, through lost connections."""

import secrets
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import gevent

from ..errors import HostlerError, Unreachable
from ..host.agent import RECEIPT
from ..host.shapes import Progress
from .link import Call, Link

if TYPE_CHECKING:
    from ..host.jobs import JobCall

_RECONNECT_SECONDS = 45
_BACKGROUND_TRIES = 3
# For a host that lets SSH in and then loses each connection soon.
_TRIES_IN_A_ROW = 8


class JobDied(HostlerError):
    """The job ended with no result: it was killed, or the host rebooted."""


def run(link: Link, name: str, action: str, request: object, progress: Progress, background: bool) -> Any:
    job: JobCall = {
        "job": name,
        "run": secrets.token_hex(8),
        "action": action,
        "request": request,
        "background": background,
        "seen": 0,
    }
    fruitless = 0
    while True:
        began = time.monotonic()
        try:
            return _follow(link, job, progress)
        except Unreachable as error:
            fruitless = fruitless + 1 if time.monotonic() - began < _RECONNECT_SECONDS else 1
            if fruitless > _TRIES_IN_A_ROW:
                raise
            progress("reconnect", error.message)
            _reconnect(link, error)


def run_resumable(link: Link, name: str, action: str, request: object, progress: Progress) -> Any:
    """For work at low priority that carries on where it stopped, so that a reboot only delays it."""
    with link.long_turns:
        for _ in range(_BACKGROUND_TRIES - 1):
            with suppress(JobDied):
                return run(link, name, action, request, progress, background=True)
            progress("resume", "the job was cut off; starting it again")
        return run(link, name, action, request, progress, background=True)


def _follow(link: Link, job: "JobCall", progress: Progress) -> Any:
    call = link.start("jobs.attend", job)
    beating = gevent.spawn(_beat, call)
    try:
        for event in call.events():
            job["seen"] = event.get("seen", job["seen"])
            if "step" in event:
                progress(event["step"], event["detail"])
            elif "died" in event:
                raise JobDied(f"The job {job['job']} was killed, or the host rebooted. Its log is {event['died']}.")
            elif "result" in event:
                with suppress(Unreachable):
                    call.send(RECEIPT)
                return event["result"]
    finally:
        beating.kill()
        call.close()


def _beat(call: Call) -> None:
    with suppress(Unreachable):
        while True:
            time.sleep(2)
            call.send(b"\n")


def _reconnect(link: Link, cause: Unreachable) -> None:
    if cause.log:  # The command itself broke down, and would do so again.
        raise cause
    deadline = time.monotonic() + _RECONNECT_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.5)
        with suppress(Unreachable):
            return link.connection.reconnect()
    raise Unreachable(
        f"{cause.message} The host did not come back within {_RECONNECT_SECONDS} s. Its job goes on without the "
        "controller; run again to see how it ended."
    )
