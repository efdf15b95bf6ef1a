"""Waits for a stopped server's GPU memory, so that the next server can have it."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from ...shared.sizes import amount
from ..system.gpus import memory_in_use

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Gpu

# The wait is downtime, and the memory may belong to another program, so it is limited and looks often.
_RELEASE_SECONDS, _POLL_SECONDS = 30, 0.2


def await_release(gpus: list[Gpu], ceilings: dict[str, int], progress: Progress) -> None:
    """A driver can take seconds to free a stopped server's memory. If it never does, the next start will say so."""
    deadline = time.monotonic() + _RELEASE_SECONDS
    while held := {pci: used for pci, used in memory_in_use(gpus).items() if used > ceilings.get(pci, used)}:
        amounts = ", ".join(f"{amount(used)} on {pci}" for pci, used in held.items())
        if time.monotonic() > deadline:
            return progress("note", f"GPU memory is still in use after {_RELEASE_SECONDS} s ({amounts}); going on")
        progress("release", f"waiting for GPU memory: {amounts}")
        time.sleep(_POLL_SECONDS)
