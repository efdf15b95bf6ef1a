"""Which GPUs some processes work on, by the drivers' own accounts. No engine's log is needed, or believed."""

from __future__ import annotations

import glob
import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import disk
from ...shared.failure import Failure
from ...shared.sizes import MIB
from . import gpus

if TYPE_CHECKING:
    from ...shared.types.releases import Gpu

# A driver that has only been asked which devices there are holds less.
_LEAST_BYTES = 16 * MIB
_DRM_MEMORY = re.compile(r"(?m)^drm-(?:total|memory)-(?!cycles)([\w-]+):\s*(\d+) ?(KiB|MiB|)$")
_UNITS = {"": 1, "KiB": 1 << 10, "MiB": MIB}
_WSL_DEVICE = "/dev/dxg"


def in_use(cards: list[Gpu], pids: list[int], root: str = "") -> dict[str, int | None] | None:
    """The bytes held on each GPU that they use, by PCI address, or None for one whose driver keeps no account.

    None if it cannot be told.
    """
    files, is_complete = _open_files(pids, root)
    nvidia = _nvidia_accounts() if any(gpu["backend"] == "cuda" for gpu in cards) else None
    found: dict[str, int | None] = {}
    for gpu in cards:
        if gpu["backend"] == "cuda":
            is_open = any(re.fullmatch(rf"/dev/nvidia\d+|{_WSL_DEVICE}", path) for path in files)
            held = _on_nvidia(gpu, pids, None if _WSL_DEVICE in files else nvidia, root)
        else:
            is_open, held = gpu["device"] in files, _on_render_node(gpu, pids, root)
        if held is None and not is_open and not is_complete:
            return found or None
        if is_open if held is None else held >= _LEAST_BYTES:
            found[gpu["pci"]] = held
    return found


def _open_files(pids: list[int], root: str) -> tuple[set[str], bool]:
    """And whether that is all of them. A rootless container's other users hide theirs."""
    files, is_complete = set(), True
    for pid in pids:
        try:
            names = os.listdir(f"{root}/proc/{pid}/fd")
        except OSError as error:
            is_complete &= not isinstance(error, PermissionError)
            continue
        for name in names:
            with suppress(OSError):  # It has been closed since.
                files.add(os.readlink(f"{root}/proc/{pid}/fd/{name}"))
    return files, is_complete


def _nvidia_accounts() -> list[list[str]] | None:
    try:
        return gpus.query("gpu_uuid,pid,used_memory", of="compute-apps")
    except Failure:
        return None


def _on_nvidia(gpu: Gpu, pids: list[int], accounts: list[list[str]] | None, root: str) -> int | None:
    """Merely loading the driver opens every card, so only a CUDA context counts where those are listed."""
    if accounts is None or gpu["uuid"].startswith("MIG-"):
        return None
    rows = {pid: memory for uuid, pid, memory in accounts if uuid == gpu["uuid"]}
    if own := [rows[str(pid)] for pid in pids if str(pid) in rows]:
        return sum(map(int, own)) * MIB if all(map(str.isdigit, own)) else None
    # On a host that is itself a container, the driver's process IDs are not this host's.
    return 0 if all(os.path.exists(f"{root}/proc/{pid}") for pid in rows) else None


def _on_render_node(gpu: Gpu, pids: list[int], root: str) -> int | None:
    """From the kernel's DRM usage statistics, and from KFD's, which alone has ROCm's memory on older kernels."""
    clients = {}
    for path in (path for pid in pids for path in glob.glob(f"{root}/proc/{pid}/fdinfo/*")):
        text = disk.peek(path)
        if re.search(rf"(?m)^(drm-)?pdev:\s*{re.escape(gpu['pci'])}$", text) and (sizes := _DRM_MEMORY.findall(text)):
            # A region may be there under its old key and its new one, and a client under several descriptors.
            regions = {region: int(size) * _UNITS[unit] for region, size, unit in sizes}
            clients["".join(re.findall(r"drm-client-id:\s*(\d+)", text)) or path] = sum(regions.values())
    kfd = f"{root}/sys/class/kfd/kfd"
    texts = [disk.peek(f"{kfd}/proc/{pid}/vram_{each}").strip() for each in _kfd_ids(gpu, kfd) for pid in pids]
    vram = sum(int(text) for text in texts if text.isdigit())
    # KFD leaves out the shared RAM that an integrated GPU works in, so its zero settles nothing.
    return max(sum(clients.values()), vram) if clients or vram >= _LEAST_BYTES else None


def _kfd_ids(gpu: Gpu, kfd: str) -> list[str]:
    minor = f"\ndrm_render_minor {gpu['device'].rpartition('renderD')[2]}\n"
    nodes = glob.glob(f"{kfd}/topology/nodes/*")
    return [disk.peek(f"{node}/gpu_id").strip() for node in nodes if minor in disk.peek(f"{node}/properties")]
