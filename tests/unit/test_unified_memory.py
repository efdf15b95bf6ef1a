"""A GPU that works in the host's RAM must leave the host some."""

import pytest

from hostler.preflight import memory
from hostler.shared.sizes import GIB, MIB
from unit_support import amd, case, model_facts, nvidia, service_yaml, snapshot, wanted
from unit_support.model_files import facts_of

FRACTION = "--gpu-memory-utilization"
GB10 = nvidia(target="12.1", vram=0, integrated=True)


def strix(gib):
    return amd(target="gfx1151", vram=gib * GIB, integrated=True)


def host(gpu=GB10, ram=119 * GIB):
    found = snapshot(gpus=[gpu])
    found["machine"]["ram"] = ram
    return found


@pytest.mark.parametrize(
    ("machine", "fraction"),
    [
        (host(), "0.8"),
        (host(ram=119 * GIB - 300 * MIB), "0.8"),
        (host(strix(124), 125 * GIB), "0.8"),
        (host(strix(110), 125 * GIB), "0.9"),
        (host(strix(62), 125 * GIB), None),
        (host(strix(96), 31 * GIB), None),
        (host(nvidia(), 80 * GIB), None),
    ],
)
def test_vllm_leaves_a_fifth_of_ram(tmp_path, machine, fraction):
    assert wanted(tmp_path, service_yaml(), machine).command.args.get(FRACTION) == fraction


@pytest.mark.parametrize(
    ("keys", "options", "fraction"),
    [
        ({"settings": "{GPU_MEMORY_UTILIZATION: 0.5}"}, {}, "0.5"),
        ({"args": "{device-memory-utilization: 0.5}"}, {}, None),
        ({"args": "{kv-cache-memory: 8G}"}, {}, None),
        ({"args": "{config: /c.yaml}"}, {}, None),
        ({}, {"dialect": 4}, None),
    ],
)
def test_the_users_size_and_an_earlier_release_stand(tmp_path, keys, options, fraction):
    assert wanted(tmp_path, service_yaml(**keys), host(), **options).command.args.get(FRACTION) == fraction


def said(root, level, args="{}", machine=None, **facts):
    found = case(root, service_yaml(args=args), machine or host(), model=model_facts(**facts))
    return " ".join(f"[{each.id}] {each}" for each in memory.rules(found) if each.level == level)


def test_all_of_ram_is_a_warning_whose_fix_works(tmp_path):
    warning = said(tmp_path, "warn", "{gpu-memory-utilization: 1}")
    assert warning.startswith("[memory-ram]") and "119.0 GiB of 119.0 GiB" in warning and f"{FRACTION} 0.8." in warning
    assert "119.0 GiB of 119.0 GiB" not in said(tmp_path, "info", "{gpu-memory-utilization: 1}")
    assert said(tmp_path, "warn", "{gpu-memory-utilization: 0.8}") == said(tmp_path, "warn") == ""
    assert said(tmp_path, "warn", "{gpu-memory-utilization: 1}", host(nvidia(), 80 * GIB)) == ""


def test_a_model_beyond_the_default_is_refused_with_a_fraction_that_fits(tmp_path):
    assert f"It fits with {FRACTION} 0.9." in said(tmp_path, "refuse", weight_bytes=102 * GIB)
    assert said(tmp_path, "warn", "{gpu-memory-utilization: 0.9}", weight_bytes=102 * GIB) == ""


def test_a_cache_that_the_header_does_not_give_is_unknown_and_in_no_sum(tmp_path):
    config = {"num_hidden_layers": 43, "num_attention_heads": 64, "head_dim": 512, "num_key_value_heads": 1}
    shape = facts_of({"config.json": {**config, "sliding_window": 128, "compress_ratios": [0, 4, 128]}})["shape"]
    assert "KV cache is not known" in said(tmp_path, "unknown", shape=shape)
    assert "KV cache" not in said(tmp_path, "info", shape=shape)
