"""Which GPUs a server's processes use, from stand-in files of /proc and /sys and a stand-in nvidia-smi."""

import os

import pytest

from hostler.agent.system import gpu_use, processes
from hostler.shared.failure import Failure
from unit_support import amd, write

MIB = 1 << 20
CARD = {**amd(0), "pci": "0000:03:00.0", "device": "/dev/dri/renderD128"}
NVIDIA = {**CARD, "backend": "cuda", "uuid": "GPU-1", "device": "nvidia.com/gpu=GPU-1"}


def drm(lines, pci=CARD["pci"], client=5):
    return f"pos:\t0\ndrm-driver:\tamdgpu\ndrm-client-id:\t{client}\ndrm-pdev:\t{pci}\n{lines}\n"


def used(root, card, devices=(), files=None):
    write(root, {"proc/7/stat": "", "proc/8/stat": "", **(files or {})})
    (root / "proc/7/fd").mkdir()
    for number, device in enumerate(devices):
        (root / f"proc/7/fd/{number}").symlink_to(device)
    return list(gpu_use.in_use([card], [7], str(root)).values())


def kfd(vram):
    node = "sys/class/kfd/kfd/topology/nodes/1"
    described = {f"{node}/properties": "simd_count 128\ndrm_render_minor 128\n", f"{node}/gpu_id": "4711\n"}
    return {**described, "sys/class/kfd/kfd/proc/7/vram_4711": f"{vram}\n"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, [None]),
        ({"proc/7/fdinfo/0": drm("drm-memory-vram:\t12 KiB\ndrm-memory-gtt:\t2048 KiB")}, []),
        ({"proc/7/fdinfo/0": drm("drm-memory-vram:\t102400 KiB\ndrm-total-vram:\t100 MiB")}, [100 * MIB]),
        ({"proc/7/fdinfo/0": drm("drm-total-system0:\t64 MiB\ndrm-total-cycles-rcs:\t999999999")}, [64 * MIB]),
        (dict.fromkeys(["proc/7/fdinfo/0", "proc/7/fdinfo/1"], drm("drm-total-local0:\t20 MiB")), [20 * MIB]),
        ({"proc/7/fdinfo/0": drm("drm-total-vram:\t0"), "proc/7/fdinfo/1": drm("drm-total-vram:\t1 MiB", "x")}, []),
        ({"proc/7/fdinfo/0": drm("drm-memory-vram:\t12 KiB"), **kfd(900 * MIB)}, [900 * MIB]),
        (kfd(0), [None]),
    ],
)
def test_an_open_render_node(tmp_path, files, expected):
    assert used(tmp_path, CARD, [CARD["device"]], files) == expected


def test_a_render_node_that_nobody_has_open(tmp_path):
    assert used(tmp_path, CARD, ["/dev/dri/renderD129", "/dev/null"]) == []


@pytest.mark.parametrize(
    ("devices", "rows", "expected"),
    [
        (["/dev/nvidia0"], [["GPU-1", "7", "2570"]], [2570 * MIB]),
        (["/dev/nvidia0"], [["GPU-1", "7", "[N/A]"]], [None]),
        pytest.param(["/dev/nvidia0"], [], [], id="the driver is only loaded"),
        pytest.param(["/dev/nvidia0"], [["GPU-1", "8", "2570"]], [], id="a neighbour's memory"),
        pytest.param(["/dev/nvidia0"], [["GPU-2", "7", "2570"]], [], id="another card"),
        pytest.param(["/dev/nvidia0"], [["GPU-1", "4242", "2570"]], [None], id="IDs of another namespace"),
        pytest.param(["/dev/dxg"], [], [None], id="WSL"),
        (["/dev/nvidia0"], Failure("no such query"), [None]),
        (["/dev/nvidiactl"], Failure("no such query"), []),
    ],
)
def test_nvidia(tmp_path, monkeypatch, devices, rows, expected):
    def query(fields, of):
        if isinstance(rows, Failure):
            raise rows
        return rows

    monkeypatch.setattr(gpu_use.gpus, "query", query)
    assert used(tmp_path, NVIDIA, devices) == expected


def test_hidden_files_leave_it_open(tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(path)

    monkeypatch.setattr(gpu_use.os, "listdir", refuse)
    assert gpu_use.in_use([CARD], [7], str(tmp_path)) is None


def test_a_family_has_the_descendants():
    assert os.getpid() in processes.family(os.getppid()) and os.getppid() not in processes.family(os.getpid())
