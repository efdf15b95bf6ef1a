"""Each way in which frank lost its server, as one change to its shipped config."""

import re

import pytest

from hostler.engines.lucebox.rules import SEARCHES
from hostler.shared.sizes import GIB
from unit_support import REPOSITORY, amd, case, model_facts, nvidia, projects, service_yaml, snapshot, verdicts

SHIPPED = (REPOSITORY / "group_data/frank.yaml").read_text()
MODEL = model_facts(
    format="gguf",
    architecture="deepseek41",
    quantisation="ROCMFP23",
    dtype=None,
    context_length=1 << 20,
    weight_bytes=377 * GIB,
    expert_bytes=187 * GIB,
    shape={"layers": 40, "hidden_size": 5120, "experts": 384},
)
BRANCH = {
    "architectures": ["deepseek4", "deepseek41", "qwen35"],
    "variables": ["LUCE_EXPERT_BUDGET_MB", "LUCE_EXPERT_STREAM_DEVICE", "LUCE_LAGUNA_"],
    "monolithic": ["monolithic HIP load required"],
    "single": ["prefill requires a single HIP target"],
}
LATER = {**BRANCH, "variables": ["LUCE_EXPERT_BUDGET_MB"]}
NO_BUDGET = ("LUCE_EXPERT_BUDGET_MB: 18000", "")
NO_STREAM_DEVICE = ("LUCE_EXPERT_STREAM_DEVICE: 1", "")


@pytest.fixture
def frank(tmp_path):
    def frank(*edits, found=BRANCH, model=MODEL, gpus=2, gpu=amd):
        text = SHIPPED
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        source = {"file": "Dockerfile.rocm", "arguments": {"LUCE_HIP_ARCHES": "gfx1151"}, "stages": [], "found": found}
        host = snapshot(gpus=[gpu(index) for index in range(gpus)])
        flags = ["--host", "--port", "--model-name", "--cache-type-k", "--expert-device"]
        flags += [f"--{name}" for name in re.findall(r"^      ([a-z][\w-]+):", SHIPPED, re.MULTILINE)]
        release = {"hub_files": ["DeepSeek-V4.1-Flash-ROCMFP23.gguf"], "flags": flags, "binary": "/luce_server"}
        return case(tmp_path, text, host, model=model, source=source, release=release)

    return frank


def test_the_shipped_config_is_clean(frank):
    assert verdicts(frank()) == {}
    sums = verdicts(frank(), "info")
    # Its operator saw about 5 GiB free, of which the headroom is a part.
    assert "25.6 GiB weights + 640.0 MiB KV cache + 1.5 GiB headroom = 27.7 GiB of 31.9 GiB" in sums["memory-gpu"]
    assert "read from the file" in sums["memory-ram"]


def test_the_open_port_is_real_and_only_waived(frank):
    assert list(verdicts(frank(("ignore: [open-port]", "")))) == ["open-port"]


def test_a_commit_that_knows_only_deepseek4_is_refused(frank):
    refusals = verdicts(frank(found={**BRANCH, "architectures": ["deepseek4", "qwen35"]}), "refuse")
    assert "does not know the architecture deepseek41" in refusals["model-architecture"]


@pytest.mark.parametrize("mode", ["dense", "sparse"])
def test_a_batched_prefill_is_refused_when_the_experts_do_not_fit(frank, mode):
    edit = ("ds4-prefill: exact", f"ds4-prefill: {mode}")
    assert "187.0 GiB of experts on one GPU, which has 31.9 GiB" in verdicts(frank(edit), "refuse")["lucebox-prefill"]
    assert verdicts(frank(edit, model={**MODEL, "weight_bytes": 20 * GIB, "expert_bytes": 15 * GIB})) == {}
    assert verdicts(frank(edit, ("chunk: 1024", "expert-device: hip:1"))) == {}
    assert "lucebox-prefill" in verdicts(frank(edit, found={**BRANCH, "monolithic": []}), "warn")


@pytest.mark.parametrize("edit", [NO_BUDGET, ("18000", "22886")])
def test_a_budget_that_leaves_no_headroom_gets_one_that_does(frank, edit):
    text = verdicts(frank(edit), "warn")["lucebox-expert-budget"]
    assert "Beside 8.6 GiB" in text  # 30.97 GiB were in use, 22.35 of them by experts.
    assert verdicts(frank(("18000", re.search(r"to (\d+) or less", text)[1]))) == {}


def test_later_commits_are_not_blamed_for_the_budget(frank):
    assert "lucebox-expert-budget" in verdicts(frank(NO_BUDGET, found=LATER), "unknown")


def test_an_idle_second_gpu_is_a_warning(frank):
    assert "LUCE_EXPERT_STREAM_DEVICE to 1" in verdicts(frank(NO_STREAM_DEVICE), "warn")["lucebox-idle-gpu"]
    assert verdicts(frank(NO_STREAM_DEVICE, gpus=1)) == {}


def test_an_upgrade_that_drops_the_stream_device_is_noticed(frank):
    warnings = verdicts(frank(found=LATER), "warn")
    assert "never reads LUCE_EXPERT_STREAM_DEVICE" in warnings["lucebox-variable"]
    assert "expert-device: hip:1" in warnings["lucebox-idle-gpu"]


def test_a_cache_type_is_a_warning_only_for_deepseek(frank):
    edit = ("chunk: 1024", "cache-type-k: q8_0")
    assert list(verdicts(frank(edit), "warn")) == ["lucebox-cache-type"]
    assert "lucebox-cache-type" not in verdicts(frank(edit, model={**MODEL, "architecture": "qwen35"}))


def test_a_variable_under_the_other_prefix_is_named(frank):
    warnings = verdicts(frank(("LUCE_EXPERT_BUDGET_MB", "DFLASH_EXPERT_BUDGET_MB")))
    assert "It reads LUCE_EXPERT_BUDGET_MB." in warnings["lucebox-variable"]


def test_a_variable_whose_name_the_source_puts_together_passes(frank):
    assert verdicts(frank(("    env:\n", "    env:\n      LUCE_LAGUNA_HOTNESS: a.csv\n"))) == {}


def test_a_source_with_none_of_the_files_is_unknown(frank):
    empty = frank(found={name: [] for name in SEARCHES})
    assert verdicts(empty) == {}
    assert {"model-architecture", "lucebox-variable"} <= verdicts(empty, "unknown").keys()


def test_a_device_beyond_the_gpus(frank):
    assert "lucebox-device" in verdicts(frank(("hip:0", "hip:2")), "refuse")
    assert "lucebox-device" in verdicts(frank(gpus=1), "warn")
    assert "lucebox-device" in verdicts(frank(("chunk: 1024", "expert-device: hip:2")), "warn")
    assert "lucebox-device" in verdicts(frank(("target-device: hip:0", "target-devices: hip:0,hip:2")), "refuse")
    assert "lucebox-device" not in verdicts(frank(("target-device: hip:0", "target-devices: hip:0,cuda:2")))


@pytest.mark.parametrize("device", ["cuda:1", "1", "rocm:1"])
def test_a_device_that_this_build_cannot_name(frank, device):
    assert "Write hip:1." in verdicts(frank(("hip:0", device)), "refuse")["lucebox-device"]
    assert verdicts(frank(("hip:0", "auto:0"))) == {}


def test_a_prefill_mode_that_cannot_apply(frank):
    assert (
        "only for DeepSeek" in verdicts(frank(model={**MODEL, "architecture": "qwen35"}), "refuse")["lucebox-prefill"]
    )
    assert "known modes" in verdicts(frank(("prefill: exact", "prefill: fast")), "warn")["lucebox-prefill"]
    split = ("prefill: exact", "prefill: dense"), ("target-device: hip:0", "target-devices: hip:0,hip:1")
    assert "single AMD GPU" in verdicts(frank(*split), "refuse")["lucebox-prefill"]
    assert "lucebox-prefill" in verdicts(frank(*split, found={**BRANCH, "single": []}), "warn")


def test_deepseek41_on_cuda(frank):
    on_cuda = frank(("backend: rocm", ""), ("hip:0", "cuda:0"), ("prefill: exact", "prefill: dense"), gpu=nvidia)
    assert "lucebox-backend" in verdicts(on_cuda, "warn")
    assert "single AMD GPU" in verdicts(on_cuda, "refuse")["lucebox-prefill"]


def test_a_dense_model_cannot_be_streamed(frank):
    dense = {**MODEL, "architecture": "qwen35", "weight_bytes": 50 * GIB, "expert_bytes": 0}
    assert "50.0 GiB weights" in verdicts(frank(model=dense), "refuse")["memory-gpu"]


def test_ipv6_is_refused(tmp_path):
    text = service_yaml(engine="lucebox", model="{path: /m.gguf}", listen="'::1'")
    assert "only IPv4" in projects.complaints(tmp_path, text)[0]


@pytest.mark.parametrize(
    ("search", "text", "found"),
    [
        ("architectures", 'if (arch == "one") {} else if (arch != "two") {}', ["one"]),
        ("architectures", '{"one",false, true}, {"two",  true}, {"--flag", "text"} // "three"', ["one", "two"]),
        ("variables", 'getenv("DFLASH27B_A"); p = "LUCE_B_"; "LUCE_"; "see LUCE_C"', ["DFLASH27B_A", "LUCE_B_"]),
    ],
)
def test_the_searches(search, text, found):
    assert re.findall(SEARCHES[search]["pattern"], text) == found
