"""Starts a job on a host and follows it, through lost connections."""

import secrets
import time
from contextlib import suppress
from typing import Any

import gevent

from ..errors import HostlerError, NoLogin, Unreachable
from ..shared.protocol import RECEIPT, Job, Request, Result
from ..shared.types.messages import JobCall
from ..shared.types.progress import Progress
from .commands import Command
from .link import Link

_RECONNECT_SECONDS = 45
_HEARTBEAT_SECONDS = 2
_BACKGROUND_TRIES = 3
# Ends the retries with a host that accepts each connection and soon drops it.
_TRIES_IN_A_ROW = 8


class JobDied(HostlerError):
    """The job ended with no result: it was killed, or the host rebooted."""


def run(
    link: Link, name: str, job: Job[Request, Result], request: Request, progress: Progress, background: bool
) -> Result:
    call: JobCall = {
        "job": name,
        "run": secrets.token_hex(8),
        "action": job.name,
        "request": request,
        "background": background,
        "seen": 0,
    }
    fruitless = 0
    while True:
        began = time.monotonic()
        try:
            return _follow(link.attend(job, call), call, progress)
        except Unreachable as error:
            fruitless = fruitless + 1 if time.monotonic() - began < _RECONNECT_SECONDS else 1
            if fruitless > _TRIES_IN_A_ROW:
                raise
            progress("reconnect", error.message)
            _reconnect(link, error)


def run_resumable(link: Link, name: str, job: Job[Request, Result], request: Request, progress: Progress) -> Result:
    """For work at low priority that carries on where it stopped, so that a reboot only delays it."""
    with link.long_turns:
        for _ in range(_BACKGROUND_TRIES - 1):
            with suppress(JobDied):
                return run(link, name, job, request, progress, background=True)
            progress("resume", "the job was cut off; starting it again")
        return run(link, name, job, request, progress, background=True)


def _follow(command: Command[Result], call: JobCall, progress: Progress) -> Result:
    beating = gevent.spawn(_beat, command)
    try:
        replies = command.replies()
        while "result" not in (reply := next(replies)):
            call["seen"] = reply.get("seen", call["seen"])
            if "step" in reply:
                progress(reply["step"], reply["detail"])
            elif "died" in reply:
                raise JobDied(f"The job {call['job']} was killed, or the host rebooted. Its log is {reply['died']}.")
        with suppress(Unreachable):
            command.send(RECEIPT)
        result: Result = reply["result"]
        return result
    finally:
        beating.kill()
        command.close()


def _beat(command: Command[Any]) -> None:
    with suppress(Unreachable):
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            command.send(b"\n")


def _reconnect(link: Link, cause: Unreachable) -> None:
    if cause.log and not isinstance(cause, NoLogin):  # The command itself broke down, and would do so again.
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
