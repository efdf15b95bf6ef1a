import io
import json
import os
import random
import struct
import zipfile

import pytest

from hostler.agent.observe import model_reading
from hostler.engines.api.footprint import cache_bytes
from hostler.shared.model_headers import gguf_header
from lab.standin.weights import checkpoint
from unit_support.model_files import POINTER, as_bytes, facts_of, gguf, safetensors, sharded

MOE = {
    "general.architecture": "moe",
    "moe.block_count": 4,
    "moe.context_length": 4096,
    "moe.embedding_length": 256,
    "moe.attention.head_count": 8,
    "moe.attention.head_count_kv": [0, 2, 0, 2],
    "moe.attention.kv_lora_rank": 512,
    "moe.rope.dimension_count": 64,
    "moe.expert_count": 16,
    "tokenizer.ggml.tokens": ["a", "b", "c"],
    "tokenizer.chat_template": "<think>",
}
PRIVATE = [("token_embd.weight", 0, 64, 256), ("blk.0.ffn_up_exps.weight", 104, 9999, 2048), ("output", 8, 512, 544)]
PARTS = [f"m-0000{n}-of-00003.gguf" for n in (1, 2, 3)]
SPLIT = {PARTS[0]: gguf({**MOE, "split.count": 3}, []), PARTS[1]: gguf({}, PRIVATE), PARTS[2]: gguf({}, PRIVATE)}
POOLING = [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}]
NO_TEMPLATE = {"tokenizer_config.json": {}}
MISTRAL = {
    "params.json": {"dim": 64, "n_layers": 8, "n_heads": 4, "n_kv_heads": 2, "sliding_window": [None, 9, 9, 9]},
    "consolidated.safetensors": safetensors({"w": 100}),
}
INDEX = {"weight_map": {"w": "model-00001-of-00001.safetensors"}}
PEFT = {"adapter_config.json": {"r": 64}, "adapter_model.safetensors": safetensors({"w": 100})}


def archive():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        file.writestr("data.pkl", bytes(500))
    return buffer.getvalue()


def test_a_gguf_with_private_tensor_types_is_measured_by_offsets():
    facts = facts_of({"m.gguf": gguf(MOE, PRIVATE)}, "m.gguf")
    assert (facts["architecture"], facts["kind"], facts["reasons"], facts["defects"]) == ("moe", "chat", True, [])
    assert (facts["expert_bytes"], facts["quantisation"], facts["context_length"]) == (2048, "tensor type 104", 4096)
    assert facts["shape"] == {
        "layers": 4,
        "full_attention_layers": 2,
        "hidden_size": 256,
        "heads": 8,
        "kv_heads": 2,
        "head_size": 32,
        "vocabulary": 3,
        "latent_size": 576,
        "experts": 16,
    }


def test_a_split_gguf_is_the_sum_of_its_parts():
    facts = facts_of(SPLIT, PARTS[0])
    assert (facts["weight_bytes"], facts["expert_bytes"]) == (sum(map(len, SPLIT.values())), 4096)
    assert (facts["format"], facts["defects"]) == ("gguf", [])


def test_tensor_sizes_agree_with_the_gguf_package():
    from gguf import GGML_QUANT_SIZES

    theirs = {kind.value: (kind.name, *sizes) for kind, sizes in GGML_QUANT_SIZES.items()}
    assert gguf_header.TENSOR_TYPES.items() <= theirs.items()


@pytest.mark.parametrize(
    ("values", "tensor", "expected"),
    [
        ({}, "w", {"kind": "base", "quantisation": "Q4_K"}),
        ({"general.file_type": 15}, "w", {"quantisation": "Q4_K_M"}),
        ({"a.pooling_type": 1}, "w", {"kind": "embedding"}),
        ({"a.attention.causal": False}, "w", {"kind": "embedding"}),
        ({"a.attention.causal": False}, "cls.weight", {"kind": "rerank"}),
        ({"a.pooling_type": 4, "tokenizer.chat_template.rerank": "x"}, "w", {"kind": "rerank"}),
        ({"general.type": "adapter"}, "w", {"format": "adapter", "adapter_format": "gguf", "kind": None}),
    ],
)
def test_what_a_gguf_is_for(values, tensor, expected):
    facts = facts_of({"m": gguf({"general.architecture": "a", **values}, [(tensor, 12, 512, 288)])}, "m")
    assert expected.items() <= facts.items()


def yarn(**more):
    return checkpoint(rope_scaling={"type": "yarn", "factor": 4.0, **more})


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (checkpoint(), {"format": "huggingface", "kind": "chat", "dtype": "float16", "context_length": 4096}),
        (checkpoint() | NO_TEMPLATE, {"kind": "base"}),
        (checkpoint(architectures=["GPT2LMHeadModel"]) | NO_TEMPLATE, {"kind": "base"}),
        (checkpoint() | NO_TEMPLATE | {"chat_template.jinja": "<think>"}, {"kind": "chat", "reasons": True}),
        (checkpoint(architectures=["BertModel"]) | NO_TEMPLATE, {"kind": "embedding"}),
        (checkpoint() | {"modules.json": POOLING, "1_Pooling/config.json": {}}, {"kind": "embedding"}),
        (checkpoint(architectures=["BertForSequenceClassification"], id2label={0: "a"}), {"kind": "rerank"}),
        (checkpoint(architectures=["BertForSequenceClassification"]), {"kind": None}),
        (checkpoint(architectures=["Qwen3Model"]), {"kind": "embedding"}),
        (checkpoint(architectures=["Qwen2_5OmniModel"], thinker_config={"a": 1}), {"kind": "chat"}),
        (checkpoint(architectures=["ChatGLMModel"], auto_map={"AutoModel": "a.B"}), {"kind": "chat"}),
        (checkpoint(architectures=["JinaVLForRanking"]), {"kind": "rerank"}),
        (checkpoint(architectures=["WhisperForConditionalGeneration"]), {"kind": None}),
        (checkpoint(torch_dtype="float32"), {"dtype": "float16"}),
        (checkpoint() | {"model.safetensors": safetensors({"w": 8, "model.visual.a": 20})}, {"optional_bytes": 20}),
        (checkpoint(model_max_length=131072), {"context_length": 4096, "trained_context": 131072}),
        (
            checkpoint(rope_scaling={"type": "longrope"}, original_max_position_embeddings=512),
            {"context_length": 512, "trained_context": 4096},
        ),
        (
            checkpoint() | {"sentence_bert_config.json": {"max_seq_length": 256}},
            {"context_length": 256, "longest_context": 4096},
        ),
        ({**checkpoint(), "config.json": {"text_config": {"model_type": "gemma3_text"}}}, {"context_length": 131072}),
        (
            checkpoint() | MISTRAL | {"model.safetensors": None, "model.safetensors.index.json": INDEX},
            {"weight_bytes": len(MISTRAL["consolidated.safetensors"]), "consolidated": True},
        ),
        (PEFT | {"modeling_own.py": "", "config.json": {}}, {"format": "adapter"}),
        (checkpoint(quantization_config={"quant_method": "awq"}), {"quantisation": "awq"}),
        (checkpoint() | {"hf_quant_config.json": {"quantization": {"quant_algo": "FP8"}}}, {"quantisation": "FP8"}),
        (checkpoint(text_config={"max_position_embeddings": 99}), {"context_length": 99}),
        (checkpoint(rope_scaling={"type": "linear", "factor": 2}), {"context_length": 8192}),
        (yarn(), {"context_length": 4096, "longest_context": 16384}),
        (checkpoint(rope_scaling={"type": "su", "rope_type": "longrope"}), {"context_length": 4096}),
        (checkpoint(auto_map={"AutoConfig": "a.B"}), {"custom_code": True}),
        (checkpoint(speculators_config={"verifier": {"name_or_path": "a/b"}}), {"verifier": "a/b"}),
        (checkpoint() | {"model.safetensors": None} | sharded(5), {"expert_bytes": 15000}),
        (checkpoint() | {"model.safetensors": None, "pytorch_model.bin": archive()}, {"weight_bytes": len(archive())}),
        (
            checkpoint() | MISTRAL | {"pytorch_model.bin": POINTER},
            {"weight_bytes": len(checkpoint()["model.safetensors"])},
        ),
        (MISTRAL, {"format": "mistral", "kind": "chat", "dtype": "bfloat16"}),
        (PEFT | {"config.json": {}}, {"format": "adapter", "adapter_format": "peft", "adapter_rank": 64}),
        ({"notes.txt": "x"}, {"format": "unknown"}),
    ],
)
def test_what_a_sound_folder_is(files, expected):
    assert {**expected, "defects": []}.items() <= facts_of(files).items()


@pytest.mark.parametrize(
    ("files", "full", "window"),
    [
        (MISTRAL, 2, 9),
        (checkpoint(sliding_window=9, model_type="mistral"), 0, 9),
        (checkpoint(sliding_window=9, layer_types=["sliding_attention"] * 2), 0, 9),
        (checkpoint(sliding_window=9, model_type="new"), 0, None),
        (checkpoint(sliding_window=9, use_sliding_window=False), None, None),
        (checkpoint(layer_types=["linear_attention", "full_attention"]), 1, None),
        (checkpoint(sliding_window=9, sliding_window_pattern=2), 1, 9),
    ],
)
def test_layers_that_keep_the_whole_context(files, full, window):
    shape = facts_of(files)["shape"]
    assert (shape.get("full_attention_layers"), shape.get("sliding_window")) == (full, window)


def layered(layers, heads, kv_heads, head_dim, **more):
    sizes = {"num_attention_heads": heads, "num_key_value_heads": kv_heads, "head_dim": head_dim}
    return checkpoint(num_hidden_layers=layers, **sizes, **more), None


def packed(architecture, layers, kv_heads, key_length, **more):
    own = {"head_count": 32, "head_count_kv": kv_heads, "key_length": key_length, **more}
    values = {f"{architecture}.attention.{key}": value for key, value in own.items()}
    return {"m": gguf({"general.architecture": architecture, f"{architecture}.block_count": layers, **values})}, "m"


TOKENS = 100_000
SLIDES = [True] * 5 + [False]
KINDS = ["sliding_attention" if slides else "full_attention" for slides in SLIDES]
GEMMA4 = {"sliding_window": 1024, "layer_types": KINDS * 10, "global_head_dim": 512, "num_global_key_value_heads": 4}
MIMO_V2 = {"sliding_window": 128, "hybrid_layer_pattern": [0, 1, 1, 1, 1, 1] * 8, "v_head_dim": 128}
MIMO_V2 |= {"swa_num_key_value_heads": 8, "swa_head_dim": 192, "swa_v_head_dim": 128}
GEMMA4_GGUF = {"sliding_window": 1024, "sliding_window_pattern": SLIDES * 10, "key_length_swa": 256}


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        (layered(60, 32, 16, 256, **GEMMA4), 10 * TOKENS * 4 * 512 + 50 * 1024 * 16 * 256),
        (packed("gemma4", 60, ([16] * 5 + [4]) * 10, 512, **GEMMA4_GGUF), 10 * TOKENS * 4 * 512 + 50 * 1024 * 16 * 256),
        (layered(12, 8, 2, 64, layer_types=KINDS * 2, num_kv_shared_layers=6), TOKENS * 2 * 64),
        (packed("gemma4", 12, 2, 64, sliding_window_pattern=SLIDES * 2, shared_kv_layers=6), TOKENS * 2 * 64),
        (
            layered(48, 40, 8, 128, model_type="llama4_text", attention_chunk_size=8192),
            (12 * TOKENS + 36 * 8192) * 1024,
        ),
        (packed("llama4", 48, 8, 128), (12 * TOKENS + 36 * 8192) * 1024),
        (packed("llama4", 48, 8, 128, sliding_window=0), 48 * TOKENS * 1024),
        (packed("new", 40, 8, 128, sliding_window=128), 0),
        (layered(43, 64, 1, 512, sliding_window=128, compress_ratios=[0, 4, 128]), 0),
        (layered(4, 64, 1, 512, sliding_window=128, layer_types=["sliding_attention", "new_attention"] * 2), 0),
        (layered(48, 64, 4, 192, **MIMO_V2), (8 * TOKENS * 4 + 40 * 128 * 8) * 160),
        (packed("phi3", 40, 8, 128, sliding_window=128), 40 * TOKENS * 1024),
        (packed("new", 4, 4, 192, value_length=128), 4 * TOKENS * 4 * 160),
        (layered(4, 8, 4, 192, v_head_dim=128), 4 * TOKENS * 4 * 160),
        (layered(8, 8, 8, 128, linear_attn_config={"full_attn_layers": [4, 8]}), 2 * TOKENS * 1024),
        (layered(8, 8, 8, 128, attn_type_list=[0] * 7 + [1]), TOKENS * 1024),
        (layered(8, 64, None, 128, num_attention_groups=8), 8 * TOKENS * 1024),
        (layered(8, 8, 8, 128, quantization_config={"kv_cache_quant_algo": "FP8"}), 8 * TOKENS * 512),
        (layered(80, 64, None, 128, block_configs=[{}]), 0),
        (layered(8, 8, 8, 128, mamba_d_state=16), 0),
    ],
)
def test_the_cache_of_each_family(model, keys):
    """`keys` counts the values of its keys: as many again are cached for the values, at two bytes each."""
    assert cache_bytes(facts_of(*model)["shape"], TOKENS, 2) == keys * 4


@pytest.mark.parametrize(("last", "optional"), [("output.weight", 96), ("output_norm.weight", 64)])
def test_the_input_tables_of_a_gguf_need_not_be_on_the_gpu(last, optional):
    tensors = [("token_embd.weight", 0, 8, 32), ("per_layer_token_embd.weight", 0, 16, 64), (last, 0, 8, 32)]
    assert facts_of({"m": gguf({}, tensors)}, "m")["optional_bytes"] == optional


SHARDS = checkpoint() | {"model.safetensors": None} | sharded(3)
SECOND = "model-00002-of-00003.safetensors"


@pytest.mark.parametrize(
    ("files", "entry", "kind", "words"),
    [
        ({"m.gguf": POINTER}, "m.gguf", "pointer", "m.gguf"),
        ({"m.gguf": b""}, "m.gguf", "cut", "m.gguf is empty"),
        ({"m.gguf": gguf(MOE)[:100]}, "m.gguf", "cut", "inside its header"),
        ({"m.gguf": gguf(MOE, PRIVATE)[:-1]}, "m.gguf", "cut", "need at least"),
        ({"m.gguf": b"GGUF" + struct.pack("<IQQ", 3, 1 << 60, 0)}, "m.gguf", "unread", "larger than"),
        ({"m.gguf": b"GGUF" + struct.pack("<IQQ", 1, 0, 0)}, "m.gguf", "malformed", "version 1"),
        ({"m.gguf": SPLIT[PARTS[0]]}, "m.gguf", "missing", "one of 3 parts"),
        (SPLIT | {PARTS[1]: None}, PARTS[0], "missing", PARTS[1]),
        (SPLIT | {PARTS[2]: b"<html>"}, PARTS[0], "malformed", PARTS[2]),
        (SHARDS | {SECOND: None}, None, "missing", SECOND),
        (SHARDS | {SECOND: None, "model.safetensors.index.json": None}, None, "missing", SECOND),
        (SHARDS | {SECOND: POINTER}, None, "pointer", SECOND),
        (SHARDS | {SECOND: SHARDS[SECOND][:-1]}, None, "cut", SECOND),
        (SHARDS | {SECOND: b"<html>not found</html>"}, None, "malformed", SECOND),
        (checkpoint() | {"tokenizer.json": POINTER}, None, "pointer", "tokenizer.json"),
        (checkpoint() | {"config.json": "[" * 100_000}, None, "malformed", "config.json"),
        (checkpoint() | {"model.safetensors": None}, None, "no-weights", ".safetensors"),
        (
            checkpoint() | {"model.safetensors": None, "pytorch_model.bin": archive()[:300]},
            None,
            "cut",
            "pytorch_model",
        ),
        (checkpoint() | {"modules.json": POOLING}, None, "module", "1_Pooling"),
        (yarn(rope_type="linear\x1b"), None, "rope", "`rope_type: linear?` and `type: yarn`"),
        (checkpoint(rope_scaling={"type": "mrope"}), None, "rope", "mrope_section"),
    ],
)
def test_a_defect_is_named(files, entry, kind, words):
    [(found, detail)] = facts_of(files, entry)["defects"]
    assert found == kind and words in detail


def test_links_are_followed_as_the_container_would(tmp_path):
    def defects(top, entry=None):
        return dict(model_reading.of_mounted({"top": str(top), "entry": entry}, None)["defects"])

    snapshot = tmp_path / "snapshots/abc"
    snapshot.mkdir(parents=True)
    for name, content in as_bytes(checkpoint()).items():
        (tmp_path / name).write_bytes(content)
        (snapshot / name).symlink_to(f"../../{name}")
    (snapshot / "loop.json").symlink_to("loop.json")
    os.mkfifo(snapshot / "tokenizer.json")
    assert "config.json links to" in defects(snapshot)["link"]
    assert defects(tmp_path, "snapshots/abc") == defects(snapshot / "model.safetensors") == {}
    (tmp_path / "generation_config.json").symlink_to(tmp_path / "config.json")
    assert "generation_config.json" in defects(tmp_path)["link"]


def survives(files, entry):
    facts = facts_of(files, entry)
    assert json.loads(json.dumps(facts, allow_nan=False)) == facts
    assert 0 <= facts["expert_bytes"] <= facts["weight_bytes"]
    assert all(type(value) is int and value >= 0 for value in facts["shape"].values())
    assert all(detail.isprintable() for _, detail in facts["defects"])


@pytest.mark.parametrize(("files", "entry"), [({"m": gguf(MOE, PRIVATE)}, "m"), (SPLIT, PARTS[0]), (SHARDS, None)])
def test_damaged_bytes_only_ever_give_defects(files, entry):
    chance, sound = random.Random(5), as_bytes(files)
    for _ in range(1000):
        name = chance.choice(sorted(sound))
        data = bytearray(sound[name])
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(min(len(data), 700))
            patch = chance.choice([chance.randbytes(1), bytes([chance.randrange(13)]), b"\xff" * 8, bytes(8)])
            data[at : at + len(patch)] = patch
        survives({**sound, name: bytes(data[: chance.choice([None, None, chance.randrange(len(data))])])}, entry)


KEYS = (  # noqa: SIM905
    "architectures text_config rope_scaling rope_parameters type rope_type factor original_max_position_embeddings "
    "max_position_embeddings num_hidden_layers hidden_size num_attention_heads sliding_window layer_types model_type "
    "sliding_window_pattern kv_lora_rank moe quantization_config quantization speculators_config verifier auto_map "
    "num_kv_shared_layers linear_attn_config full_attn_layers attn_type_list attention_chunk_size model_max_length "
    "id2label chat_template template weight_map path r data_offsets dtype"
).split()
ODD = [None, True, False, 0, -1, 3, 2.5, 10**400, float("inf"), float("nan"), "", "yarn", "mrope", "\ud800", "../x"]


def odd_json(chance, depth):
    if depth == 0 or chance.random() < 0.4:
        return chance.choice(ODD)
    values = [odd_json(chance, depth - 1) for _ in range(chance.randrange(7))]
    return values if chance.random() < 0.3 else {chance.choice(KEYS): value for value in values}


def test_json_of_any_shape_only_ever_gives_defects():
    chance = random.Random(5)
    for _ in range(1000):
        files = chance.choice([SHARDS | {"modules.json": []}, MISTRAL, PEFT])
        name = chance.choice([name for name in files if files[name] is not None])
        text = json.dumps({key: odd_json(chance, 2) for key in chance.sample(KEYS, 10)}).encode()
        odd = struct.pack("<Q", len(text)) + text if name.endswith(".safetensors") else text
        survives({**files, name: chance.choice([odd, odd, json.dumps(odd_json(chance, 3))])}, None)
