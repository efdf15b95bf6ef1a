"""Ends a build's step before the host runs out of memory or disk, so that the server beside it does not.

podman starts each step outside the job's own cgroup, so the job's limits do not reach it. Its own limits need
controllers that some hosts do not hand to users. So there is a guard that needs neither.
"""

from __future__ import annotations

import itertools
import os
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...shared import disk
from ...shared.failure import Failure
from ...shared.sizes import GIB, MIB, amount
from ..runtime import podman
from ..system import machine

DISK_RESERVE = 256 * MIB
_MOST_MEMORY_RESERVE = 8 * GIB
_MEMORY_RESERVE_SHARE = 0.05
_SECONDS_BETWEEN_LOOKS = 0.1
_LOOKS_BETWEEN_PINNING = 5
_OOM_SCORE = "/proc/self/oom_score_adj"
_KILL_FIRST = "1000"
_ZFS_CACHE = "/proc/spl/kstat/zfs/arcstats"
# A server has 1024. A nice value counts only within one cgroup.
_CPU_SHARES = 128


class OutOfMemory(Failure):
    def __init__(self, cause: str, log: list[str]) -> None:
        self.cause = cause
        super().__init__(f"{cause} Free some RAM, name a `builder` that has more, or use `pull`.", log)


def memory_reserve() -> int:
    """What a build must leave free. On a host that is nearly full already, it may take half of the rest."""
    share = int(machine.memory("MemTotal") * _MEMORY_RESERVE_SHARE)
    return min(share, _MOST_MEMORY_RESERVE, available_memory() // 2)


def available_memory() -> int:
    """The kernel's figure leaves out ZFS's cache, though that shrinks when memory is asked for."""
    arc = dict(re.findall(r"(?m)^(size|c_min) +\d+ +(\d+)", disk.peek(_ZFS_CACHE)))
    return machine.memory("MemAvailable") + max(int(arc.get("size", 0)) - int(arc.get("c_min", 0)), 0)


def limits() -> list[str]:
    """The options of `podman build` that this host can enforce."""
    manager, version, controllers = podman.cgroups()
    wanted = {"memory": f"--memory={available_memory() - memory_reserve()}b", "cpu": f"--cpu-shares={_CPU_SHARES}"}
    return [
        option for name, option in wanted.items() if (manager, version) == ("systemd", "v2") and name in controllers
    ]


@contextmanager
def watching(folders: list[str], options: list[str], cores: list[int]) -> Iterator[None]:
    """A user who gives podman a memory limit in `options` may be counting on swap, and is left to it."""
    has_own_limit = any(option.startswith("--memory=") for option in options)
    guard, kills_before = _Guard(folders, 0 if has_own_limit else memory_reserve(), cores), _kernel_kills()
    guard.start()
    try:
        with _first_to_be_killed():
            yield
    except Failure as failure:
        if guard.full_folder:
            message = f"The build was ended, as {guard.full_folder} had less than {amount(DISK_RESERVE)} free."
            raise Failure(f"{message} Make room, as with `hostler prune`.", failure.log, "disk-full") from None
        if guard.lacked_memory:
            cause = f"The build was ended, as the host had less than {amount(guard.reserve)} of RAM left."
            raise OutOfMemory(cause, failure.log) from None
        if _kernel_kills() > kills_before:
            raise OutOfMemory(
                "The build failed after the kernel had ended a process for lack of memory.", failure.log
            ) from None
        raise
    finally:
        guard.is_over.set()
        guard.join()


class _Guard(threading.Thread):
    def __init__(self, folders: list[str], reserve: int, cores: list[int]) -> None:
        super().__init__(daemon=True)
        self.folders, self.reserve, self.cores = folders, reserve, cores
        self.is_over = threading.Event()
        self.full_folder: str | None = None
        self.lacked_memory = False

    def run(self) -> None:
        for look in itertools.count():
            if self.is_over.wait(_SECONDS_BETWEEN_LOOKS):
                return
            # Newer runtimes give each step all the cores back.
            for pid in _step_processes() if self.cores and look % _LOOKS_BETWEEN_PINNING == 0 else ():
                with suppress(OSError):
                    os.sched_setaffinity(pid, self.cores)
            full = next((folder for folder in self.folders if disk.free_space(folder) < DISK_RESERVE), None)
            if (full or available_memory() < self.reserve) and (step := _step_processes()):
                self.full_folder, self.lacked_memory = full, not full
                for pid in step:
                    with suppress(OSError):
                        os.kill(pid, signal.SIGKILL)


def _step_processes() -> list[int]:
    """This job's descendants that are in a container. podman itself is left to clean up after them."""
    children: dict[int, list[int]] = {}
    depths = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if found := re.search(r"(?ms)^PPid:\s*(\d+).*^NSpid:([^\n]*)", disk.peek(f"/proc/{pid}/status")):
            children.setdefault(int(found[1]), []).append(pid)
            depths[pid] = len(found[2].split())
    family = [os.getpid()]
    for pid in family:
        family += children.pop(pid, [])
    return [pid for pid in family if depths[pid] > depths[os.getpid()]]


@contextmanager
def _first_to_be_killed() -> Iterator[None]:
    """For memory that is taken faster than the guard looks. What is started meanwhile inherits the score."""
    before = disk.peek(_OOM_SCORE)
    _set_score(_KILL_FIRST)
    try:
        yield
    finally:
        _set_score(before)


def _set_score(score: str) -> None:
    with open(_OOM_SCORE, "w") as file:
        file.write(score)


def _kernel_kills() -> int:
    found = re.search(r"oom_kill (\d+)", disk.peek("/proc/vmstat"))
    return int(found[1]) if found else 0
