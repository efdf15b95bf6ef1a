"""What a GGUF model, in one file or several, says about itself."""

from __future__ import annotations

from collections import Counter
from itertools import repeat
from typing import TYPE_CHECKING, Any, cast

from . import gguf_header
from .files import Files, listing, parts_of, positive, reasons, word
from .gguf_header import TENSOR_TYPES, Header, Tensor

if TYPE_CHECKING:
    from ..types.models import ModelFacts, ModelKind, ModelShape

# The values of general.file_type that name a mix of tensor types.
_MIXES = {
    11: "Q3_K_S",
    12: "Q3_K_M",
    13: "Q3_K_L",
    14: "Q4_K_S",
    15: "Q4_K_M",
    16: "Q5_K_S",
    17: "Q5_K_M",
    21: "Q2_K_S",
    22: "IQ3_XS",
    27: "IQ3_M",
    29: "IQ2_M",
}
_DTYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
# Every nth layer sees the whole context. For these, llama.cpp knows it and the file does not say.
_FULL_ATTENTION_EVERY = {"gemma2": 2, "gemma3": 6, "gemma3n": 5, "gpt-oss": 2, "cohere2": 4, "qwen3next": 4}
_LLAMA4 = {"attention.sliding_window": 8192, "attention.sliding_window_pattern": 4}
_POOLING_RANK = 4


def describe(files: Files, entry: str, facts: ModelFacts) -> None:
    """Leaves the format unknown if `entry` is no GGUF."""
    parts = files.present(parts_of(entry))
    headers: dict[str, Header] = {}
    for name in files.sample(parts):
        noted = len(files.defects)
        if header := files.attempt(gguf_header.read, name):
            headers[name] = header
        elif len(files.defects) == noted and len(parts) > 1:
            files.note("malformed", f"{name} is not a GGUF file")
    facts["weight_bytes"] = sum(files.sizes[name] for name in parts)
    if entry not in headers:
        return
    values = headers[entry].values
    if (count := positive(values.get("split.count"))) > len(parts_of(entry)):
        files.note("missing", f"{entry} is one of {count} parts, and its name does not lead to the others")
    tensors = [tensor for header in headers.values() for tensor in header.tensors]
    architecture = word(values.get("general.architecture"))
    own = {key.partition(".")[2]: value for key, value in values.items() if key.partition(".")[0] == architecture}
    template = "".join(str(value) for key, value in values.items() if key.startswith("tokenizer.chat_template"))
    experts = {
        name: sum(each.size for each in header.tensors if "_exps" in each.name) for name, header in headers.items()
    }
    facts["architecture"] = architecture
    facts["quantisation"], facts["dtype"] = _precision(values, tensors)
    if values.get("general.type") == "adapter":
        facts["format"], facts["adapter_format"] = "adapter", "gguf"
        return
    facts["format"] = "gguf"
    facts["kind"] = _kind(own, tensors, template)
    facts["reasons"] = reasons(template)
    facts["context_length"] = positive(own.get("context_length")) or None
    facts["expert_bytes"] = files.extrapolate(parts, experts)
    facts["shape"] = _shape(architecture or "", own, values.get("tokenizer.ggml.tokens"))
    if any(".nextn.eh_proj." in tensor.name for tensor in tensors):
        facts["draft_head"] = "mtp"
    if tables := _input_tables(tensors):
        facts["optional_bytes"] = tables


def _input_tables(tensors: list[Tensor]) -> int:
    """They stay in RAM. A model with no output tensor also uses its token table as that, on the GPU."""
    sizes = {tensor.name: tensor.size for tensor in tensors}
    tokens = sizes.get("token_embd.weight", 0) if "output.weight" in sizes else 0
    return tokens + sizes.get("per_layer_token_embd.weight", 0)


def _precision(values: dict[str, Any], tensors: list[Tensor]) -> tuple[str | None, str | None]:
    sizes: Counter[int] = Counter()
    for tensor in tensors:
        sizes[tensor.type] += tensor.size
    for kind, _ in sizes.most_common(1):
        if kind not in TENSOR_TYPES:
            return f"tensor type {kind}", None
        name = TENSOR_TYPES[kind][0]
        if name in _DTYPES:
            return None, _DTYPES[name]
        return _MIXES.get(positive(values.get("general.file_type")), name), None
    return None, None


def _kind(own: dict[str, Any], tensors: list[Tensor], template: str) -> ModelKind:
    pooling = positive(own.get("pooling_type"))
    if pooling == _POOLING_RANK or any(tensor.name in ("cls.weight", "cls.output.weight") for tensor in tensors):
        return "rerank"
    if pooling or (own.get("attention.causal") is False and not template):
        return "embedding"
    return "chat" if template else "base"


def _most(value: Any) -> int:
    """Some architectures give a value per layer."""
    return max(map(positive, listing(value)), default=0) or positive(value)


def _shape(architecture: str, own: dict[str, Any], tokens: Any) -> ModelShape:
    layers, hidden = positive(own.get("block_count")), positive(own.get("embedding_length"))
    heads, rank = _most(own.get("attention.head_count")), positive(own.get("attention.kv_lora_rank"))
    key_size = positive(own.get("attention.key_length"), heads and hidden // heads)
    if architecture == "llama4" and own.get("attention.sliding_window") != 0:
        own = {**_LLAMA4, **own}
    kv_heads, window_kv_heads = _kv_heads(own)
    stated = {
        "layers": layers,
        "hidden_size": hidden,
        "heads": heads,
        "kv_heads": kv_heads or heads,
        "head_size": (key_size + positive(own.get("attention.value_length"), key_size)) // 2,
        "window_kv_heads": window_kv_heads,
        "window_head_size": positive(own.get("attention.key_length_swa")),
        "vocabulary": positive(own.get("vocab_size"), isinstance(tokens, range) and len(tokens)),
        "sliding_window": positive(own.get("attention.sliding_window")),
        "latent_size": rank and rank + positive(own.get("rope.dimension_count")),
        "experts": positive(own.get("expert_count")),
    }
    shape = cast("ModelShape", {key: value for key, value in stated.items() if value})
    if (full := _full_attention_layers(architecture, own, layers)) < layers:
        shape["full_attention_layers"] = full
    if not full:
        # llama.cpp knows which layers keep more than a window, and the file does not say. So the cache is not known.
        shape.pop("sliding_window", None)
    return shape


def _kv_heads(own: dict[str, Any]) -> tuple[int, int]:
    """The mean over the layers that keep the whole context, and over those that slide if the file tells them apart."""
    stated = own.get("attention.head_count_kv")
    slides = listing(own.get("attention.sliding_window_pattern")) or repeat(False)
    layers = [(count, bool(slide)) for count, slide in zip(map(positive, listing(stated)), slides) if count]
    full, sliding = ([count for count, slide in layers if slide is kind] for kind in (False, True))
    return sum(full) // len(full) if full else _most(stated), sum(sliding) // (len(sliding) or 1)


def _full_attention_layers(architecture: str, own: dict[str, Any], layers: int) -> int:
    """Errs on the low side, since preflight may refuse a model because of this count."""
    # The last layers may read the cache of earlier ones, or be a draft head.
    layers = max(
        layers - positive(own.get("attention.shared_kv_layers")) - positive(own.get("nextn_predict_layers")), 0
    )
    pattern = own.get("attention.sliding_window_pattern")
    if slides := listing(pattern):
        return slides[:layers].count(False)
    if every := positive(pattern, own.get("full_attention_interval"), _FULL_ATTENTION_EVERY.get(architecture)):
        return layers // every
    # llama.cpp ignores Phi-3's window.
    if positive(own.get("attention.sliding_window")) and architecture != "phi3":
        return 0
    # A recurrent layer has no key-value heads.
    return layers - listing(own.get("attention.head_count_kv"))[:layers].count(0)
