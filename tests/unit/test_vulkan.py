"""The Vulkan backend, and the integrated GPUs that are not chosen by default."""

import re
from unittest import mock

import pytest

from hostler.config.schema import Service
from hostler.errors import HostlerError
from hostler.release import command
from hostler.release.hardware import choose
from unit_support import amd, case, complaints, model_facts, nvidia, plans, service_yaml, snapshot, verdicts, wanted
from unit_support.adopting import LLAMA, adopt

GIB = 1 << 30
LLAMACPP = {"engine": "llamacpp", "model": "{hub: org/model, file: model.gguf}"}
FROM_GIT = {**LLAMACPP, "image": "{git: 'https://example.org/llama.cpp', ref: main}"}
IN_ORDER = {"NODEVICE_SELECT": "1"}


def arc(index=0, **overrides):
    own = {"backend": "vulkan", "pci": f"0000:{index + 10:02x}:00.0", "uuid": "", "target": "intel-56a0"}
    return amd(index, **{**own, "vram": 16 * GIB, **overrides})


def uhd(index=0):
    return arc(index, pci="0000:00:02.0", target="intel-a780", vram=0, integrated=True)


RYZEN = amd(0, pci="0000:0e:00.0", target="gfx1036", integrated=True)
STRIX_HALO = amd(0, target="gfx1151", integrated=True)


def chosen(host, keys):
    own = {key: value for key, value in keys.items() if key not in ("had", "error")}
    service = Service(**{"engine": "llamacpp", **own})
    found = choose(service, snapshot(gpus=host, gpu_error=keys.get("error")), keys.get("had", ()))
    assert {gpu["backend"] for gpu in found.gpus} <= {found.backend}
    return found.backend, [gpu["index"] for gpu in found.gpus], found.env()


@pytest.mark.parametrize(
    ("host", "keys", "backend", "indexes"),
    [
        ([uhd(0), arc(1)], {}, "vulkan", [1]),
        ([uhd(0), arc(1)], {"engine": "custom"}, "vulkan", [1]),
        *(([arc()], {"engine": engine}, "cpu", []) for engine in ("vllm", "sglang", "lucebox")),
        ([amd(0), arc(1)], {}, "rocm", [0]),
        ([nvidia(0), arc(1)], {}, "cuda", [0]),
        ([nvidia(0), uhd(1)], {"gpus": "0"}, "cuda", [0]),
        ([nvidia(0), arc(1)], {"gpus": "1"}, "vulkan", [1]),
        ([nvidia(0), arc(1)], {"backend": "vulkan"}, "vulkan", [1]),
        ([amd(0)], {"backend": "vulkan", "gpus": amd(0)["uuid"]}, "vulkan", [0]),
        ([RYZEN, arc(1)], {}, "vulkan", [1]),
        ([STRIX_HALO, arc(1)], {}, "rocm", [0]),
        ([arc()], {"backend": "vulkan", "error": "Version mismatch."}, "vulkan", [0]),
        ([arc()], {"backend": "vulkan", "gpus": "0a:00.0", "error": "Version mismatch."}, "vulkan", [0]),
        ([amd()], {"backend": "vulkan", "had": [amd()]}, "vulkan", [0]),
    ],
)
def test_who_gets_vulkan(host, keys, backend, indexes):
    assert chosen(host, keys) == (backend, indexes, {})


@pytest.mark.parametrize(
    ("gpu", "keys", "backend"),
    [
        (RYZEN, {}, "cpu"),
        ({**RYZEN, "target": "gfx1103"}, {}, "cpu"),
        (uhd(), {}, "cpu"),
        (arc(target="amd-164e", integrated=True), {}, "cpu"),
        (RYZEN, {"gpus": "0"}, "rocm"),
        (RYZEN, {"backend": "rocm"}, "rocm"),
        (RYZEN, {"backend": "vulkan"}, "vulkan"),
        (uhd(), {"gpus": "00:02.0"}, "vulkan"),
        (uhd(), {"backend": "vulkan"}, "vulkan"),
        (STRIX_HALO, {}, "rocm"),
        (arc(target="amd-1586", integrated=True), {}, "vulkan"),
        (nvidia(target="12.1", integrated=True), {}, "cuda"),
        (nvidia(target="8.7", integrated=True, vram=0), {}, "cuda"),
    ],
)
def test_an_integrated_gpu_is_chosen_if_it_is_asked_for_or_is_the_point_of_the_machine(gpu, keys, backend):
    assert chosen([gpu], keys)[0] == backend


@pytest.mark.parametrize(
    ("host", "names", "indexes", "order"),
    [
        ([arc(0), arc(1), arc(2)], "all", [0, 1, 2], None),
        ([arc(0), arc(1), arc(2)], "1,2", [1, 2], None),
        ([arc(0), arc(1), arc(2)], "2,0", [2, 0], "1,0"),
        ([arc(0), arc(1), arc(2)], "1,2,0", [1, 2, 0], "1,2,0"),
        # Vulkan's order is not that of the indexes.
        ([amd(0, pci="0000:41:00.0"), arc(1)], "all", [1, 0], None),
        ([amd(0, pci="0000:41:00.0"), arc(1)], "0,1", [0, 1], "1,0"),
        ([uhd(0), arc(1)], "0,1", [0, 1], "1,0"),
    ],
)
def test_the_engine_sees_the_gpus_in_the_order_of_the_config(host, names, indexes, order):
    env = {**IN_ORDER, "GGML_VK_VISIBLE_DEVICES": order} if order else IN_ORDER
    assert chosen(host, {"backend": "vulkan", "gpus": names}) == ("vulkan", indexes, env)


@pytest.mark.parametrize(
    ("host", "keys", "message"),
    [
        ([nvidia()], {"backend": "vulkan"}, "no vulkan GPU"),
        ([arc()], {"backend": "rocm"}, "no rocm GPU"),
        ([arc()], {"engine": "vllm", "gpus": "0"}, "needs Vulkan, and vllm has no Vulkan build"),
        ([amd(0), arc(1)], {"gpus": "0,1"}, "Set `backend: vulkan` to use them together"),
        ([nvidia(0), arc(1)], {"gpus": "0,1"}, "Keep one kind"),
        ([arc()], {"error": "Version mismatch."}, "does not answer"),
        ([uhd()], {"gpus": "0", "error": "Version mismatch."}, "does not answer"),
        ([arc()], {"backend": "vulkan", "gpus": "0", "error": "Version mismatch."}, "by their PCI addresses"),
        ([uhd()], {"gpus": "0", "had": [nvidia()]}, "running on cuda, and would now get GPU 0 (intel-a780"),
        ([arc(target="amd-7551")], {"had": [amd()]}, "running on rocm"),
        ([RYZEN], {"had": [amd()]}, "gfx1036 at 0000:0e:00.0 is a small integrated GPU"),
        ([uhd()], {"had": [arc()]}, "has been running on one"),
        ([uhd()], {"backend": "vulkan", "had": [arc()]}, "has been running on one"),
        ([RYZEN], {"backend": "rocm", "had": [amd()]}, "has been running on one"),
    ],
)
def test_nothing_moves_to_another_kind_of_gpu_in_silence(host, keys, message):
    with pytest.raises(HostlerError, match=re.escape(message)):
        chosen(host, keys)


@pytest.mark.parametrize("engine", ["vllm", "sglang", "lucebox"])
def test_an_engine_with_no_vulkan_build_is_a_config_error(tmp_path, engine):
    said = complaints(tmp_path, service_yaml(engine=engine, backend="vulkan"))
    assert f"services.chat.backend: is vulkan, and {engine} has no Vulkan build." in str(said)


@pytest.mark.parametrize("rootful", [False, True])
def test_the_unit_has_the_chosen_render_nodes_and_nothing_of_rocm(tmp_path, rootful):
    host = snapshot(rootful, gpus=[RYZEN, amd(1), arc(2)], selinux=True)
    made = wanted(tmp_path, service_yaml(**LLAMACPP, backend="vulkan"), host)
    unit, nodes = made.release["unit"], ["/dev/dri/renderD129", "/dev/dri/renderD130"]
    assert re.findall("(?m)^AddDevice=(.*)", unit) == made.hardware.device_files == nodes
    assert re.search(f"(?m)^ExecStartPre=timeout .* {' '.join(nodes)}$", unit)
    assert "\nLabel=io.hostler.gpus=gfx1201@0000:04:00.0,intel-56a0@0000:0c:00.0\n" in unit
    assert ("keep-groups" in unit, "SecurityLabelDisable=true" in unit) == (not rootful, True)
    assert "kfd" not in unit and "nvidia" not in unit
    assert made.command.env == IN_ORDER
    assert command.compose(made.inputs, None, None).env == {}, "what `hostler show` prints"


def test_one_image_of_llamacpp_serves_every_card(tmp_path):
    text = service_yaml(**FROM_GIT, backend="vulkan")
    first, *others = (wanted(tmp_path, text, snapshot(gpus=[gpu])).image for gpu in (arc(), amd(), uhd()))
    build = first["build"]
    assert (build["files"], build["target"], build["default_args"]) == ([".devops/vulkan.Dockerfile"], "server", {})
    assert others == [first, first]


def test_a_desktop_ryzen_with_no_card_gets_the_cpus_build_and_is_told_why(tmp_path):
    launch = case(tmp_path, service_yaml(**FROM_GIT), snapshot(gpus=[RYZEN]))
    assert launch.build["files"] == [".devops/cpu.Dockerfile"]
    assert verdicts(launch, "info")["gpu-choice"].endswith(
        "gfx1036 at 0000:0e:00.0 is a small integrated GPU, which is not chosen by default. "
        'To use it, set `backend: vulkan` and `gpus: "0000:0e:00.0"`.'
    )


@pytest.mark.parametrize("engine", [LLAMACPP, {"engine": "vllm"}])
def test_following_the_advice_chooses_the_gpu(tmp_path, engine):
    said = verdicts(case(tmp_path, service_yaml(**engine), snapshot(gpus=[RYZEN])), "info")["gpu-choice"]
    keys = dict(re.findall(r"`(\w+): ([^`]+)`", said))
    assert wanted(tmp_path, service_yaml(**engine, **keys), snapshot(gpus=[RYZEN])).release["gpus"]


@pytest.mark.parametrize(
    ("host", "keys", "ending"),
    [
        ([arc()], {"engine": "vllm"}, "needs Vulkan, and vllm has no Vulkan build."),
        ([RYZEN], {"gpus": "none"}, "of RAM."),
        ([uhd()], {**LLAMACPP, "backend": "vulkan"}, "(shares RAM), with 246.0 GiB of RAM."),
        ([arc(vram=0)], LLAMACPP, "(size unknown), with 246.0 GiB of RAM."),
    ],
)
def test_preflight_tells_the_choice(tmp_path, host, keys, ending):
    assert verdicts(case(tmp_path, service_yaml(**keys), snapshot(gpus=host)), "info")["gpu-choice"].endswith(ending)


def image_with(**env):
    return {"id": "1e", "architecture": "amd64", "env": env, "command": []}


@pytest.mark.parametrize(
    ("keys", "image", "found"),
    [
        ({}, {}, set()),
        ({}, {"ROCM_PATH": "/opt/rocm"}, {"image-hardware"}),
        ({}, {"CUDA_VERSION": "12.8"}, {"image-hardware"}),
        ({"env": "{GGML_VK_VISIBLE_DEVICES: 0}"}, {}, set()),
        ({"env": "{GGML_VK_VISIBLE_DEVICES: 1}"}, {}, {"gpu-order"}),
        ({"gpus": "none"}, {}, set()),
        ({"gpus": "none", "unit": "{Container: {AddDevice: /dev/dri}}"}, {}, {"gpu-unseen"}),
    ],
)
def test_preflight_objects(tmp_path, keys, image, found):
    launch = case(tmp_path, service_yaml(**LLAMACPP, **keys), snapshot(gpus=[arc()]), image=image_with(**image))
    assert verdicts(launch).keys() == found


def memory(root, host, *levels, ram=246, **keys):
    """For 15 GiB of weights and 1 GiB of cache."""
    found = snapshot(gpus=host)
    found["machine"]["ram"] = ram * GIB
    text = service_yaml(**LLAMACPP, backend="vulkan", args="{n-gpu-layers: 99, ctx-size: 8192}", **keys)
    said = verdicts(case(root, text, found, model=model_facts(format="gguf")), *levels)
    return {check: text for check, text in said.items() if check.startswith("memory")}


def test_memory_is_counted_against_the_card_and_not_against_ram(tmp_path):
    assert memory(tmp_path, [arc(vram=24 * GIB)], ram=8) == {}
    assert "of 12.0 GiB" in memory(tmp_path, [arc(vram=12 * GIB)], "refuse")["memory-gpu"]
    assert memory(tmp_path, [arc(0, vram=12 * GIB), arc(1, vram=12 * GIB)]) == {}


def test_an_integrated_gpus_memory_is_ram(tmp_path):
    assert "on the integrated GPU" in memory(tmp_path, [uhd()], "warn", ram=8)["memory-ram"]


def test_a_card_of_unknown_size_is_said_to_be_so_and_still_takes_its_half(tmp_path):
    host = [arc(0, vram=12 * GIB), arc(1, vram=0)]
    assert memory(tmp_path, host) == {}
    assert "no size for the GPU at 0000:0b:00.0" in memory(tmp_path, host, "unknown")["memory-gpu"]


def test_an_integrated_gpu_beside_a_card_takes_nothing_off_it(tmp_path):
    assert (
        "15.0 GiB weights" in memory(tmp_path, [uhd(0), arc(1, vram=12 * GIB)], "refuse", gpus="[0, 1]")["memory-gpu"]
    )


def test_a_shortfall_that_may_spill_is_not_refused(tmp_path):
    said = memory(tmp_path, [arc(vram=12 * GIB)], "warn", env="{GGML_VK_ALLOW_SYSMEM_FALLBACK: 1}")
    assert said.keys() == {"memory-gpu"}


def deployed_before(root, dialect, gpus, **keys):
    """A host as an earlier Hostler left it, which saw no Intel GPU and took every integrated one for a strong one."""
    with (
        mock.patch("hostler.plan.upgrades.DIALECT", dialect),
        mock.patch("hostler.release.gpu_choice._is_small", return_value=False),
    ):
        host = plans.deployed(root, plans.local_yaml(**keys), gpus=[gpu for gpu in gpus if gpu["backend"] != "vulkan"])
    return {**host, "gpus": gpus}


@pytest.mark.parametrize("dialect", [1, 2])
@pytest.mark.parametrize(
    ("gpus", "before", "after"),
    [
        ([RYZEN], "rocm", "rocm"),
        ([RYZEN, arc(1)], "rocm", "rocm"),
        ([arc()], "cpu", "vulkan"),
        ([uhd()], "cpu", "cpu"),
        ([nvidia(0), uhd(1)], "cuda", "cuda"),
    ],
)
def test_an_upgrade_restarts_nothing_and_the_next_change_finds_the_card(tmp_path, dialect, gpus, before, after):
    host = deployed_before(tmp_path, dialect, gpus, chat="env: {A: 1}")
    same = plans.plan(tmp_path, plans.local_yaml(chat="env: {A: 1}"), host)
    assert (plans.work(same), same.services["chat"].wanted.hardware.backend) == ({"nothing"}, before)
    assert plans.work(plans.plan(tmp_path, plans.local_yaml(chat="env: {A: 1}, stop_timeout: 7"), host)) == {"write"}
    changed = plans.plan(tmp_path, plans.local_yaml(chat="env: {A: 2}"), host)
    assert (plans.work(changed), changed.services["chat"].wanted.hardware.backend) == ({"restart"}, after)


def test_giving_up_the_cpu_is_a_change_and_no_upgrade(tmp_path):
    host = plans.deployed(tmp_path, plans.local_yaml(chat="gpus: none"), gpus=[arc()])
    assert plans.work(plans.plan(tmp_path, plans.local_yaml(chat="gpus: all"), host)) == {"restart"}


@pytest.mark.parametrize("key", ["backend: vulkan", "gpus: 0"])
def test_asking_for_the_card_after_an_upgrade_is_a_change(tmp_path, key):
    host = deployed_before(tmp_path, 2, [arc()], chat="port: 8000")
    assert plans.work(plans.plan(tmp_path, plans.local_yaml(chat=key), host)) == {"restart"}


@pytest.mark.parametrize(
    ("now", "work"),
    [
        ([arc()], "nothing"),
        ([arc(vram=16 * GIB - 4096)], "nothing"),
        ([uhd(1), arc()], "nothing"),
        ([arc(target="intel-e20b")], "restart"),
        ([arc(pci="0000:0b:00.0")], "restart"),
        ([arc(device="/dev/dri/renderD129")], "restart"),
        ([arc(0), arc(1)], "restart"),
        ([], "blocked"),
    ],
)
def test_another_card_is_drift(tmp_path, now, work):
    text = plans.local_yaml(chat="port: 8000")
    host = {**plans.deployed(tmp_path, text, gpus=[arc()]), "gpus": now}
    assert plans.work(plans.plan(tmp_path, text, host)) == {work}


SERVES = f"{LLAMA}Exec=-m /models/a.gguf\n"
VLLM_ON_INTEL = "[Container]\nImage=docker.io/intel/vllm\nExec=vllm serve org/model\nPublishPort=8000:8000\n"


@pytest.mark.parametrize(
    ("unit", "backend", "gpus", "kept"),
    [
        (f"{SERVES}AddDevice=/dev/dri", "vulkan", "all", None),
        (f"{SERVES}AddDevice=-/dev/dri", "vulkan", "all", None),
        (f"{SERVES}AddDevice=/dev/dri/renderD129 /dev/dri/card1", "vulkan", "all", None),
        (f"{SERVES}AddDevice=/dev/dri/by-path/pci-0000:0a:00.0-render", "vulkan", ["0000:0a:00.0"], None),
        ("[Container]\nImage=localhost/mine\nPodmanArgs=--device /dev/dri:/dev/dri", "vulkan", "all", None),
        (f"{SERVES}AddDevice=/dev/dri /dev/kfd", "rocm", "all", None),
        (f"{SERVES}AddDevice=/dev/dri nvidia.com/gpu=all", "cuda", "all", "/dev/dri"),
        (f"{VLLM_ON_INTEL}AddDevice=/dev/dri", None, "none", "/dev/dri"),
    ],
)
def test_adopting_a_unit_with_render_nodes(tmp_path, unit, backend, gpus, kept):
    found = adopt(tmp_path, unit)
    assert found.picked("backend", "gpus") == (backend, gpus)
    assert found.service.get("unit", {}).get("Container", {}).get("AddDevice") == kept


def test_an_adopted_order_is_kept_with_a_doubt(tmp_path):
    found = adopt(tmp_path, f"{SERVES}AddDevice=/dev/dri\nEnvironment=GGML_VK_VISIBLE_DEVICES=1")
    assert found.service["env"] == {"GGML_VK_VISIBLE_DEVICES": "1"}
    assert "Its numbers may shift" in found.doubts
