"""Stand-in GPUs: the files and device nodes that drivers show, with nothing behind them."""

import json
from dataclasses import dataclass
from pathlib import Path

from lab.machine import write_tree
from lab.standin import nvidia_ctk

SYS_CLASS = "var/lib/lab/sys-class"
NVIDIA_DRIVER = "570.86.15"
MIB = 1 << 20


@dataclass
class AmdGpu:
    bus: int
    device_id: int
    gfx_target_version: int
    simd_count: int
    vram: int
    unique_id: int


R9700S = [
    AmdGpu(0x03, 0x7551, 120001, 128, 32624 * MIB, 0x5A1C0DE000000001),
    AmdGpu(0x06, 0x7551, 120001, 128, 32624 * MIB, 0x5A1C0DE000000002),
]
INTEGRATED = AmdGpu(0x0E, 0x164E, 100306, 4, 512 * MIB, 0)


@dataclass
class DrmGpu:
    """One that has a render node, and that ROCm does not list."""

    driver: str
    address: str
    device_id: int
    # The size of its PCI window.
    window: int = 256 * MIB
    # What only amdgpu shows.
    vram: int = 0
    is_apu: bool = False


ARC_A770S = [DrmGpu("i915", f"0000:{bus:02x}:00.0", 0x56A0, 16384 * MIB) for bus in (0x0A, 0x0D)]
INTEL_UHD = DrmGpu("i915", "0000:00:02.0", 0xA780)

NVIDIA_GPUS = [
    {
        "index": index,
        "uuid": f"GPU-{index + 1:08x}-5a1c-4de0-8000-000000000000",
        "pci.bus_id": f"00000000:{index + 1:02X}:00.0",
        "name": "NVIDIA GeForce RTX 4090",
        "memory.total": 24564,
        "memory.used": 1,
        "utilization.gpu": 0,
        "compute_cap": "8.9",
        "driver_version": NVIDIA_DRIVER,
    }
    for index in range(2)
]

# Every host gets a /sys/class of its own, so none sees the machine's real GPUs.
SYS_CLASS_UNIT = f"""\
[Unit]
Description=Stand-in /sys/class
DefaultDependencies=no
Before=sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -ec 'mount --bind /sys/class/net /{SYS_CLASS}/net; mount --rbind /{SYS_CLASS} /sys/class'
"""


def add_gpus(root, gpus):
    (root / SYS_CLASS / "net").mkdir(parents=True)
    write_tree(root, {"/etc/systemd/system/lab-sys-class.service": SYS_CLASS_UNIT})
    link(root / "etc/systemd/system/sysinit.target.wants/lab-sys-class.service", "../lab-sys-class.service")
    if gpus == "frank":
        add_amd(root, R9700S)
    elif gpus == "frank+igpu":
        add_amd(root, [INTEGRATED, *R9700S])
    elif gpus == "ryzen":
        add_amd(root, [INTEGRATED])
    elif gpus == "two-arcs+igpu":
        add_drm(root, [INTEL_UHD, *ARC_A770S])
    elif gpus == "two-nvidia":
        add_nvidia(root)
    elif gpus is not None:
        raise ValueError(f"There are no stand-in GPUs called {gpus!r}.")


def add_amd(root, gpus):
    classes = root / SYS_CLASS
    nodes = classes / "kfd/kfd/topology/nodes"
    write_tree(nodes / "0", kfd_node(gpu_id=0, name="", heap_type=0, memory=246 << 30, cpu_cores_count=32))
    for index, gpu in enumerate(gpus):
        node = kfd_node(
            gpu_id=40000 + gpu.bus,
            name="ip discovery",
            heap_type=1,
            memory=gpu.vram,
            simd_count=gpu.simd_count,
            gfx_target_version=gpu.gfx_target_version,
            vendor_id=0x1002,
            device_id=gpu.device_id,
            location_id=gpu.bus << 8,
            drm_render_minor=128 + index,
            unique_id=gpu.unique_id,
        )
        write_tree(nodes / str(index + 1), node)
        address = f"0000:{gpu.bus:02x}:00.0"
        device = {
            "vendor": "0x1002",
            "device": hex(gpu.device_id),
            "uevent": f"DRIVER=amdgpu\nPCI_SLOT_NAME={address}",
            "mem_info_vram_total": gpu.vram,
            "mem_info_vram_used": 57 * MIB,
            "mem_info_gtt_total": 123 << 30,
            "mem_info_gtt_used": 15 * MIB,
            "gpu_busy_percent": 0,
        }
        write_tree(classes / ".pci" / address, {name: f"{value}\n" for name, value in device.items()})
        (classes / ".pci" / address / "mem_info_vram_used").chmod(0o666)
        for name in (f"card{index}", f"renderD{128 + index}"):
            link(classes / "drm" / name / "device", f"../../.pci/{address}")
    add_null_devices(root, ["kfd", *(f"dri/renderD{128 + index}" for index in range(len(gpus)))], "0660 root render")


def add_drm(root, gpus, first=0):
    classes = root / SYS_CLASS
    for index, gpu in enumerate(gpus, first):
        bars = [(0xF000_0000, 0xF0FF_FFFF), (0, 0), (1 << 38, (1 << 38) + gpu.window - 1), (0, 0)]
        device = {
            "device": f"{gpu.device_id:#06x}",
            "uevent": f"DRIVER={gpu.driver}\nPCI_CLASS=30000\nPCI_SLOT_NAME={gpu.address}",
            "resource": "\n".join(f"{start:#018x} {end:#018x} {0x14220C if end else 0:#018x}" for start, end in bars),
        }
        if gpu.driver == "amdgpu":
            device |= {"mem_info_vram_total": gpu.vram, "mem_info_vram_used": 57 * MIB, "mem_info_gtt_total": 30 << 30}
            device["hwmon/hwmon3/in0_label"] = "vddgfx"
            device |= {"hwmon/hwmon3/in1_label": "vddnb"} if gpu.is_apu else {}
        write_tree(classes / ".pci" / gpu.address, {name: f"{value}\n" for name, value in device.items()})
        for name in (f"card{index}", f"renderD{128 + index}"):
            link(classes / "drm" / name / "device", f"../../.pci/{gpu.address}")
    add_null_devices(root, [f"dri/renderD{128 + index}" for index in range(first + len(gpus))], "0660 root render")


def kfd_node(gpu_id, name, heap_type, memory, **values):
    names = "cpu_cores_count simd_count mem_banks_count gfx_target_version vendor_id device_id location_id domain"
    properties = {**dict.fromkeys([*names.split(), "drm_render_minor"], 0), "mem_banks_count": 1, **values}
    return {
        "gpu_id": f"{gpu_id}\n",
        "name": f"{name}\n",
        "properties": "".join(f"{key} {value}\n" for key, value in properties.items()),
        "mem_banks/0/properties": f"heap_type {heap_type}\nsize_in_bytes {memory}\nflags 0\n",
    }


def add_nvidia(root):
    tools = Path(nvidia_ctk.__file__).parent
    write_tree(
        root,
        {
            "/etc/cdi/nvidia.yaml": nvidia_ctk.render(NVIDIA_GPUS),
            "/usr/bin/nvidia-ctk": (tools / "nvidia_ctk.py").read_text(),
            "/usr/bin/nvidia-smi": (tools / "nvidia_smi.py").read_text(),
            "/var/lib/lab/nvidia-gpus.json": json.dumps(NVIDIA_GPUS),
            nvidia_ctk.library_of(NVIDIA_GPUS): "stand-in\n",
        },
    )
    add_null_devices(root, ["nvidiactl", *(f"nvidia{gpu['index']}" for gpu in NVIDIA_GPUS)], "0666 root root")


def add_null_devices(root, names, access):
    write_tree(root, {"/etc/tmpfiles.d/lab-gpus.conf": "".join(f"c /dev/{name} {access} - 1:3\n" for name in names)})


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
