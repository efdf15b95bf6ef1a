"""Long work runs as a transient systemd unit, so that it outlives the connection that asked for it.

A job's folder holds its code, its `log` and its `events`. The request reaches it through a named pipe, because
it can hold secrets.
"""

from __future__ import annotations

import fcntl
import json
import os
import select
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ...shared import actions, commands, disk, file_locks
from ...shared.failure import Failure
from ...shared.protocol import RECEIPT
from ..state import layout, ledgers, lock
from . import own_code, replies, systemd

if TYPE_CHECKING:
    from ...shared.types.messages import JobCall, Reply
    from ...shared.types.progress import Progress


FOLDER = f"{layout.STATE}/jobs"
RECOVERY_UNIT = "hostler-recover.service"
RECOVER, RESUME = "recover", "resume"
# A controller that says nothing for this long is asleep or cut off, and stops counting as a watcher.
_SILENCE_SECONDS = 10
START_SECONDS = 30
_KEEP_SECONDS = 30 * 24 * 3600
_PASSED_ON = (
    *("PATH", "TMPDIR", "http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),
    # So that a job finds the Hub caches that the plan has counted on.
    *("SUDO_USER", "HF_HOME", "HF_HUB_CACHE"),
)


@actions.ATTEND_JOB.handler
def attend(call: JobCall, progress: Progress) -> Iterator[Any]:
    """Starts a job, unless it is running or this run has started it before, and follows it to its end."""
    folder = f"{FOLDER}/{call['job']}"
    ledgers.create_folder()
    with file_locks.exclusive(starting_lock()):
        if file_locks.is_locked(f"{folder}/alive"):
            if not call["seen"] and disk.read(f"{folder}/run") != call["run"]:
                progress("attach", f"{call['job']} is already running; following it")
        elif not call["seen"] and disk.read(f"{folder}/run") != call["run"]:
            _sweep()
            _start(folder, call)
    with open(lock.watch_file(call["job"]), "a+") as watching:
        fcntl.flock(watching, fcntl.LOCK_SH)
        yield _follow(folder, call["seen"])
        _await_receipt(call["job"])


def starting_lock() -> str:
    """No job starts while this is held."""
    return f"{FOLDER}/starting.lock"


def _await_receipt(job: str) -> None:
    """Notes that the controller has the result. Sending it proves nothing, as the connection may be dead."""
    while select.select([0], [], [], _SILENCE_SECONDS)[0] and (heard := os.read(0, 4096)):
        if RECEIPT in heard:
            with suppress(OSError), open(lock.receipt_file(job), "w"):
                return


def _sweep() -> None:
    for folder in (f"{FOLDER}/{name}" for name in disk.names(FOLDER)):
        old = os.path.isdir(folder) and os.stat(folder).st_mtime < time.time() - _KEEP_SECONDS
        if old and not file_locks.is_locked(f"{folder}/alive"):
            shutil.rmtree(folder)


def _start(folder: str, call: JobCall) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    disk.write(f"{folder}/job.py", own_code.as_job_program())
    disk.write(f"{folder}/events", "")
    os.mkfifo(f"{folder}/request", 0o600)
    if call["background"]:
        properties = ["Nice=19", "IOSchedulingPriority=7", "CPUWeight=20", "Delegate=yes"]
    else:
        # If a switch is killed, the recovery unit that it installed ends it. After a clean end it does nothing.
        systemctl = " ".join([commands.which("systemctl") or "systemctl", *systemd.SCOPE])
        properties = [f"ExecStopPost=-{systemctl} start --no-block {RECOVERY_UNIT}"]
    commands.run(
        [
            *("systemd-run", *systemd.SCOPE, "--quiet", "--collect"),
            f"--unit=hostler-{call['job']}-{os.urandom(3).hex()}",
            *(f"--property={each}" for each in properties),
            *(sys.executable, "-I", "-S", f"{folder}/job.py", call["job"]),
        ]
    )
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    with open(_open_when_read(f"{folder}/request"), "w") as pipe:
        json.dump({"action": call["action"], "request": call["request"], "environment": environment}, pipe)
    disk.write(f"{folder}/run", call["run"])


def _open_when_read(pipe: str) -> int:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        try:
            descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            time.sleep(0.01)
        else:
            os.set_blocking(descriptor, True)
            return descriptor
    raise Failure(f"The job did not start. See `{' '.join(['journalctl', *systemd.SCOPE])} -u 'hostler-*'`.")


def _follow(folder: str, seen: int) -> Any:
    heard = time.monotonic()
    with open(f"{folder}/events", "rb") as events:
        while True:
            alive = file_locks.is_locked(f"{folder}/alive")
            events.seek(seen)
            while (line := events.readline()).endswith(b"\n"):
                seen += len(line)
                try:
                    event: Reply = json.loads(line)
                except ValueError:
                    continue  # A full disk cut it short.
                if "error" in event:
                    raise Failure(event["error"], event["log"], event.get("kind"))
                if "result" in event:
                    return event["result"]
                replies.send({**event, "seen": seen})
            if not alive:
                replies.send({"died": f"{folder}/log"})
                os._exit(0)
            if select.select([0], [], [], 0.05)[0]:
                if not os.read(0, 4096):
                    os._exit(0)
                heard = time.monotonic()
            elif time.monotonic() - heard > _SILENCE_SECONDS:
                os._exit(0)
