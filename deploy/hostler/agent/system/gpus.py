"""Finds GPUs and their memory: NVIDIA's from nvidia-smi, and the rest from sysfs (rocminfo can hang beyond killing)."""

from __future__ import annotations

import glob
import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions, commands, disk
from ...shared.failure import Failure
from ...shared.sizes import MIB
from . import render_nodes

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Gpu

QUERY_SECONDS = 10.0
# The graphics parts of AMD's processors. The topology has no flag for them.
_INTEGRATED = {"gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103"}
_INTEGRATED_FAMILY = "gfx115"
# What nvidia-smi gives as the memory of a GPU that shares the host's, such as a GB10.
NONE_OF_ITS_OWN = ("[N/A]", "N/A", "[Not Supported]")
_MIG_INSTANCES = "/proc/driver/nvidia/capabilities/gpu*/mig/gi*"
_PCI_DEVICES = "/sys/bus/pci/devices"
_CONTROL_DEVICE = "/dev/nvidiactl"
WSL_SMI = "/usr/lib/wsl/lib/nvidia-smi"


@actions.READ_GPUS.handler
def read(request: None, progress: Progress) -> list[Gpu]:
    return together_with(nvidia()[0])


def together_with(nvidias: list[Gpu], sysfs: str = "/sys") -> list[Gpu]:
    """Every GPU, once."""
    known = amd(sysfs) + nvidias
    return known + render_nodes.beside(known, sysfs)


def amd(sysfs: str = "/sys") -> list[Gpu]:
    nodes = f"{sysfs}/class/kfd/kfd/topology/nodes"
    found: list[Gpu] = []
    for node in sorted(filter(str.isdigit, disk.names(nodes)), key=int):
        values = _properties(f"{nodes}/{node}/properties")
        if not values.get("simd_count") or not values.get("gfx_target_version"):
            continue
        version, location = values["gfx_target_version"], values["location_id"]
        target = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
        is_integrated = target in _INTEGRATED or target.startswith(_INTEGRATED_FAMILY)
        memory = _properties(f"{nodes}/{node}/mem_banks/0/properties").get("size_in_bytes", 0)
        # An integrated GPU works in its carve-out or in the share of RAM that is called GTT, whichever is larger.
        shared = disk.peek(f"{sysfs}/class/drm/renderD{values['drm_render_minor']}/device/mem_info_gtt_total").strip()
        found.append(
            {
                "backend": "rocm",
                "index": len(found),
                "pci": f"{values.get('domain', 0):04x}:{location >> 8:02x}:{location >> 3 & 31:02x}.{location & 7}",
                "uuid": f"GPU-{values['unique_id']:016x}" if values.get("unique_id") else "",
                "target": target,
                "vram": max(memory, int(shared)) if is_integrated and shared.isdigit() else memory,
                "integrated": is_integrated,
                "device": f"/dev/dri/renderD{values['drm_render_minor']}",
            }
        )
    return found


def _properties(path: str) -> dict[str, int]:
    rows = (line.split() for line in disk.peek(path).splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) == 2 and row[1].isdigit()}


def nvidia() -> tuple[list[Gpu], str | None]:
    """The cards, and the driver's version."""
    try:
        rows = query("index,uuid,pci.bus_id,memory.total,compute_cap,driver_version")
    except commands.Overdue as overdue:
        raise commands.Overdue(f"{overdue.message} Without nvidia-persistenced, idle GPUs are slow to wake.") from None
    except Failure:
        if has_nvidia_card():
            raise
        rows = []  # nvidia-smi is often installed where there is no card.
    found: list[Gpu] = [
        {
            "backend": "cuda",
            "index": int(index),
            "pci": pci.lower()[-12:],
            "uuid": uuid,
            "target": capability,
            "vram": _nvidia_memory(memory),
            "integrated": memory in NONE_OF_ITS_OWN,
            "device": f"nvidia.com/gpu={uuid}",
        }
        for index, uuid, pci, memory, capability, _ in rows
        if index.isdigit()
    ]
    return _with_instances(found) if found and glob.glob(_MIG_INSTANCES) else found, rows[0][-1] if found else None


def has_nvidia_card() -> bool:
    return os.path.exists(_CONTROL_DEVICE) or any(
        disk.peek(f"{device}/vendor").startswith("0x10de") and disk.peek(f"{device}/class").startswith("0x03")
        for device in glob.glob(f"{_PCI_DEVICES}/*")
    )


def _with_instances(cards: list[Gpu]) -> list[Gpu]:
    """A card in MIG mode is in no CDI spec. Its instances are, and get the indexes after the last card's."""
    listing = commands.run(["nvidia-smi", "-L"], timeout=QUERY_SECONDS)
    whole: list[Gpu] = []
    parts: list[Gpu] = []
    for card in cards:
        below = listing.partition(card["uuid"])[2].partition("\nGPU ")[0]
        instances = re.findall(r"MIG \S*?(\d+)gb\S* +Device +(\d+): \(UUID: (MIG-[^)]+)", below)
        if not instances:
            whole.append(card)
        for size, number, uuid in instances:
            part = card.copy()
            part["index"], part["pci"] = cards[-1]["index"] + 1 + len(parts), f"{card['pci']}/{number}"
            part["uuid"], part["device"] = uuid, f"nvidia.com/gpu={uuid}"
            # The profile's name rounds the size up.
            part["vram"], part["integrated"] = int(size) << 30, False
            parts.append(part)
    return whole + parts


def _nvidia_memory(reported: str) -> int:
    """0 if the driver will not say, as with [Insufficient Permissions]."""
    if reported in NONE_OF_ITS_OWN:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(reported) * MIB if reported.isdigit() else 0


def _nvidia_smi() -> str | None:
    # WSL2 has it wherever Windows has the driver, though not on sshd's path. The toolkit shows that it is wanted.
    is_wsl = os.access(WSL_SMI, os.X_OK) and commands.which("nvidia-ctk")
    return commands.which("nvidia-smi") or (WSL_SMI if is_wsl else None)


def query(fields: str, of: str = "gpu") -> list[list[str]]:
    program = _nvidia_smi()
    if program is None:
        return []
    output = commands.run([program, f"--query-{of}={fields}", "--format=csv,noheader,nounits"], timeout=QUERY_SECONDS)
    rows = [[cell.strip() for cell in line.split(",")] for line in output.splitlines()]
    return [row for row in rows if len(row) == len(fields.split(","))]


def memory_in_use(gpus: list[Gpu], sysfs: str = "/sys") -> dict[str, int]:
    """Bytes by PCI address, for the GPUs that say."""
    used = {gpu["pci"]: render_nodes.memory_in_use(gpu, sysfs) for gpu in gpus if gpu["backend"] != "cuda"}
    sizes = {pci: size for pci, size in used.items() if size is not None}
    cards = {gpu["uuid"]: gpu["pci"] for gpu in gpus if gpu["backend"] == "cuda"}
    if not cards:
        return sizes
    with suppress(Failure):  # A reading that fails must not stop a switch, least of all a restore.
        for uuid, memory in query("uuid,memory.used"):
            if uuid in cards and memory.isdigit():
                sizes[cards[uuid]] = int(memory) * MIB
    return sizes
