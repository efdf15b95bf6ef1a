import pytest

from hostler.preflight import model as model_rules
from hostler.release import fact_keys
from unit_support import case, model_facts, service_yaml, snapshot, wanted

GGUF = {"format": "gguf", "architecture": "llama"}
PEFT = {"format": "adapter", "architecture": None, "adapter_format": "peft", "adapter_rank": 8}
LORA = {"format": "adapter", "architecture": "llama", "adapter_format": "gguf"}
UNKNOWN = {"format": "unknown", "architecture": None, "kind": None}
KNOWN = {"architectures": ["LlamaForCausalLM"]}


def text(engine="vllm", **keys):
    return service_yaml(**{"engine": engine, "model": "{hub: org/Llama-8B-FP8}", "gpus": "none", **keys})


def said(root, facts, keys=None, answer=None, **others):
    """The levels of the refusals and warnings, by id. `others` are the facts of the draft or an adapter."""
    models = {
        ("draft",) if name == "draft" else ("adapters", name): model_facts(**each) for name, each in others.items()
    }
    found = case(root, text(**keys or {}), answer=answer, models={("model",): model_facts(**facts), **models})
    return {each.id: each.level for each in model_rules.rules(found) if each.level in ("refuse", "warn")}


def defect(kind):
    return {"defects": [[kind, "x.bin is bad"]]}


LLAMA, CUSTOM = {"engine": "llamacpp"}, {"engine": "custom"}


@pytest.mark.parametrize(
    ("facts", "keys", "expected"),
    [
        ({}, {}, {}),
        (defect("pointer"), CUSTOM, {"model-lfs-pointer": "refuse"}),
        (defect("pointer") | UNKNOWN, LLAMA, {"model-lfs-pointer": "refuse"}),
        (defect("cut"), {}, {"model-cut": "refuse"}),
        (defect("missing"), {}, {"model-missing-file": "refuse"}),
        (defect("module"), {}, {"model-missing-file": "warn"}),
        (defect("no-weights"), {}, {"model-missing-file": "refuse"}),
        (defect("no-weights"), {"args": "{load-format: dummy}"}, {}),
        (defect("no-weights"), CUSTOM, {}),
        (defect("link"), {}, {"model-link": "refuse"}),
        (defect("link"), {"unit": "{Container: {Volume: '/a:/a'}}"}, {"model-link": "warn"}),
        (defect("malformed"), {}, {"model-malformed": "refuse"}),
        (defect("malformed"), CUSTOM, {}),
        (defect("unread"), {}, {}),
        (defect("rope"), {}, {"model-rope": "refuse"}),
        (defect("rope"), {"args": "{hf-overrides: {a: b}}"}, {"model-rope": "warn"}),
        (defect("rope"), {"engine": "sglang"}, {"model-rope": "warn"}),
        (GGUF | {"architecture": "clip"}, LLAMA, {"model-format": "refuse"}),
        ({}, {"args": "{load-format: mistral}"}, {"model-format": "refuse"}),
        ({"consolidated": True}, {"args": "{load-format: mistral}"}, {}),
        ({"trained_context": 9000}, {"args": "{max-model-len: 9k}"}, {}),
        ({"trained_context": 9000}, {"args": "{max-model-len: 10k}"}, {"model-context": "refuse"}),
        ({"custom_code": True}, {"args": "{max-model-len: 9k, config: /c.yaml}"}, {}),
        (GGUF, {**LLAMA, "args": "{ctx-size: 4096, parallel: inf}"}, {}),
        ({}, LLAMA, {"model-format": "refuse"}),
        (GGUF, LLAMA, {}),
        (GGUF, {}, {"model-format": "warn"}),
        (UNKNOWN, {}, {"model-format": "refuse"}),
        (UNKNOWN, CUSTOM, {}),
        (PEFT, {}, {"model-format": "refuse"}),
        ({"verifier": "org/big"}, {}, {"model-verifier": "refuse"}),
        ({"verifier": "/models/big"}, {}, {}),
        ({}, {"args": "{max-model-len: 8K}"}, {}),
        ({}, {"args": "{max-model-len: auto}"}, {}),
        ({}, {"args": "{max-model-len: 8193}"}, {"model-context": "refuse"}),
        ({"longest_context": 9000}, {"args": "{max-model-len: 9k}"}, {"model-context": "warn"}),
        ({}, {"args": "{max-model-len: 9k}", "env": "{VLLM_ALLOW_LONG_MAX_MODEL_LEN: 1}"}, {}),
        ({}, {"args": "{max-model-len: 9k, hf-overrides: {a: b}}"}, {}),
        (GGUF, {**LLAMA, "args": "{ctx-size: 16384}"}, {"model-context": "warn"}),
        (GGUF, {**LLAMA, "args": "{ctx-size: 16384, parallel: 2}"}, {}),
        (GGUF | {"kind": "embedding"}, LLAMA, {"model-kind": "refuse"}),
        (GGUF | {"kind": "embedding"}, {**LLAMA, "args": "{embeddings: true}"}, {}),
        ({"kind": None}, {}, {"model-kind": "warn"}),
        ({"kind": None}, {"smoke": "{kind: rerank}"}, {}),
    ],
)
def test_the_model(tmp_path, facts, keys, expected):
    assert said(tmp_path, facts, keys) == expected


def test_custom_code_is_refused_only_where_the_engine_lacks_the_architecture(tmp_path):
    own = {"custom_code": True, "architecture": "OwnForCausalLM"}
    assert said(tmp_path, own, answer=KNOWN) == {"model-custom-code": "refuse"}
    assert said(tmp_path, {"custom_code": True}, answer=KNOWN) == {"model-custom-code": "warn"}
    assert said(tmp_path, own | {"architecture": None}, answer=KNOWN) == {"model-custom-code": "warn"}
    assert said(tmp_path, own, {"args": "{trust-remote-code: true}"}, KNOWN) == {}
    parser = KNOWN | {
        "listing": "parser",
        "flags": ["--trust-remote-code"],
        "options": {"--trust-remote-code": ["0", ""]},
    }
    assert said(tmp_path, own, {"args": "{trust-remote: true}"}, parser) == {}


def test_drafts(tmp_path):
    assert said(tmp_path, {}, draft={"verifier": "meta/llama-8b"}) == {}
    assert said(tmp_path, {}, draft={"verifier": "meta/llama-70b"}) == {"model-verifier": "warn"}
    assert said(tmp_path, GGUF, LLAMA, draft={}) == {"model-format": "refuse"}
    assert said(tmp_path, {}, draft=defect("cut")) == {"model-cut": "refuse"}


def test_adapters(tmp_path):
    assert said(tmp_path, {}, sql=PEFT) == said(tmp_path, GGUF, LLAMA, sql=LORA) == {}
    assert said(tmp_path, {}, sql=LORA) == said(tmp_path, GGUF, LLAMA, sql=PEFT) == {"model-format": "refuse"}
    assert said(tmp_path, GGUF, LLAMA, sql=LORA | {"architecture": "qwen3"}) == {"model-format": "refuse"}
    assert said(tmp_path, GGUF, LLAMA, sql=GGUF) == {"model-format": "warn"}
    wide = PEFT | {"adapter_rank": 64}
    assert said(tmp_path, {}, sql=wide) == {"adapter-rank": "warn"}
    assert said(tmp_path, {}, {"args": "{max-lora-rank: 32}"}, sql=wide) == {"adapter-rank": "refuse"}
    assert said(tmp_path, {}, {"args": "{max-lora-rank: 64}"}, sql=wide) == {}


def test_the_model_is_described_or_said_to_be_unread(tmp_path):
    [described] = model_rules.rules(case(tmp_path, text(), model=model_facts(reasons=True)))
    assert str(described) == (
        "The model is a Hugging Face checkpoint: LlamaForCausalLM, chat with reasoning, bfloat16, 15.0 GiB, "
        "a context of 8192 tokens."
    )
    assert [each.level for each in model_rules.rules(case(tmp_path, text()))] == ["unknown"]


def release_with(root, kind, installed=None, **keys):
    host = snapshot()
    mount = wanted(root, text(**keys), host).inputs.mounts[("model",)]
    if kind:
        host["preflight_facts"][fact_keys.model_key(mount, host)] = model_facts(kind=kind)
    next(iter(host["services"].values()))["release"] = installed
    return wanted(root, text(**keys), host).release


@pytest.mark.parametrize(
    ("kind", "keys", "expected"),
    [
        (None, {}, "chat"),
        ("base", {}, "base"),
        ("base", {"smoke": "{kind: chat}"}, "chat"),
        ("chat", {"args": "{runner: pooling}"}, "embedding"),
        ("rerank", {"args": "{runner: pooling}"}, "rerank"),
        ("chat", {"args": "{runner: pooling, hf-overrides: {architectures: [AForSequenceClassification]}}"}, "rerank"),
        ("embedding", {"args": "{runner: generate}"}, "chat"),
        ("base", {"args": "{runner: generate}"}, "base"),
        ("embedding", {**LLAMA, "args": "{reranking: true}"}, "rerank"),
    ],
)
def test_the_kind_picks_the_smoke_check(tmp_path, kind, keys, expected):
    assert release_with(tmp_path, kind, **keys)["checks"]["kind"] == expected


def test_the_kind_outlives_the_facts_and_is_no_part_of_the_id(tmp_path):
    installed = release_with(tmp_path, "embedding")
    assert release_with(tmp_path, None, installed) == installed
    assert (
        release_with(tmp_path, "chat")["id"]
        == release_with(tmp_path, None, smoke="{kind: base}")["id"]
        == installed["id"]
    )
