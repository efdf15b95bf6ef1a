"""Embedders and rerankers on llama.cpp and vLLM."""

import pytest

from driving.gateways import CLIENT_KEY, declare, gateway
from lab.engines import LLAMACPP_BUILDS

pytestmark = pytest.mark.long

QUERY = "How do I bake bread?"
TEXTS = ["The train leaves at nine.", "Knead the dough, let it rise, and put the loaf in the oven.", "Owls hunt mice."]


def assert_embeds(workbench, model="chat", **where):
    reply = workbench.answer("/v1/embeddings", {"model": model, "input": [QUERY, *TEXTS]}, **where)
    query, *texts = (each["embedding"] for each in reply["data"])
    nearness = [sum(a * b for a, b in zip(query, text, strict=True)) for text in texts]
    assert nearness[1] > max(nearness[0], nearness[2]) + 0.2


def assert_reranks(workbench, model="chat", **where):
    results = workbench.answer("/v1/rerank", {"model": model, "query": QUERY, "documents": TEXTS}, **where)["results"]
    assert max(results, key=lambda each: each["relevance_score"])["index"] == 1


def tokens_read(workbench, words):
    return workbench.answer("/v1/embeddings", {"model": "chat", "input": "a " * words})["usage"]["prompt_tokens"]


@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
def test_a_batch_shorter_than_the_context_is_never_committed_and_the_named_fix_works(lab, workbench, build):
    workbench.apply(workbench.llamacpp(lab.models.gguf("embedder"), {"embeddings": True}, build))
    model, args = lab.models.smollm2_gguf(), {"ctx-size": 2048, "embeddings": True, "pooling": "mean"}
    text = workbench.taken_back(workbench.llamacpp(model, args, build))
    assert "proof-context" in text and "`ubatch-size` and `batch-size`" in text

    fixed = workbench.llamacpp(model, {**args, "ubatch-size": 2048, "batch-size": 2048}, build)
    assert "2048 tokens a request" in workbench.apply(fixed)
    assert tokens_read(workbench, 600) >= 600


@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
def test_an_embedder_on_llamacpp(lab, workbench, build):
    workbench.apply(workbench.llamacpp(lab.models.gguf("embedder"), {"embeddings": True}, build))
    assert "512 tokens a request" in workbench.project.hostler("smoke").text
    assert_embeds(workbench)
    assert tokens_read(workbench, 500) >= 500


@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
def test_a_reranker_on_llamacpp(lab, workbench, build):
    workbench.apply(workbench.llamacpp(lab.models.gguf("reranker"), {"reranking": True}, build))
    assert_reranks(workbench)


def test_both_on_vllm_and_through_a_gateway(lab, workbench):
    project, host = workbench.project, workbench.host
    project.services["rank"] = workbench.vllm(lab.models.checkpoint("reranker"), {}, port=8001, listen="0.0.0.0")
    declare(project, host, gateway=gateway(project, host))
    try:
        text = workbench.apply(workbench.vllm(lab.models.checkpoint("embedder"), {"max-model-len": 256}))
        assert "chat on bench: 256 tokens a request" in text and "rank on bench: 512 tokens a request" in text
        assert tokens_read(workbench, 250) >= 250
        assert_embeds(workbench, port=4000, key=CLIENT_KEY)
        assert_reranks(workbench, "rank", port=4000, key=CLIENT_KEY)
        project.check("--deep")
    finally:
        del project.services["rank"]
        declare(project, host)
