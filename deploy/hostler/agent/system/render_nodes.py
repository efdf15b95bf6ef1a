"""The AMD and Intel GPUs that Vulkan can use, from files that the kernel answers without waking a card."""

from __future__ import annotations

import glob
import os
from typing import TYPE_CHECKING

from ...shared import disk
from ...shared.sizes import GIB

if TYPE_CHECKING:
    from ...shared.types.releases import Gpu

_VENDORS = {"amdgpu": "amd", "i915": "intel", "xe": "intel"}
# How the PCI IDs of Intel's cards begin: DG1, Alchemist and Battlemage. An address would mislead in a virtual machine.
_INTEL_CARDS = ("490", "56", "e2")
# The GiB of those whose memory is no power of two, and so is smaller than their window:
# A730M, A380, Pro A40 and A50, Pro A60, A380E, Flex 140, B580, B570 and Pro B60.
_INTEL_SIZES = {"5691": 12, "56a5": 6, "56b1": 6, "56b3": 12, "56ba": 6, "56c1": 6, "e20b": 12, "e20c": 10, "e211": 24}
_MEMORY_BAR = 2
# No card has less. A smaller window has not been resized, and says nothing.
_SMALLEST_CARD = 4 * GIB


def beside(known: list[Gpu], sysfs: str = "/sys") -> list[Gpu]:
    """Those that are not `known` to ROCm, by PCI address. Their indexes follow the last known one."""
    taken = {gpu["pci"] for gpu in known} | {gpu["device"] for gpu in known}
    described = filter(None, (_describe(node, sysfs) for node in glob.glob(f"{sysfs}/class/drm/renderD*")))
    found = sorted((gpu for gpu in described if not taken & {gpu["pci"], gpu["device"]}), key=lambda gpu: gpu["pci"])
    for index, gpu in enumerate(found, max((gpu["index"] + 1 for gpu in known), default=0)):
        gpu["index"] = index
    return found


def _describe(node: str, sysfs: str) -> Gpu | None:
    device = f"{node}/device"
    event = dict(line.partition("=")[::2] for line in disk.peek(f"{device}/uevent").splitlines())
    vendor, pci = _VENDORS.get(event.get("DRIVER", "")), event.get("PCI_SLOT_NAME")
    # A virtual function is a part of a GPU that is listed itself.
    if not vendor or not pci or os.path.lexists(f"{device}/physfn"):
        return None
    model = disk.peek(f"{device}/device").strip().removeprefix("0x")
    size, is_integrated = _amd_memory(device) if vendor == "amd" else _intel_memory(device, model, pci, sysfs)
    return {
        "backend": "vulkan",
        "index": 0,
        "pci": pci,
        "uuid": "",
        "target": f"{vendor}-{model}",
        "vram": size,
        "integrated": is_integrated,
        "device": f"/dev/dri/{os.path.basename(node)}",
    }


def _amd_memory(device: str) -> tuple[int, bool]:
    # amdgpu shows a second voltage, the northbridge's, only for a processor's own GPU.
    is_integrated = bool(glob.glob(f"{device}/hwmon/hwmon*/in1_label"))
    pools = ("vram", "gtt") if is_integrated else ("vram",)
    return max(number_in(f"{device}/mem_info_{pool}_total") or 0 for pool in pools), is_integrated


def _intel_memory(device: str, model: str, pci: str, sysfs: str) -> tuple[int, bool]:
    """Neither driver has a file for it. Their ioctl would need access to the card, wake it, and might not return."""
    if size := _in_cgroup("capacity", pci, sysfs):
        return size, False
    if not model.startswith(_INTEL_CARDS):
        return 0, True
    window = _window(device)
    return _INTEL_SIZES.get(model, 0) * GIB or (window if window >= _SMALLEST_CARD else 0), False


def _window(device: str) -> int:
    """The PCI window on a card's memory, which the driver grows to hold all of it where the board allows."""
    try:
        start, end, _ = disk.peek(f"{device}/resource").splitlines()[_MEMORY_BAR].split()
        return int(end, 16) - int(start, 16) + 1
    except (IndexError, ValueError):
        return 0


def memory_in_use(gpu: Gpu, sysfs: str = "/sys") -> int | None:
    """None where the driver does not say, as i915 never does."""
    used = number_in(f"{sysfs}/class/drm/{os.path.basename(gpu['device'])}/device/mem_info_vram_used")
    return _in_cgroup("current", gpu["pci"], sysfs) if used is None else used


def _in_cgroup(figure: str, pci: str, sysfs: str) -> int | None:
    """xe reports a card's memory to the dmem controller, from Linux 6.14 on."""
    rows = dict(line.partition(" ")[::2] for line in disk.peek(f"{sysfs}/fs/cgroup/dmem.{figure}").splitlines())
    text = rows.get(f"drm/{pci}/vram0", "")
    return int(text) if text.isdigit() else None


def number_in(path: str) -> int | None:
    text = disk.peek(path).strip()
    return int(text) if text.isdigit() else None
