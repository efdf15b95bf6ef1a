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


def choose(fit: Fit, workspace: Workspace, progress: Progress) -> int:
    cores, free = len(os.sched_getaffinity(0)), _free_memory()
    most = max(1, min(cores, free // _memory_of_one(fit)))
    # podman's layer cache goes by the number, so the last one stays for as long as it is near enough.
    last = int(text) if (text := disk.peek(_memo(workspace))).isdecimal() else 0
    jobs = last if most / 2 < last <= most else most
    disk.write(_memo(workspace), str(jobs))
    progress("build", f"{jobs} at a time, on {cores} cores with {amount(free)} of RAM to spare")
    return jobs


def halve(jobs: int, workspace: Workspace) -> int:
    disk.write(_memo(workspace), str(fewer := (jobs + 1) // 2))
    return fewer


def can_be_lowered(fit: Fit) -> bool:
    return _JOBS not in map(str.lower, fit.build["build_args"])


def arguments(fit: Fit, jobs: int) -> dict[str, str]:
    """nvcc's threads each take one GPU target, and a build for one host has few. So the cores go to jobs."""
    chosen = next((value for name, value in fit.build["build_args"].items() if name.lower() == _THREADS), "")
    threads = int(chosen) if chosen.isdecimal() else 1
    values = {_JOBS: max(jobs, threads), _THREADS: threads}
    return {name: str(values[name.lower()]) for name in fit.source["arguments"] if name.lower() in values}


def variables(jobs: int) -> dict[str, str]:
    """`nproc` obeys this, also where podman's runtime gives a step all the cores back."""
    return {"OMP_THREAD_LIMIT": str(jobs)} if jobs < len(os.sched_getaffinity(0)) else {}


@contextmanager
def on_cores(jobs: int) -> Iterator[None]:
    """ninja, cargo and `nproc` count the cores that they may use."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-jobs:])
    try:
        yield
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


def _memo(workspace: Workspace) -> str:
    return f"{workspace.folder}/jobs"
