"""What a model's headers say."""

from __future__ import annotations

from typing import Literal, TypedDict

ModelKind = Literal["chat", "base", "embedding", "rerank"]
DraftHead = Literal["eagle", "eagle3", "dflash", "dspark", "medusa", "mtp"]


class ModelShape(TypedDict, total=False):
    """Whichever of these the model states. For a multimodal model, its text part's."""

    layers: int
    # Fewer than `layers` in a hybrid or sliding-window model.
    full_attention_layers: int
    hidden_size: int
    heads: int
    # Of the layers that keep the whole context. The size is the mean of a key's and a value's.
    kv_heads: int
    head_size: int
    # Of the sliding-window layers, where they differ.
    window_kv_heads: int
    window_head_size: int
    vocabulary: int
    sliding_window: int
    # Values cached per token and layer, in a model with latent attention.
    latent_size: int
    # Bytes per cached value, in a checkpoint that asks for a quantised cache.
    cache_width: int
    experts: int


class ModelDetails(TypedDict, total=False):
    # Beyond `context_length`, if the model is made for more than it gets by default.
    trained_context: int
    # Beyond both, if some engines read the rope settings as allowing more.
    longest_context: int
    # The share of `weight_bytes` that an engine may keep off the GPU, or not load at all.
    optional_bytes: int
    # Whether the weights are there in Mistral's format, whatever else is.
    consolidated: bool
    adapter_format: Literal["peft", "gguf"]
    adapter_rank: int
    # What it is as a draft, where its config or tensors say more than its architecture's name.
    draft_head: DraftHead


class ModelFacts(ModelDetails):
    format: Literal["huggingface", "mistral", "gguf", "adapter", "unknown"]
    # As an engine names it: LlamaForCausalLM, or llama in a GGUF.
    architecture: str | None
    kind: ModelKind | None
    reasons: bool
    quantisation: str | None
    dtype: str | None
    # What an engine takes if it is not told.
    context_length: int | None
    weight_bytes: int
    # The share of `weight_bytes` that is routed experts.
    expert_bytes: int
    shape: ModelShape
    # For a speculators draft, the model that it drafts for.
    verifier: str | None
    custom_code: bool
    # The kind and the detail of each.
    defects: list[list[str]]


class StoredModel(TypedDict):
    # Where the file of each name is.
    paths: dict[str, str]
    entry: str | None


class MountedModel(TypedDict):
    # The user's own file or folder, which is all that the container sees.
    top: str
    # What the engine is given, below it.
    entry: str | None
