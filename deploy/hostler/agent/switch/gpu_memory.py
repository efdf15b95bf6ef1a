"""Waits for a stopped server's GPU memory, so that the next server can have it."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from ...shared.sizes import amount
from ..system.gpus import memory_in_use

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Gpu
    from ...shared.types.switches import Server

# The wait is downtime, and the memory may belong to another program, so it is limited and looks often.
_RELEASE_SECONDS, _POLL_SECONDS = 30, 0.2
# What a server took was measured once, at its start, so only this share of it has to be freed after its stop.
_FREED_PERCENT = 80
# A GPU counts as free with this share of its memory in use, since a display or the driver keeps some.
_IDLE_PERCENT = 10


def ceilings_after(stopped: list[Server], gpus: list[Gpu], used_before: dict[str, int]) -> dict[str, int]:
    """By PCI address: the memory in use at which these servers' own counts as freed."""
    stopped = [server for server in stopped if "docker" not in server or server["docker"]["state"] != "stopped"]
    ceilings, proofs = {}, [server["proof"] for server in stopped]
    for gpu in gpus:
        pci, idle = gpu["pci"], gpu["vram"] * _IDLE_PERCENT // 100
        if not all(server["release"] for server in stopped):
            ceilings[pci] = idle  # What a hand-written server took is not known.
        elif taken := sum(proof["vram"].get(pci, 0) for proof in proofs if proof):
            ceilings[pci] = max(used_before.get(pci, 0) - taken * _FREED_PERCENT // 100, idle)
    return ceilings


def await_release(gpus: list[Gpu], ceilings: dict[str, int], progress: Progress) -> None:
    """A driver can take seconds to free a stopped server's memory. If it never does, the next start will say so."""
    deadline = time.monotonic() + _RELEASE_SECONDS
    while held := {pci: used for pci, used in memory_in_use(gpus).items() if used > ceilings.get(pci, used)}:
        amounts = ", ".join(f"{amount(used)} on {pci}" for pci, used in held.items())
        if time.monotonic() > deadline:
            return progress("note", f"GPU memory is still in use after {_RELEASE_SECONDS} s ({amounts}); going on")
        progress("release", f"waiting for GPU memory: {amounts}")
        time.sleep(_POLL_SECONDS)
