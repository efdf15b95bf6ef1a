import re
from dataclasses import replace

import pytest

from hostler import engines
from unit_support import case, complaints, model_facts, nvidia, service_yaml, snapshot, verdicts, wanted

GIB = 2**30
SIZE, ALLOCATOR = "--kv-offloading-size", "PYTORCH_CUDA_ALLOC_CONF"
EXPANDING = f"{{{ALLOCATOR}: 'expandable_segments:True'}}"
HEADS = "vllm-parallel-heads"
OFFLOAD = "{kv_offload: true}"


def launch(root, gpus=1, flags=(SIZE,), features=(), machine=None, model=None, **keys):
    host = snapshot(gpus=[nvidia(index) for index in range(gpus)])
    host["machine"].update(machine or {})
    return case(root, service_yaml(**keys), host, model=model, release={"flags": flags, "features": features})


def test_the_defaults_are_applied_and_explained(tmp_path):
    found = launch(tmp_path)
    assert found.env[ALLOCATOR] == "expandable_segments:True"
    assert (found.env["HF_XET_HIGH_PERFORMANCE"], found.env["TOKENIZERS_PARALLELISM"]) == ("1", "false")
    assert found.env["VLLM_CACHE_ROOT"] == "/hostler/cache/vllm"
    assert found.args == {}
    assert "kv_offload is off: `tuning` does not switch it on." in verdicts(found, "info")["vllm-tuning"]
    assert not [check for check in verdicts(found) if check.startswith("vllm-")]


def test_false_switches_everything_off(tmp_path):
    assert set(launch(tmp_path, tuning="false").env) == {"HF_HUB_OFFLINE", "VLLM_NO_USAGE_STATS"}


@pytest.mark.parametrize(
    "variable", [ALLOCATOR, "TOKENIZERS_PARALLELISM", "HF_XET_HIGH_PERFORMANCE", "VLLM_CACHE_ROOT"]
)
def test_the_users_variable_wins(tmp_path, variable):
    assert launch(tmp_path, env=f"{{{variable}: mine}}").env[variable] == "mine"


@pytest.mark.parametrize(
    "keys",
    [
        {"gpus": 0},
        {"env": "{PYTORCH_ALLOC_CONF: 'max_split_size_mb:64'}"},
        {"tuning": OFFLOAD},
        {"args": "{kv-transfer-config.kv_connector: Nixl}"},
        {"args": "{kv-offloading: 4}"},
        {"args": "{enable-sleep-mode: true}"},
        {"args": "{config: /etc/vllm.yaml}"},
    ],
)
def test_expandable_segments_stand_down(tmp_path, keys):
    assert ALLOCATOR not in launch(tmp_path, **keys).env


def test_offloading_takes_its_share_of_ram_whatever_a_boot_reserves(tmp_path):
    for wobble in (-8192, 0, 8192):
        assert launch(tmp_path, tuning=OFFLOAD, machine={"ram": 246 * GIB + wobble}).args == {SIZE: "123"}
    assert launch(tmp_path, gpus=2, tuning=OFFLOAD, args="{-dp: 2}").args[SIZE] == "61.5"
    assert launch(tmp_path, tuning=OFFLOAD, args="{kv-offloading-size: 7}").args == {SIZE: "7"}


def test_an_older_vllm_offloads_through_lmcache_for_each_rank(tmp_path):
    found = launch(tmp_path, gpus=2, flags=(), features=["lmcache"], tuning=OFFLOAD)
    assert found.args["--kv-transfer-config"]["kv_connector"] == "LMCacheConnectorV1"
    assert found.env["LMCACHE_MAX_LOCAL_CPU_SIZE"] == "61"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"tuning": OFFLOAD, "flags": ()}, "neither --kv-offloading-size nor LMCache"),
        ({"tuning": OFFLOAD, "env": EXPANDING}, f"your {ALLOCATOR}"),
        ({"tuning": "{runai_streamer: true}"}, "was not found in the image"),
    ],
)
def test_a_feature_that_cannot_be_had_is_left_out_with_a_warning(tmp_path, keys, words):
    found = launch(tmp_path, **keys)
    assert found.args == {}
    assert words in verdicts(found, "warn")["vllm-tuning"]


def test_the_streamer_is_used_unless_the_user_chose_a_format(tmp_path):
    keys = {"features": ["runai_model_streamer"], "tuning": "{runai_streamer: true}"}
    assert launch(tmp_path, **keys).args == {"--load-format": "runai_streamer"}
    chosen = launch(tmp_path, flags=["--load-format"], settings="{LOAD_FORMAT: safetensors}", **keys)
    assert chosen.args == {"--load-format": "safetensors"}


def test_the_users_own_conflict_is_refused_unless_vllm_allows_it(tmp_path):
    assert "vllm-allocator" in verdicts(launch(tmp_path, env=EXPANDING, args="{kv-offloading-size: 4}"), "refuse")
    allowed = launch(tmp_path, env=EXPANDING, args="{kv-offloading-size: 4, enable-sleep-mode: true}")
    assert "vllm-allocator" not in verdicts(allowed)


@pytest.mark.parametrize(
    ("gpus", "args", "checks"),
    [
        (2, "{}", []),
        (2, "{-tp: 2, pipeline-parallel-size: 2}", ["vllm-parallel-gpus"]),
        (2, "{-tp: 4, nnodes: 2}", []),
        (2, "{-tp: 4, distributed-executor-backend: ray}", []),
        (2, "{-tp: 2, -pcp: 2}", ["vllm-parallel-gpus"]),
        (2, "{-tp: 999999999}", ["vllm-parallel-gpus", "vllm-parallel-heads"]),
        (3, "{}", ["vllm-parallel-heads"]),
        (3, "{pipeline-parallel-size: 3}", []),
        (0, "{-tp: 2}", []),
    ],
)
def test_parallel_sizes_must_suit_the_gpus_and_the_heads(tmp_path, gpus, args, checks):
    refused = verdicts(launch(tmp_path, gpus, model=model_facts(), args=args), "refuse")
    assert [check for check in refused if check.startswith("vllm-parallel")] == checks


def test_kv_heads_count_in_the_warning_and_in_the_suggestion(tmp_path):
    model = model_facts(shape={"heads": 24, "kv_heads": 8})
    assert "8 KV heads cannot be split 3 ways" in verdicts(launch(tmp_path, 3, model=model), "warn")[HEADS]
    assert "`tensor-parallel-size: 4`" in verdicts(launch(tmp_path, 7, model=model), "refuse")[HEADS]
    assert HEADS not in verdicts(launch(tmp_path, 8, model=model_facts(shape={"heads": 24, "kv_heads": 2})))


def test_the_estimate_reads_flags_as_the_parser_does(tmp_path):
    args = "{max-model: 2048, tensor-parallel: 2, device-memory-utilization: 0.5}"
    found = launch(tmp_path, 2, ["--max-model-len", "--tensor-parallel-size"], model=model_facts(), args=args)
    footprint = found.engine.footprint(found)
    assert (footprint.context, len(footprint.shares), footprint.fraction) == (2048, 2, 0.5)


def test_each_data_parallel_engine_takes_the_offload_size(tmp_path):
    found = launch(tmp_path, 2, model=model_facts(), args="{-dp: 2, kv-offloading-size: 4}")
    assert found.engine.footprint(found).ram == {"offloaded KV cache": 8 * GIB}


def test_with_the_extensible_cache_vllm_takes_what_is_free(tmp_path):
    def claim(flags, args="{}"):
        found = launch(tmp_path, flags=flags, model=model_facts(), args=args)
        footprint = found.engine.footprint(found)
        return footprint.fraction, footprint.fraction_is_of_free

    flags = ["--enable-extensible-kv-cache"]
    assert claim(flags) == (1, True)
    assert claim([]) == claim(flags, "{enable-extensible-kv-cache: false}") == (0.92, False)


@pytest.mark.parametrize(
    ("keys", "size"),
    [
        ({"tuning": OFFLOAD}, 139),
        ({"args": "{kv-offloading-size: 10, -dp: 2}"}, 36),
        ({"tuning": OFFLOAD, "env": "{VLLM_USE_SIMPLE_KV_OFFLOAD: 1}"}, 16),
    ],
)
def test_shared_memory_grows_by_the_offloaded_cache(tmp_path, keys, size):
    unit = wanted(tmp_path, service_yaml(**keys), snapshot(gpus=[nvidia()]), flags=[SIZE]).release["unit"]
    assert f"ShmSize={size}g" in unit


def test_the_users_own_shared_memory_must_hold_it(tmp_path):
    def said(size, feature="offload-in-shm"):
        found = launch(tmp_path, tuning=OFFLOAD, features=[feature], unit=f"{{Container: {{ShmSize: {size}}}}}")
        return verdicts(found, "refuse").get("vllm-shared-memory")

    assert "Hostler sets 139g" in said("64g")
    assert said("139g") is said("64g", "lmcache") is None


def test_nodes_do_not_each_size_their_own_offload(tmp_path):
    found = launch(tmp_path, tuning=OFFLOAD).launch
    node = replace(found, service=found.service.model_copy(update={"nodes": ["a", "b"]}))
    assert "all nodes need the same size" in engines.named("vllm").decisions(node)[0]


@pytest.mark.parametrize("args", ["{spec-tokens: 5}", "{-sc: {method: eagle}}", "{speculative-config.method: eagle}"])
def test_other_spellings_clash_with_a_draft(tmp_path, args):
    [said] = complaints(tmp_path, service_yaml(draft="{hub: org/draft}", args=args))
    assert "Put its keys in `speculative-config`" in said


def test_the_cpu_build_follows_the_processor(tmp_path):
    def arguments(*features):
        return engines.named("vllm").recipe("cpu", features).arguments

    assert {name for name, value in arguments("avx2").items() if value == "1"} == {
        "VLLM_CPU_AVX2",
        "VLLM_CPU_DISABLE_AVX512",
    }
    assert [arguments("avx2", "avx512f")[f"VLLM_CPU_{name}"] for name in ("AVX512", "AMXBF16")] == ["1", "0"]
    assert arguments("asimd") == {}


def test_a_processor_that_cannot_run_the_build_is_refused(tmp_path):
    assert "vllm-cpu" not in verdicts(launch(tmp_path, gpus=0))
    assert "needs AVX2" in verdicts(launch(tmp_path, gpus=0, machine={"cpu_features": []}), "refuse")["vllm-cpu"]
    image = "{git: 'https://example.org/vllm', ref: main, build_args: {VLLM_CPU_AVX512: '1'}}"
    assert "builds for avx512f" in verdicts(launch(tmp_path, gpus=0, image=image), "refuse")["vllm-cpu"]


def test_an_unlisted_architecture_is_refused_only_without_the_transformers_backend(tmp_path):
    def level(args, expected):
        model, answer = model_facts(architecture="NewForCausalLM"), {"architectures": ["LlamaForCausalLM"]}
        return "model-architecture" in verdicts(
            case(tmp_path, service_yaml(args=args), model=model, answer=answer), expected
        )

    assert level("{}", "warn")
    assert level("{model-impl: vllm}", "refuse")


def test_the_registry_search_skips_architectures_that_were_dropped():
    text = '"AForCausalLM": ("a", "A"),\n"BModel": (\n    "b",\n),\n"GoneForCausalLM": "0.10.2",'
    pattern = engines.named("vllm").source_searches["architectures"]["pattern"]
    assert re.findall(pattern, text) == ["AForCausalLM", "BModel"]


def test_the_compile_cache_outlives_a_flag_but_not_an_image_or_a_processor(tmp_path):
    def volumes(host=None, digest="sha256:" + "d1" * 32, **keys):
        unit = wanted(tmp_path, service_yaml(**keys), host, digest=digest).release["unit"]
        return re.findall(r"Volume=(hostler-cache-chat-\w+):/hostler/cache", unit)

    other = snapshot()
    other["machine"]["cpu_features"] = ["avx2", "avx512f"]
    assert volumes() == volumes(args="{seed: 1}")
    assert len({*volumes(), *volumes(other), *volumes(digest="sha256:" + "e2" * 32)}) == 3
    assert volumes(tuning="{compile_cache: false}") == []
