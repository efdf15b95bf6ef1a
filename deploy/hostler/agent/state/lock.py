"""One switch at a time on a host. The kernel holds the lock, so it ends with its process."""

from __future__ import annotations

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ...shared import disk, file_locks
from ...shared.failure import Failure
from ...shared.switch_terms import describe_holder
from . import layout

if TYPE_CHECKING:
    from ...shared.types.hosts import Holder

_PATH = f"{layout.STATE}/switch.lock"
# A snapshot takes the lock for an instant to see whether it is free.
_WAIT_SECONDS = 1.0
# A holder that is no switch, and soon done. It is waited for, not reported.
BRIEF = "tidy"


class HeldByAnother(Failure):
    """Another process holds the lock."""


def holder() -> Holder | None:
    if not file_locks.is_locked(_PATH):
        return None
    try:
        note = json.loads(disk.peek(_PATH))
    except ValueError:
        return {"who": "a run that is just starting", "since": time.time(), "watched": True}
    if note["job"] == BRIEF:
        return None
    return {"who": note["who"], "since": note["since"], "watched": is_watched(note["job"])}


def watch_file(job: str) -> str:
    return f"{layout.STATE}/jobs/{job}/watched"


def receipt_file(job: str) -> str:
    """Exists once a controller has confirmed the job's result."""
    return f"{layout.STATE}/jobs/{job}/received"


def is_alive(job: str) -> bool:
    return file_locks.is_locked(f"{layout.STATE}/jobs/{job}/alive")


def is_watched(job: str) -> bool:
    """Whether a controller is following this job."""
    try:
        # NFS gives a shared lock only on a file that is open to read, and an exclusive one only to write.
        with open(watch_file(job), "r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def held(who: str, job: str, wait: bool) -> Iterator[None]:
    deadline = time.monotonic() + _WAIT_SECONDS
    # A recovery has to bring a server back on a full or read-only disk too.
    is_read_only = os.statvfs(layout.STATE).f_flag & os.ST_RDONLY
    with open(os.open(_PATH, os.O_RDONLY if is_read_only else os.O_RDWR | os.O_CREAT, 0o600), "rb") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                break
            except BlockingIOError:
                other = holder()
                if other and time.monotonic() > deadline:
                    raise HeldByAnother(f"{describe_holder(other)}. Run again when that switch has ended.") from None
                time.sleep(0.05)
        with suppress(OSError):
            os.ftruncate(file.fileno(), 0)
            os.write(file.fileno(), json.dumps({"who": who, "since": time.time(), "job": job}).encode())
        yield
