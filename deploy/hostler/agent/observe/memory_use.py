"""How much RAM a server holds."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...shared import actions, disk

if TYPE_CHECKING:
    from ...shared.types.progress import Progress


@actions.MEASURE_MEMORY.handler
def resident(first: int, progress: Progress) -> int | None:
    """Bytes of RAM that a process and its descendants hold, a shared page counted once. Needs no cgroup controller."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, disk.names("/proc")):
        fields = disk.peek(f"/proc/{name}/stat").rpartition(")")[2].split()
        if fields and fields[0] != "Z":
            children.setdefault(int(fields[1]), []).append(int(name))
    total, waiting = 0, [first]
    while waiting:
        pid = waiting.pop()
        share = disk.peek(f"/proc/{pid}/smaps_rollup").partition("\nPss:")[2].split()
        if not share and (pid == first or os.path.exists(f"/proc/{pid}")):
            return None  # A total without this process would be too low.
        total += int(share[0]) * 1024 if share else 0
        waiting += children.get(pid, [])
    return total
