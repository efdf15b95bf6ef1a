"""How much RAM a server holds."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...shared import actions, disk
from ..system import processes

if TYPE_CHECKING:
    from ...shared.types.progress import Progress


@actions.MEASURE_MEMORY.handler
def resident(first: int, progress: Progress) -> int | None:
    """Bytes of RAM that a process and its descendants hold, a shared page counted once."""
    total = 0
    for pid in processes.family(first):
        share = disk.peek(f"/proc/{pid}/smaps_rollup").partition("\nPss:")[2].split()
        if not share and (pid == first or os.path.exists(f"/proc/{pid}")):
            return None  # A total without this process would be too low.
        total += int(share[0]) * 1024 if share else 0
    return total
