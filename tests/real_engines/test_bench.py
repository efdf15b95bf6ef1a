"""`hostler bench` on real engines. Whether its figures are right is for the benchmark `agreement`."""

import pytest

from driving.known_load import KnownLoad
from lab.engines import LLAMACPP_BUILDS
from lab.real_engines import ollama

pytestmark = pytest.mark.long

OUTPUT_TOKENS = 4


def bench(workbench, *words, lengths="64", seconds=25):
    asked = [f"--seconds={seconds}", "--concurrency=1", f"--output-tokens={OUTPUT_TOKENS}", *words]
    asked += [f"--prompt-tokens={lengths}"] if lengths else []
    found = workbench.project.hostler("bench", "--json", *asked).json["hosts"][workbench.host.name]
    print(measurement := found["services"]["chat"]["measurement"])
    return measurement


def assert_uses_the_cache_only_when_asked(workbench, length):
    found = bench(workbench, lengths=f"{length},4000")
    point, left_out = found["points"]
    assert len(point["figures"]) == 7 and point["counted_output_tokens"] == OUTPUT_TOKENS
    # SmolLM2's template.
    assert point["counted_prompt_tokens"] == length + 30 and point["cached_share"] == 0
    assert left_out["figures"] == {} and "Prompts of 4000 tokens are left out" in found["notes"][0]
    assert not any("Other clients" in note for note in found["notes"])
    assert bench(workbench, "--prefix-cache", lengths=str(length))["points"][0]["cached_share"] > 0.8

    workbench.project.write("p.jsonl", f'{{"prompt": "{"long " * 4000}"}}\n{{"prompt": "{"the " * length}"}}\n')
    found = bench(workbench, "--prompts=p.jsonl", lengths=None)
    assert found["points"][0]["cached_share"] == 0 and "do not fit its context" in found["notes"][0]


@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
def test_llamacpp(lab, workbench, build):
    args = {"ctx-size": 1024, "parallel": 2, "cache-reuse": 16}
    workbench.apply(workbench.llamacpp(lab.models.smollm2_gguf(), args, build, api_key={"env": "CHAT_KEY"}))
    assert_uses_the_cache_only_when_asked(workbench, 32)
    with KnownLoad(workbench.host.address, 1, 200, workbench.project.env["CHAT_KEY"]):
        assert any("Other clients" in note for note in bench(workbench, lengths="16")["notes"])


def test_vllm(lab, workbench):
    workbench.apply(workbench.vllm(lab.models.smollm2(), {"enable-prompt-tokens-details": True}))
    # On the CPU it caches whole blocks of 128 tokens.
    assert_uses_the_cache_only_when_asked(workbench, 110)


def test_ollama(lab, workbench):
    image = lab.engines.ollama_image(workbench.host)
    ollama.add_model(workbench.host, image, "smol", lab.models.smollm2_gguf().path)
    unit = {"Container": {"Volume": ollama.VOLUME}}
    workbench.apply({"engine": "custom", "image": image, "port": ollama.PORT, "unit": unit})
    point, left_out = bench(workbench, lengths="32,100000", seconds=40)["points"]
    assert len(point["figures"]) == 7 and point["counted_prompt_tokens"] > 32 and left_out["figures"] == {}


@pytest.mark.parametrize(("job", "flag"), [("embedder", "embeddings"), ("reranker", "reranking")])
def test_a_server_that_scores(lab, workbench, job, flag):
    workbench.apply(workbench.llamacpp(lab.models.gguf(job), {flag: True}))
    point, left_out = bench(workbench, lengths="64,4000", seconds=10)["points"]
    assert len(point["spread"]) == 4 and 64 < point["counted_prompt_tokens"] < 72 and left_out["figures"] == {}
