"""How many files a build compiles at once. It follows from this host, and is no part of the image's name."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...shared import disk
from ...shared.sizes import GIB, amount
from ..system import machine
from . import build_guard, build_room

if TYPE_CHECKING:
    from ...shared.builds.fitting import Fit
    from ...shared.types.progress import Progress
    from .workspaces import Workspace

# What one compiler is taken to need. A build that needs more is ended, and tried again with half the jobs.
_PLAIN, _GPU_CODE, _PYTORCH_EXTENSION = 1 * GIB, 2 * GIB, 4 * GIB
# PyTorch's extensions are told by these arguments, in either case. vLLM divides the first by the second.
_JOBS, _THREADS = "max_jobs", "nvcc_threads"
_LAST_JOBS, _LEARNT_MEMORY = "jobs", "memory-of-a-job"


def choose(fit: Fit, workspace: Workspace, progress: Progress) -> int:
    cores, free = len(os.sched_getaffinity(0)), _free_memory()
    most = max(1, min(cores, free // max(_memory_of_one(fit), _recall(workspace, _LEARNT_MEMORY))))
    # podman's layer cache goes by the number, so the last one stays for as long as it is near enough.
    last = _recall(workspace, _LAST_JOBS)
    jobs = of_user(fit) or (last if most / 2 < last <= most else most)
    _remember(workspace, _LAST_JOBS, jobs)
    progress("build", f"{jobs} at a time, on {cores} cores with {amount(free)} of RAM to spare")
    return jobs


def halve(jobs: int, fit: Fit, workspace: Workspace) -> int:
    """Later builds start from what this one has shown, within reason: something else may have taken the memory."""
    fewer = (jobs + 1) // 2
    _remember(workspace, _LEARNT_MEMORY, min(_free_memory() // fewer, 4 * _memory_of_one(fit)))
    _remember(workspace, _LAST_JOBS, fewer)
    return fewer


def of_user(fit: Fit, argument: str = _JOBS) -> int:
    """0 unless `build_args` has that number."""
    chosen = next((value for name, value in fit.build["build_args"].items() if name.lower() == argument), "")
    return int(chosen) if chosen.isdecimal() else 0


def arguments(fit: Fit, jobs: int) -> dict[str, str]:
    """nvcc's threads each take one GPU target, and a build for one host has few. So the cores go to jobs."""
    threads = of_user(fit, _THREADS) or 1
    values = {_JOBS: max(jobs, threads), _THREADS: threads}
    return {name: str(values[name.lower()]) for name in fit.source["arguments"] if name.lower() in values}


def variables(jobs: int, build_file: str) -> dict[str, str]:
    """`nproc` obeys this, also where podman's runtime gives a step all the cores back. It costs cached layers."""
    return {"OMP_THREAD_LIMIT": str(jobs)} if "nproc" in build_file and jobs < len(os.sched_getaffinity(0)) else {}


@contextmanager
def on_cores(jobs: int) -> Iterator[list[int]]:
    """ninja, cargo and `nproc` count the cores that they may use. Gives those, unless that is all of them."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores := sorted(allowed)[-jobs:])
    try:
        yield cores if len(cores) < len(allowed) else []
    finally:
        os.sched_setaffinity(0, allowed)


def _free_memory() -> int:
    """The kernel counts weights that a server has mapped as available. They are spared, up to three quarters."""
    available = build_guard.available_memory() - build_guard.memory_reserve()
    return max(available - machine.memory("Mapped"), available // 4)


def _memory_of_one(fit: Fit) -> int:
    if _JOBS in map(str.lower, fit.source["arguments"]):
        return _PYTORCH_EXTENSION
    return _GPU_CODE if any(map(build_room.has_gpu_toolchain, fit.bases)) else _PLAIN


def _recall(workspace: Workspace, name: str) -> int:
    text = disk.peek(f"{workspace.folder}/{name}")
    return int(text) if text.isdecimal() else 0


def _remember(workspace: Workspace, name: str, number: int) -> None:
    disk.write(f"{workspace.folder}/{name}", str(number))
