"""How full and how busy each GPU is now."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...shared import disk
from ...shared.failure import Failure
from ...shared.sizes import MIB
from . import gpus, render_nodes

if TYPE_CHECKING:
    from ...shared.types.releases import Gpu
    from ...shared.types.samples import GpuLoad


def of_nvidia() -> list[GpuLoad]:
    """Whole cards, also in MIG mode. nvidia-smi has words in brackets for what it cannot say."""
    try:
        rows = gpus.query("index,name,pci.bus_id,memory.used,memory.total,utilization.gpu")
    except Failure:
        if gpus.has_nvidia_card():
            raise
        return []
    return [
        {
            "index": int(index),
            "name": name.removeprefix("NVIDIA "),
            "pci": pci.lower()[-12:],
            "integrated": total in gpus.NONE_OF_ITS_OWN,
            "memory_used_bytes": int(used) * MIB if used.isdigit() else None,
            "memory_total_bytes": int(total) * MIB if total.isdigit() else None,
            "busy_share": int(busy) / 100 if busy.isdigit() else None,
            "services": [],
        }
        for index, name, pci, used, total, busy in rows
        if index.isdigit()
    ]


def of_others(sysfs: str = "/sys") -> list[GpuLoad]:
    return [_from_sysfs(gpu, sysfs) for gpu in gpus.together_with([], sysfs)]


def _from_sysfs(gpu: Gpu, sysfs: str) -> GpuLoad:
    device = f"{sysfs}/class/drm/{os.path.basename(gpu['device'])}/device"

    def number(name: str) -> int | None:
        return render_nodes.number_in(f"{device}/{name}")

    used, total = render_nodes.memory_in_use(gpu, sysfs), gpu["vram"]
    if gpu["integrated"] and used is not None:
        # It works in its carve-out and in a share of the host's RAM.
        used += number("mem_info_gtt_used") or 0
        total = (number("mem_info_vram_total") or 0) + (number("mem_info_gtt_total") or 0)
    # Asking would wake a card that is powered down.
    is_suspended = disk.peek(f"{device}/power/runtime_status").strip() == "suspended"
    busy = None if is_suspended else number("gpu_busy_percent")
    return {
        "index": gpu["index"],
        "name": gpu["target"],
        "pci": gpu["pci"],
        "integrated": gpu["integrated"],
        "memory_used_bytes": used,
        "memory_total_bytes": total or None,
        "busy_share": None if busy is None else busy / 100,
        "services": [],
    }
