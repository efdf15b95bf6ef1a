import pytest

from hostler.preflight import machine
from hostler.shared.builds import gpu_targets
from unit_support import amd, case, complaints, nvidia, service_yaml, snapshot, verdicts

GIB = 1 << 30
ACCESS = {
    "uid": 1000,
    "denied": {},
    "through_groups": ["/dev/kfd"],
    "configured_groups": ["ops"],
    "runtime": "crun",
    "selinux_blocks": False,
    "cdi_version": "0.5.0",
    "nvidia_driver": "570.86.15",
}
LABELLED = "{Container: {SecurityLabelDisable: false}}"


@pytest.fixture
def said(tmp_path):
    """What the machine's rules say, as {id: "level: text"}."""

    def examine(gpus=None, keys=None, access=None, env=None, podman="5.4.2", architecture="amd64", **known):
        host = snapshot(gpus=[amd()] if gpus is None else gpus)
        host["podman"]["version"] = podman
        image = {"id": "1e", "architecture": architecture, "env": env or {}, "command": []}
        text = service_yaml(**(keys or {}))
        launch = case(tmp_path, text, host, image=image, access={**ACCESS, **(access or {})}, **known)
        return {each.id: f"{each.level}: {each}" for each in machine.rules(launch) if each.level != "info"}

    return examine


@pytest.mark.parametrize(
    ("facts", "check", "level", "words"),
    [
        ({"access": {"denied": {"/dev/kfd": "render"}}}, "gpu-access", "refuse", "`usermod -aG render ops`, then"),
        ({"access": {"denied": {"/dev/kfd": "ops"}}}, "gpu-access", "refuse", "run `systemctl restart user@1000`"),
        ({"access": {"denied": {"/dev/kfd": "root"}}}, "gpu-access", "refuse", "udev rule"),
        ({"access": {"denied": {"/dev/kfd": None}}}, "gpu-access", "refuse", "Load the GPU's driver"),
        ({"access": {"runtime": "runc"}}, "gpu-runtime", "refuse", "Install crun"),
        ({"access": {"selinux_blocks": True}, "keys": {"unit": LABELLED}}, "gpu-selinux", "refuse", "setsebool"),
        (
            {"gpus": [nvidia()], "podman": "4.9.3", "access": {"cdi_version": "0.7.0"}},
            *("gpu-cdi-version", "refuse", "--feature-flag no-additional-gids-for-device-nodes"),
        ),
        ({"gpus": [nvidia()], "env": {"CUDA_VERSION": "13.0.1"}}, "gpu-driver", "warn", "needs driver 580"),
        ({"gpus": [amd(0, integrated=True), amd(1)], "keys": {"gpus": "[0, 1]"}}, "gpu-mixed", "warn", "Leave it out"),
        ({"architecture": "arm64"}, "image-hardware", "refuse", "for arm64, and the host is amd64"),
        ({"env": {"CUDA_VERSION": "12.8"}}, "image-hardware", "refuse", "a cuda build, and the service runs on rocm"),
        ({"gpus": [], "env": {"ROCM_PATH": "/opt/rocm"}}, "image-hardware", "warn", "runs on cpu"),
        ({"env": {"PYTORCH_ROCM_ARCH": "gfx90a;gfx942"}}, "image-hardware", "refuse", "the GPU is gfx1201"),
        ({"gpus": [nvidia()], "env": {"TORCH_CUDA_ARCH_LIST": "10.0 12.0+PTX"}}, "image-hardware", "refuse", "is 9.0"),
        ({"gpus": [nvidia()], "env": {"TORCH_CUDA_ARCH_LIST": "8.0 8.6"}}, "image-hardware", "warn", "is 9.0"),
        ({"download_bytes": 901 * GIB}, "disk-space", "refuse", "has room for 900.0 GiB"),
        ({"keys": {"listen": "0.0.0.0"}}, "open-port", "warn", "Set `api_key`"),
        ({"keys": {"listen": "10.0.0.1", "engine": "lucebox"}}, "open-port", "warn", "lucebox has no keys"),
    ],
)
def test_a_check_fails(said, facts, check, level, words):
    found = said(**facts)
    assert list(found) == [check]
    assert found[check].startswith(level)
    assert words in found[check]


@pytest.mark.parametrize(
    "facts",
    [
        {},
        {"gpus": []},
        {"access": {"runtime": None, "through_groups": []}},
        {"access": {"runtime": "runc"}, "keys": {"unit": "{Container: {GlobalArgs: --runtime=crun}}"}},
        {"keys": {"listen": "0.0.0.0", "engine": "llamacpp", "model": "{path: /m}", "args": "{api-key-file: /k}"}},
        {"access": {"selinux_blocks": True}},
        {"keys": {"unit": LABELLED}},
        {"gpus": [nvidia()], "podman": "4.9.3"},
        {"gpus": [nvidia()], "podman": "5.1.0", "access": {"cdi_version": "0.7.0"}},
        {"gpus": [nvidia()], "env": {"CUDA_VERSION": "12.9.1", "TORCH_CUDA_ARCH_LIST": "7.5 8.0 9.0 12.0+PTX"}},
        {"gpus": [amd(0, integrated=True), amd(1)]},
        {"env": {"PYTORCH_ROCM_ARCH": "gfx942;gfx1201"}},
        {"env": {"PYTORCH_ROCM_ARCH": "gfx1200"}, "keys": {"env": "{HSA_OVERRIDE_GFX_VERSION: 12.0.0}"}},
        {"download_bytes": 899 * GIB},
        {"keys": {"listen": "0.0.0.0", "engine": "sglang", "api_key": "{env: KEY}"}},
        {"keys": {"listen": "0.0.0.0", "engine": "llamacpp", "model": "{path: /m}", "env": "{LLAMA_API_KEY: k}"}},
    ],
)
def test_every_check_passes(said, facts):
    assert said(**facts) == {}


def test_the_choice_is_shown_and_untried_access_is_unknown(tmp_path):
    found = {each.id: each for each in machine.rules(case(tmp_path, service_yaml(), snapshot(gpus=[amd()])))}
    assert found["gpu-access"].level == "unknown"
    assert "gfx1201 at 0000:03:00.0 (31.9 GiB)" in found["gpu-choice"].evidence
    assert "the CPU (avx2)" in next(machine.rules(case(tmp_path, service_yaml()))).evidence


@pytest.mark.parametrize(
    ("target", "listed", "runs"),
    [
        ("gfx1201", "gfx1200", "no"),
        ("gfx942", "gfx90a,gfx942:xnack-", "yes"),
        ("gfx1151", "gfx11-generic", "yes"),
        ("gfx1201", "gfx11-generic", "no"),
        ("gfx1201", "gfx120X-all", "yes"),
        ("8.9", "8.0", "yes"),
        ("8.0", "8.6 9.0+PTX", "no"),
        ("9.0", "8.0+PTX", "yes"),
        ("9.0", "86", "yes"),
        ("9.0", "86-real", "perhaps"),
        ("12.1", "12.0a", "perhaps"),
        ("12.1", "120f", "yes"),
        ("8.9", "100;120", "no"),
        ("[N/A]", "8.0", "perhaps"),
    ],
)
def test_which_code_runs_on_which_card(target, listed, runs):
    backend = "rocm" if target.startswith("gfx") else "cuda"
    assert gpu_targets.runs(target, gpu_targets.named_in(listed, backend), backend) == runs


@pytest.mark.parametrize(
    ("listed", "backend"), [("native", "cuda"), ("8.0;all", "cuda"), ("gfx942;amdgcnspirv", "rocm")]
)
def test_an_open_ended_list_rules_nothing_out(listed, backend):
    assert gpu_targets.named_in(listed, backend) == []


def test_ignore_waives_only_what_it_names(tmp_path):
    keys = {"listen": "0.0.0.0", "ignore": "[disk-space]"}
    found = verdicts(case(tmp_path, service_yaml(**keys), download_bytes=901 * GIB))
    assert "open-port" in found
    assert "disk-space" not in found


def test_an_unknown_id_in_ignore_is_a_config_error(tmp_path):
    [complaint] = complaints(tmp_path, service_yaml(ignore="[disk-spaec]"))
    assert complaint.startswith("group_data/all.yaml:6:")
    assert "Did you mean disk-space?" in complaint
