"""Reading a host's hardware, from files and programs shaped like the kernel's and NVIDIA's."""

import os
import struct
import time
from dataclasses import replace

import pytest

from hostler.agent.runtime import cdi, devices
from hostler.agent.state import layout
from hostler.agent.system import gpus, machine
from hostler.shared import commands
from hostler.shared.failure import Failure
from lab.gpus import INTEGRATED, NVIDIA_DRIVER, NVIDIA_GPUS, R9700S, SYS_CLASS, AmdGpu, add_amd
from lab.standin import nvidia_ctk
from unit_support import write

GIB = 1 << 30
STRIX_HALO = AmdGpu(0xC3, 0x1586, 110501, 80, 512 << 20, 0)
CARDS = [{"uuid": card["uuid"]} for card in NVIDIA_GPUS]


def amd_host(root, cards):
    add_amd(root, cards)
    (root / "class").symlink_to(root / SYS_CLASS)
    return gpus.amd(str(root))


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Only the programs that a test writes are on the path."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(gpus, "_MIG_INSTANCES", f"{tmp_path}/gpu*/mig/gi*")
    monkeypatch.setattr(gpus, "_PCI_DEVICES", f"{tmp_path}/pci")
    monkeypatch.setattr(gpus, "_CONTROL_DEVICE", f"{tmp_path}/nvidiactl")

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return install


@pytest.fixture
def specs(tmp_path, monkeypatch):
    monkeypatch.setattr(cdi, "_FOLDERS", (f"{tmp_path}/etc", f"{tmp_path}/run"))
    write(tmp_path, {f"libcuda.so.{NVIDIA_DRIVER}": ""})

    def put(name, version="0.5.0", cards=NVIDIA_GPUS, kind="nvidia.com/gpu"):
        text = nvidia_ctk.render(cards, name.rpartition(".")[2]).replace("/usr/lib/nvidia", str(tmp_path))
        write(tmp_path, {name: text.replace("0.5.0", version).replace("nvidia.com/gpu", kind)})

    return put


def test_two_r9700_beside_an_integrated_gpu(tmp_path):
    found = amd_host(tmp_path, [INTEGRATED, *R9700S])
    assert [(gpu["index"], gpu["target"], gpu["pci"], gpu["integrated"], gpu["device"]) for gpu in found] == [
        (0, "gfx1036", "0000:0e:00.0", True, "/dev/dri/renderD128"),
        (1, "gfx1201", "0000:03:00.0", False, "/dev/dri/renderD129"),
        (2, "gfx1201", "0000:06:00.0", False, "/dev/dri/renderD130"),
    ]
    assert [gpu["uuid"] for gpu in found] == ["", "GPU-5a1c0de000000001", "GPU-5a1c0de000000002"]
    assert round(found[1]["vram"] / GIB, 2) == 31.86


@pytest.mark.parametrize(("carve_out", "gtt", "usable"), [(GIB // 2, 120 * GIB, 120), (96 * GIB, 15 * GIB, 96)])
def test_strix_halo_works_in_the_larger_of_its_two_pools(tmp_path, carve_out, gtt, usable):
    amd_host(tmp_path, [replace(STRIX_HALO, vram=carve_out)])
    (tmp_path / "class/drm/renderD128/device/mem_info_gtt_total").write_text(f"{gtt}\n")
    [gpu] = gpus.amd(str(tmp_path))
    assert (gpu["target"], gpu["integrated"], gpu["vram"]) == ("gfx1151", True, usable * GIB)


def test_targets_are_hexadecimal_and_nodes_are_in_numeric_order(tmp_path):
    found = amd_host(tmp_path, [AmdGpu(bus, 0x740F, 90010, 416, 64 * GIB, bus) for bus in range(1, 12)])
    assert {gpu["target"] for gpu in found} == {"gfx90a"}
    assert [gpu["pci"] for gpu in found] == [f"0000:{bus:02x}:00.0" for bus in range(1, 12)]


def test_no_gpu(tmp_path, program):
    assert gpus.amd(str(tmp_path)) == []
    assert amd_host(tmp_path, [replace(R9700S[0], gfx_target_version=0)]) == []
    assert gpus.nvidia() == ([], None)


def test_two_nvidia_cards(program):
    rows = [f"{index}, GPU-a{index}, 00000000:{index}B:00.0, 81559, 9.0, 570.86.15" for index in range(2)]
    program("nvidia-smi", "echo 'WARNING: infoROM is corrupted at gpu 0000:0B:00.0'\necho '{}\n{}'".format(*rows))
    found, driver = gpus.nvidia()
    assert (len(found), driver) == (2, "570.86.15")
    assert found[1] == {
        "backend": "cuda",
        "index": 1,
        "pci": "0000:1b:00.0",
        "uuid": "GPU-a1",
        "target": "9.0",
        "vram": 81559 << 20,
        "integrated": False,
        "device": "nvidia.com/gpu=GPU-a1",
    }


@pytest.mark.parametrize(("memory", "shares"), [("[N/A]", True), ("[Insufficient Permissions]", False)])
def test_an_nvidia_gpu_that_reports_no_memory(program, tmp_path, memory, shares):
    program("nvidia-smi", f"echo '0, GPU-a0, 0000000F:01:00.0, {memory}, 12.1, 580.126.09'")
    [gpu], _ = gpus.nvidia()
    ram = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert (gpu["pci"], gpu["integrated"], gpu["vram"]) == ("000f:01:00.0", shares, ram if shares else 0)


def test_mig_instances_stand_in_for_their_card(program, tmp_path):
    rows = [f"{index}, GPU-a{index}, 00000000:0{index}:00.0, 81559, 9.0, 570.86.15" for index in range(3)]
    listing = """GPU 0: NVIDIA H100 (UUID: GPU-a0)
GPU 1: NVIDIA H100 (UUID: GPU-a1)
  MIG 1c.3g.40gb  Device  0: (UUID: MIG-b0)
  MIG 1g.10gb+me  Device  1: (UUID: MIG-b1)
GPU 2: NVIDIA H100 (UUID: GPU-a2)"""
    program("nvidia-smi", "[ $1 = -L ] && echo '{}' || echo '{}'".format(listing, "\n".join(rows)))
    write(tmp_path, {"gpu1/mig/gi1/access": ""})
    assert [(gpu["index"], gpu["pci"], gpu["device"], gpu["vram"] // GIB) for gpu in gpus.nvidia()[0]] == [
        (0, "0000:00:00.0", "nvidia.com/gpu=GPU-a0", 79),
        (2, "0000:02:00.0", "nvidia.com/gpu=GPU-a2", 79),
        (3, "0000:01:00.0/0", "nvidia.com/gpu=MIG-b0", 40),
        (4, "0000:01:00.0/1", "nvidia.com/gpu=MIG-b1", 10),
    ]


def test_nvidia_smi_on_a_host_with_no_card_is_no_error(program, tmp_path):
    program("nvidia-smi", "echo 'NVIDIA-SMI has failed'; exit 9")
    write(tmp_path, {"pci/a/vendor": "0x1002", "pci/a/class": "0x030000"})
    write(tmp_path, {"pci/b/vendor": "0x10de", "pci/b/class": "0x060400"})
    assert gpus.nvidia() == ([], None)


@pytest.mark.parametrize("signs", [{"nvidiactl": ""}, {"pci/a/vendor": "0x10de", "pci/a/class": "0x030200"}])
def test_a_broken_driver_is_not_taken_for_no_gpu(program, tmp_path, signs):
    write(tmp_path, signs)
    program("nvidia-smi", "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
    with pytest.raises(Failure) as caught:
        gpus.nvidia()
    assert "version mismatch" in caught.value.log[0]


def test_a_hanging_nvidia_smi_is_given_up_on(program, monkeypatch):
    program("nvidia-smi", "exec sleep 60")
    monkeypatch.setattr(gpus, "QUERY_SECONDS", 0.1)
    started = time.monotonic()
    with pytest.raises(commands.Overdue, match="nvidia-persistenced"):
        gpus.nvidia()
    assert gpus.memory_in_use([{"backend": "cuda", "uuid": "GPU-a0", "pci": "0000:01:00.0"}]) == {}
    assert time.monotonic() - started < 20


@pytest.mark.parametrize(
    ("line", "features"),
    [
        ("flags\t\t: fpu avx avx2 avx512f avx512_bf16", ["avx2", "avx512f", "avx512_bf16"]),
        ("Features\t: fp asimd sve", ["asimd", "sve"]),
    ],
)
def test_processor_and_memory(tmp_path, line, features):
    write(tmp_path, {"cpuinfo": f"processor\t: 0\n{line}\n", "meminfo": "MemTotal:   2048 kB\nMemFree:   1 kB\n"})
    found = machine.describe(f"{tmp_path}/no/store", str(tmp_path))
    assert (found["cpu_features"], found["ram"]) == (features, 2 << 20)


def test_an_interface_with_no_route_comes_after_those_with_one(tmp_path, monkeypatch):
    routes = "Iface Destination Gateway Flags RefCnt Use Metric\nwlan0 00000000 0 0 0 0 600\n"
    write(tmp_path, {"net/route": routes, **{f"sys/net/ipv4/conf/{name}/tag": "" for name in ("lo", "tun0", "wlan0")}})
    monkeypatch.setattr(machine.fcntl, "ioctl", lambda *_: bytes(20) + bytes([255, 0, 0, 0]))
    assert list(machine._interfaces(str(tmp_path))) == ["wlan0", "tun0"]


@pytest.mark.parametrize("name", ["etc/nvidia.yaml", "run/nvidia.json"])
def test_a_cdi_spec_goes_stale(specs, tmp_path, name):
    specs("run/other.yaml", kind="management.nvidia.com/gpu")
    assert "there is no CDI spec" in cdi.problem(CARDS, NVIDIA_DRIVER)
    specs(name)
    assert (cdi.problem(CARDS, NVIDIA_DRIVER), cdi.version()) == (None, "0.5.0")
    assert "the host runs 580.1" in cdi.problem(CARDS, "580.1")
    assert "lacks GPU-new" in cdi.problem([{"uuid": "GPU-new"}], NVIDIA_DRIVER)
    (tmp_path / f"libcuda.so.{NVIDIA_DRIVER}").unlink()
    assert "which is gone" in cdi.problem(CARDS, NVIDIA_DRIVER)


def test_a_readable_spec_counts_beside_a_newer_one(specs):
    specs("run/nvidia.yaml", "0.7.0")
    assert cdi.version() == "0.7.0"
    specs("etc/nvidia.yaml", "0.5.0")
    assert cdi.version() == "0.5.0"


@pytest.mark.parametrize(("podman", "is_stale"), [("4.9.3", True), ("5.1.0", False)])
def test_the_spec_that_podman_reads_is_the_one_that_counts(specs, monkeypatch, podman, is_stale):
    monkeypatch.setattr(cdi.podman, "describe", lambda: {"version": podman})
    specs("run/nvidia.yaml", "0.7.0")
    specs("etc/nvidia.yaml", "0.5.0", NVIDIA_GPUS[:1])
    assert ("etc/nvidia.yaml lacks" in str(cdi.problem(CARDS, NVIDIA_DRIVER))) == is_stale


@pytest.mark.parametrize(("podman", "written"), [("4.9.3", "0.5.0"), ("5.1.0", "0.7.0")])
def test_a_new_spec_is_one_that_podman_can_read(specs, program, monkeypatch, podman, written):
    monkeypatch.setattr(cdi.podman, "describe", lambda: {"version": podman})
    program(
        "nvidia-ctk",
        'case "$*" in *--feature-flag=no-additional-gids-for-device-nodes) minor=5;; *) minor=7;; esac\n'
        'echo "cdiVersion: 0.$minor.0"; echo "kind: nvidia.com/gpu"',
    )
    cdi.regenerate(cdi.folders())
    assert cdi.version() == written


@pytest.mark.parametrize(("mode", "named", "needed"), [(0o660, 999, True), (0o666, 999, False), (0o660, 54321, False)])
def test_a_group_is_needed_only_if_nothing_else_grants_a_device(tmp_path, monkeypatch, mode, named, needed):
    (tmp_path / "kfd").touch()
    (tmp_path / "kfd").chmod(mode)
    monkeypatch.setattr(layout, "UID", 54321)
    monkeypatch.setattr(os, "getxattr", lambda *_: struct.pack("<IHHI", 2, 2, 6, named), raising=False)
    assert devices._needs_group(f"{tmp_path}/kfd") is needed
