"""How much RAM a server holds."""

from __future__ import annotations

import os
import re

from ...shared import disk
from ..system import processes


def of_container(pid: int) -> int | None:
    cgroup = processes.cgroup_of(pid)
    return (cgroup and charged(f"/sys/fs/cgroup{cgroup}")) or resident(pid)


def charged(cgroup: str) -> int | None:
    """As `podman stats` counts it, less the files that are only cached. None without the memory controller."""
    current = disk.peek(f"{cgroup}/memory.current").strip()
    cached = re.search(r"(?m)^inactive_file (\d+)", disk.peek(f"{cgroup}/memory.stat"))
    return max(int(current) - int(cached[1]), 0) if current.isdigit() and cached else None


def resident(first: int) -> int | None:
    """Bytes of RAM that a process and its descendants hold, a shared page counted once."""
    total = 0
    for pid in processes.family(first):
        share = disk.peek(f"/proc/{pid}/smaps_rollup").partition("\nPss:")[2].split()
        if not share and (pid == first or os.path.exists(f"/proc/{pid}")):
            return None  # A total without this process would be too low.
        total += int(share[0]) * 1024 if share else 0
    return total
