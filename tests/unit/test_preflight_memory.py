"""The default model has 15 GiB of weights, and 128 KiB of KV cache per token."""

import random
import re
from dataclasses import replace

import pytest

from hostler.engines.api.footprint import cache_bytes
from hostler.plan import examination, service
from hostler.preflight import loads, memory
from hostler.shared.sizes import GIB, MIB
from unit_support import amd, case, model_facts, nvidia, projects, service_yaml, snapshot, wanted
from unit_support.snapshots import service_status

SHAPE = model_facts()["shape"]
LLAMACPP = {"engine": "llamacpp", "model": "{hub: org/model, file: model.gguf}"}


def host(*sizes, ram=246):
    found = snapshot(gpus=[nvidia(index, vram=size * GIB) for index, size in enumerate(sizes)])
    found["machine"]["ram"] = ram * GIB
    return found


def measured(size, state="running"):
    proof = {"vram": {nvidia()["pci"]: size * GIB}}
    return service_status(record={"state": state, "proof": proof})


@pytest.fixture
def launch(tmp_path):
    def launch(host, args="{}", facts=None, **keys):
        return case(tmp_path, service_yaml(args=args, **keys), host, model=model_facts(**facts or {}))

    return launch


def said(case, level):
    return " ".join(f"[{each.id}] {each}" for each in memory.rules(case) if each.level == level)


def is_clean(case):
    return {each.level for each in memory.rules(case)} == {"info"}


@pytest.mark.parametrize(
    ("shape", "options", "per_token"),
    [
        ({}, {}, 128 * 1024),
        ({"kv_heads": 32}, {}, 512 * 1024),
        ({}, {"tensor_ranks": 4}, 32 * 1024),
        ({}, {"tensor_ranks": 16}, 16 * 1024),
        ({"latent_size": 576}, {"tensor_ranks": 8}, 32 * 576 * 2),
        ({"full_attention_layers": 8}, {}, 32 * 1024),
        ({"full_attention_layers": 16, "sliding_window": 768}, {"batch": 256}, (64 + 8) * 1024),
        ({"full_attention_layers": 0, "sliding_window": 4096}, {}, 64 * 1024),
    ],
)
def test_the_cache_follows_the_kind_of_attention(shape, options, per_token):
    assert cache_bytes({**SHAPE, **shape}, 8192, 2, **options) == 8192 * per_token


def test_a_fit_is_shown_as_a_sum(launch):
    fitting = launch(host(24))
    assert is_clean(fitting)
    assert "15.0 GiB weights + 1.0 GiB KV cache + 1.5 GiB headroom = 17.5 GiB of 22.1 GiB" in said(fitting, "info")


def test_a_model_that_has_not_been_read_is_unknown(tmp_path):
    assert "not known" in said(case(tmp_path, service_yaml(), host(24)), "unknown")


def test_a_gpu_of_no_stated_size_is_unknown(launch):
    assert [each.level for each in memory.rules(launch(host(0)))] == ["unknown"]


def test_a_cache_of_no_known_size_is_said_to_be_left_out(launch):
    assert "KV cache is not known" in said(launch(host(24), facts={"shape": {}}), "unknown")


def test_weights_that_may_stay_off_the_gpu_are_no_ground_for_a_refusal(launch):
    tight = launch(host(14), "{-ngl: 99}", {"optional_bytes": 5 * GIB}, **LLAMACPP)
    assert said(tight, "warn") and not said(tight, "refuse")
    assert said(launch(host(14), "{-ngl: 99}", **LLAMACPP), "refuse")


def test_a_claim_on_an_integrated_gpu_is_only_a_warning(launch):
    small = launch({**host(), "gpus": [amd(target="gfx1151", vram=12 * GIB, integrated=True)]})
    assert said(small, "warn") and not said(small, "refuse")


def test_an_estimate_that_a_neighbour_waives_refuses_nothing(launch):
    first = launch(host(80))
    first.neighbours.append(launch(host(80), name="other", ignore="[memory-gpu]"))
    assert said(first, "warn") and not said(first, "refuse")


def test_a_claim_on_what_is_free_is_sure_only_of_its_needs(launch):
    one = launch(host(80))
    [claim] = loads.of_own(one, replace(one.engine.footprint(one), fraction_is_of_free=True))[nvidia()["pci"]]
    assert (claim.likely, claim.sure) == (int(80 * GIB * 0.92), 15.25 * GIB)


def test_a_long_context_is_refused_with_values_that_fit(launch):
    text = said(launch(host(24), "{max-model-len: 128K}"), "refuse")
    assert "16.0 GiB KV cache" in text
    assert "It fits with --gpu-memory-utilization 0.95 and --max-model-len 51456." in text
    assert is_clean(launch(host(24), "{max-model-len: 51456, gpu-memory-utilization: 0.95}"))


def test_what_rests_on_the_headroom_is_only_a_warning(launch):
    tight = launch(host(24), "{max-model-len: 50k}")
    assert said(tight, "warn")
    assert not said(tight, "refuse")


@pytest.mark.parametrize(
    ("sizes", "args"),
    [
        ((12, 12), "{}"),
        ((12, 12), "{pipeline-parallel-size: 2}"),
        ((12,), "{pipeline-parallel-size: 2, nnodes: 2}"),
        ((12,), "{cpu-offload-gb: 8}"),
    ],
)
def test_weights_too_large_for_one_gpu_fit_when_spread(launch, sizes, args):
    assert "smaller or more quantised" in said(launch(host(12)), "refuse")
    assert is_clean(launch(host(*sizes), args))


@pytest.mark.parametrize("args", ["{max-model-len: 64K, kv-cache-dtype: fp8}", "{max-model-len: auto}"])
def test_a_cache_that_is_narrower_or_sizes_itself_fits(launch, args):
    assert is_clean(launch(host(24), args, {"context_length": 131072}))


def test_the_dtype_converts_only_plain_weights(launch):
    assert "30.0 GiB weights" in said(launch(host(24), "{dtype: float32}"), "refuse")
    assert "15.0 GiB weights" in said(launch(host(24), "{dtype: float32}", {"quantisation": "awq"}), "info")


def test_weights_that_are_quantised_while_loading_are_not_refused(launch):
    assert "shrink" in said(launch(host(12), "{quantization: fp8}"), "warn")


def test_claims_must_not_add_up_past_one(launch):
    def pair(share):
        first, second = (launch(host(80), f"{{gpu-memory-utilization: {share}}}", name=name) for name in "ab")
        first.neighbours.append(second)
        return first

    text = said(pair(0.6), "refuse")
    assert "48.0 GiB for b = 96.0 GiB of 80.0 GiB. It fits with --gpu-memory-utilization 0.4." in text
    assert is_clean(pair(0.45))


def test_a_service_on_another_gpu_takes_nothing(launch):
    first = launch(host(24, 24), gpus="[0]")
    first.neighbours.append(launch(host(24, 24), gpus="[1]", name="other"))
    assert is_clean(first)


def test_a_service_outside_the_selection_counts_as_measured_while_it_runs(launch):
    beside = launch(host(80))
    beside.snapshot["services"]["other"] = measured(40)
    assert "40.0 GiB measured for other" in said(beside, "refuse")
    beside.snapshot["services"]["other"] = measured(40, "stopped")
    assert is_clean(beside)


def test_the_release_that_is_replaced_gives_up_its_memory(launch):
    replacing = launch(host(80))
    replacing.snapshot["services"]["chat"] = measured(70)
    assert is_clean(replacing)


@pytest.mark.parametrize(("state", "is_refused"), [("stopped", False), (None, True)])
def test_a_service_that_this_apply_stops_gives_up_its_memory(tmp_path, monkeypatch, state, is_refused):
    monkeypatch.setattr(examination.fact_keys, "model", lambda mount, snapshot: model_facts())
    machine, plans = host(80), []
    for text in [service_yaml(), *([service_yaml("old", state=state)] if state else [])]:
        release = wanted(tmp_path, text, machine)
        plans.append(service.ServicePlan(release.inputs, service_status(), release, is_examined=True))
    machine["services"]["old"] = measured(70)
    examination.examine(projects.load(tmp_path, service_yaml()).hosts["alpha"], plans, machine)
    assert any(each.id == "memory-gpu" and each.level == "refuse" for each in plans[0].verdicts) == is_refused


def test_offloaded_cache_counts_against_ram(launch):
    text = said(launch(host(80, ram=64), "{kv-offloading-size: 100}"), "refuse")
    assert "[memory-ram]" in text
    assert "at most 64.0 GiB of offloaded KV cache" in text
    assert is_clean(launch(host(80, ram=64), "{kv-offloading-size: 32}"))


def test_lmcache_takes_its_size_on_every_rank(launch):
    args = "{kv-transfer-config: {kv_connector: LMCacheConnectorV1, kv_role: kv_both}}"
    offloading = launch(host(80, 80, ram=64), args, env="{LMCACHE_MAX_LOCAL_CPU_SIZE: 40}")
    assert "80.0 GiB offloaded KV cache" in said(offloading, "refuse")


def test_a_fixed_cache_on_the_cpu_must_hold_one_request(launch):
    env = "{VLLM_CPU_KVCACHE_SPACE: 1}"
    assert "--max-model-len 8192." in said(launch(host(), "{max-model-len: 16K}", env=env), "refuse")
    assert is_clean(launch(host(), env=env))


@pytest.mark.parametrize(("vram", "ram", "shares_ram"), [(120, 124, True), (96, 31, False)])
def test_an_integrated_gpu_shares_ram_unless_it_is_carved_out(launch, vram, ram, shares_ram):
    machine = {**host(ram=ram), "gpus": [amd(target="gfx1151", vram=vram * GIB, integrated=True)]}
    text = said(launch(machine, "{kv-offloading-size: 20}"), "warn")
    assert ("on the integrated GPU" in text) == shares_ram


def test_llamacpp_is_refused_only_when_told_to_keep_the_layers_on_the_gpu(launch):
    assert "moves what does not fit" in said(launch(host(12), **LLAMACPP), "warn")
    assert said(launch(host(12), "{n-gpu-layers: 99}", **LLAMACPP), "refuse")
    assert is_clean(launch(host(12), "{n-gpu-layers: 16}", **LLAMACPP))
    assert is_clean(launch(host(12), env="{LLAMA_ARG_N_GPU_LAYERS: 16}", **LLAMACPP))
    assert is_clean(launch(host(12), "{-ngl: all, cpu-moe: true}", {"expert_bytes": 12 * GIB}, **LLAMACPP))


def test_llamacpp_splits_by_size_unless_told_otherwise(launch):
    assert is_clean(launch(host(8, 16), "{-ngl: 99}", **LLAMACPP))
    assert said(launch(host(8, 16), "{-ngl: 99, tensor-split: '3,1'}", **LLAMACPP), "refuse")
    uneven = launch(
        host(8, 16), "{-ngl: 99, tensor-split: '3,1', n-cpu-moe: 4}", {"expert_bytes": 12 * GIB}, **LLAMACPP
    )
    assert "relieves the first GPUs only" in said(uneven, "warn") and not said(uneven, "refuse")
    assert said(launch(host(8, 16), "{-ngl: 99, split-mode: none}", **LLAMACPP), "refuse")


def test_mapped_weights_do_not_count_against_ram(launch):
    mapped = launch(host(ram=8), **LLAMACPP)
    assert is_clean(mapped)
    assert "15.0 GiB of weights are read from the file" in said(mapped, "info")
    assert "[memory-ram]" in said(launch(host(ram=8), "{mmap: false}", **LLAMACPP), "refuse")


def test_llamacpp_cache_types(launch):
    quantised = launch(host(), "{ctx-size: 8192, cache-type-k: q8_0, -ctv: q4_0}", **LLAMACPP)
    assert quantised.engine.footprint(quantised).shares[0].cache == (272 + 144) * MIB


@pytest.mark.parametrize("junk", ["nan", "inf", "-1", "0", "1e400", "999999999999999T", "lots", "[1, 2]", "true"])
def test_junk_in_a_flag_is_left_to_the_flag_check(launch, junk):
    for keys, flags in (
        ({}, "max-model-len tensor-parallel-size gpu-memory-utilization dtype cpu-offload-gb nnodes"),
        (LLAMACPP, "ctx-size n-gpu-layers tensor-split ubatch-size cache-type-k n-cpu-moe"),
    ):
        args = "{" + ", ".join(f"{flag}: {junk}" for flag in flags.split()) + "}"
        assert list(memory.rules(launch(host(80, 80), args, **keys)))


def test_every_suggested_context_fits_and_is_the_longest(launch):
    chance = random.Random(4)
    for _ in range(8):
        shape = {**SHAPE, "sliding_window": chance.choice([0, 1024]), "full_attention_layers": chance.randint(8, 32)}
        machine = host(chance.randint(18, 40))
        text = said(launch(machine, "{-ngl: 99, -c: 4000000}", {"shape": shape}, **LLAMACPP), "refuse")
        context = int(re.search(r"--ctx-size (\d+)", text)[1])
        assert is_clean(launch(machine, f"{{-ngl: 99, -c: {context}}}", {"shape": shape}, **LLAMACPP))
        assert not is_clean(launch(machine, f"{{-ngl: 99, -c: {context + 256}}}", {"shape": shape}, **LLAMACPP))
