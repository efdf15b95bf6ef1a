import pytest

from hostler.config.schema import Service
from hostler.errors import HostlerError
from hostler.release.hardware import choose
from unit_support import amd, nvidia, snapshot

APU = amd(0, integrated=True, target="gfx1036")
RADEONS = [amd(0), amd(1), amd(2)]
HOPPERS = [nvidia(0), nvidia(1), nvidia(2)]
SLICES = [nvidia(index, uuid=f"MIG-{index}", pci=f"0000:01:00.0/{index}") for index in (3, 4)]
REVERSED = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "1,0"}
BY_BUS = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


@pytest.mark.parametrize(
    ("gpus", "keys", "backend", "indexes", "env"),
    [
        ([], {}, "cpu", [], {}),
        (RADEONS, {}, "rocm", [0, 1, 2], {}),
        (RADEONS, {"gpus": "none"}, "cpu", [], {}),
        (RADEONS, {"backend": "cpu"}, "cpu", [], {}),
        (RADEONS, {"gpus": "2,0"}, "rocm", [2, 0], {"ROCR_VISIBLE_DEVICES": "1,0"}),
        (RADEONS, {"gpus": ["04:00.0", "00000000:05:00.0"]}, "rocm", [1, 2], {}),
        ([APU, amd(1)], {}, "rocm", [1], {}),
        ([APU], {}, "cpu", [], {}),
        ([APU, nvidia(0)], {}, "cuda", [0], {}),
        ([amd(0), nvidia(0)], {"backend": "cuda", "gpus": "0"}, "cuda", [0], {}),
        ([nvidia(0), *SLICES], {}, "cuda", [0], {}),
        (SLICES[:1], {}, "cuda", [3], {}),
        (SLICES, {"gpus": "4"}, "cuda", [4], {}),
        (SLICES, {"gpus": "MIG-4"}, "cuda", [4], {}),
        (HOPPERS, {}, "cuda", [0, 1, 2], BY_BUS),
        (HOPPERS, {"gpus": [nvidia(2)["uuid"], "0"]}, "cuda", [2, 0], REVERSED),
    ],
)
def test_gpus_are_chosen_and_ordered(gpus, keys, backend, indexes, env):
    chosen = choose(Service(engine="vllm", **keys), snapshot(gpus=gpus))
    assert (chosen.backend, [gpu["index"] for gpu in chosen.gpus], chosen.env()) == (backend, indexes, env)


@pytest.mark.parametrize(
    ("host", "keys", "message"),
    [
        ({"gpus": [amd(0)]}, {"gpus": "1"}, r"no GPU 1\. It has: 0 \(gfx1201 at 0000:03:00.0\)"),
        ({"gpus": [amd(0)]}, {"gpus": "0,03:00.0"}, "one GPU twice"),
        ({"gpus": [amd(0)]}, {"backend": "cuda"}, "no cuda GPU"),
        ({"gpus": [amd(0), nvidia(0)]}, {}, "both AMD and NVIDIA"),
        ({"gpus": [amd(0), nvidia(0)]}, {"gpus": "0"}, "have the index 0"),
        ({"gpus": [APU], "gpu_error": "Version mismatch."}, {}, "does not answer: Version mismatch"),
        ({"gpus": SLICES}, {}, "only MIG instances. Choose one with `gpus`: 3 "),
        ({"gpus": [amd(0, uuid="GPU-a"), amd(1, uuid="GPU-a")]}, {"gpus": "GPU-a"}, "several partitions"),
        ({}, {}, "has been running on one"),
    ],
)
def test_no_silent_fall_back(host, keys, message):
    with pytest.raises(HostlerError, match=message):
        choose(Service(engine="vllm", **keys), snapshot(**host), had_gpus=[amd()])
