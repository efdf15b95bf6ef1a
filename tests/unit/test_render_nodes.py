"""Finding the GPUs that only Vulkan can use, in files shaped like the kernel's."""

from dataclasses import replace

import pytest

from hostler.agent.runtime import devices
from hostler.agent.system import gpus
from lab.gpus import ARC_A770S, INTEL_UHD, R9700S, SYS_CLASS, DrmGpu, add_amd, add_drm
from unit_support import nvidia, write

GIB = 1 << 30
A770 = ARC_A770S[0]
B580 = DrmGpu("xe", "0000:0a:00.0", 0xE20B, 16 * GIB)
RX_580 = DrmGpu("amdgpu", "0000:0a:00.0", 0x67DF, vram=8 * GIB)


@pytest.fixture
def find(tmp_path):
    (tmp_path / "class").symlink_to(tmp_path / SYS_CLASS)

    def find(cards, rocm=(), nvidias=(), files=None):
        if rocm:
            add_amd(tmp_path, rocm)
        add_drm(tmp_path, cards, first=len(rocm))
        write(tmp_path, files or {})
        return gpus.together_with(list(nvidias), str(tmp_path))

    return find


def test_an_intel_card_is_seen(find):
    assert find([A770]) == [
        {
            "backend": "vulkan",
            "index": 0,
            "pci": "0000:0a:00.0",
            "uuid": "",
            "target": "intel-56a0",
            "vram": 16 * GIB,
            "integrated": False,
            "device": "/dev/dri/renderD128",
        }
    ]


@pytest.mark.parametrize(
    ("card", "size", "is_integrated"),
    [
        pytest.param(replace(A770, window=8 * GIB), 8, False, id="the A770 with less memory"),
        pytest.param(replace(A770, window=GIB // 4), 0, False, id="a window that was not resized"),
        pytest.param(B580, 12, False, id="smaller than its window"),
        pytest.param(replace(A770, address="0000:00:02.0"), 16, False, id="a card in a virtual machine"),
        pytest.param(INTEL_UHD, 0, True, id="UHD"),
        pytest.param(replace(INTEL_UHD, address="0000:06:10.0"), 0, True, id="UHD in a virtual machine"),
        pytest.param(replace(INTEL_UHD, window=4 * GIB), 0, True, id="UHD with a large aperture"),
        pytest.param(RX_580, 8, False, id="AMD without KFD"),
        pytest.param(replace(RX_580, vram=GIB // 2, is_apu=True), 30, True, id="an APU without KFD"),
    ],
)
def test_size_and_kind(find, card, size, is_integrated):
    [gpu] = find([card])
    assert (gpu["vram"], gpu["integrated"]) == (size * GIB, is_integrated)


def test_xe_gives_the_exact_size_and_use_even_of_a_card_that_is_not_known(find, tmp_path):
    files = {
        "fs/cgroup/dmem.capacity": "drm/0000:00:02.0/vram1 67108864\ndrm/0000:0a:00.0/vram0 25669140480\n",
        "fs/cgroup/dmem.current": "drm/0000:00:02.0/vram1 4096\ndrm/0000:0a:00.0/vram0 12550144\n",
    }
    found = find([replace(INTEL_UHD, driver="xe"), replace(B580, device_id=0xF001)], files=files)
    assert [(gpu["vram"], gpu["integrated"]) for gpu in found] == [(0, True), (25669140480, False)]
    assert gpus.memory_in_use(found, str(tmp_path)) == {"0000:0a:00.0": 12550144}


def test_amds_use_is_read_on_vulkan_too_and_i915_has_none(find, tmp_path):
    radeon, *others = find([RX_580, ARC_A770S[1]], rocm=R9700S[:1])
    used = gpus.memory_in_use([{**radeon, "backend": "vulkan"}, *others], str(tmp_path))
    assert used == {"0000:03:00.0": 57 << 20, "0000:0a:00.0": 57 << 20}


def test_each_card_is_listed_once_and_no_index_of_rocm_or_cuda_is_taken_again(find):
    found = find([A770, INTEL_UHD], rocm=R9700S, nvidias=[nvidia(index) for index in range(3)])
    assert [(gpu["backend"], gpu["index"]) for gpu in found[:2]] == [("rocm", 0), ("rocm", 1)]
    assert [(gpu["index"], gpu["target"], gpu["device"]) for gpu in found[5:]] == [
        (3, "intel-a780", "/dev/dri/renderD131"),
        (4, "intel-56a0", "/dev/dri/renderD130"),
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"uevent": "DRIVER=nouveau\nPCI_SLOT_NAME=0000:0a:00.0\n"},
        {"uevent": "DRIVER=virtio-pci\nPCI_SLOT_NAME=0000:0a:00.0\n"},
        {"uevent": "DRIVER=amdgpu\nMODALIAS=platform:amdgpu_xcp_0\n"},
        {"uevent": ""},
        {"physfn/uevent": ""},
    ],
)
def test_other_render_nodes_are_no_gpus(find, files):
    assert find([A770], files={f"class/drm/renderD128/device/{name}": text for name, text in files.items()}) == []


@pytest.mark.parametrize("text", ["", "a\nb\nc\n", "0 0 0\n0 0 0\nx y z\n"])
def test_a_window_that_cannot_be_read_leaves_the_size_unknown(find, text):
    [gpu] = find([A770], files={"class/drm/renderD128/device/resource": text})
    assert gpu["vram"] == 0


@pytest.mark.parametrize(
    ("passed", "on", "blocks"),
    [
        (["/dev/dri/renderD128"], "container_use_dri_devices", False),
        (["/dev/dri/renderD128"], "container_use_devices", False),
        (["/dev/dri/renderD128"], "container_manage_cgroup", True),
        (["/dev/kfd", "/dev/dri/renderD128"], "container_use_dri_devices", True),
    ],
)
def test_selinux_has_a_switch_for_render_nodes_alone(tmp_path, passed, on, blocks):
    write(tmp_path, {"enforce": "1", f"booleans/{on}": "1 1"})
    assert devices.selinux_blocks(passed, str(tmp_path)) is blocks
