"""Reads the shape and the context length from a config.json, or from Mistral's params.json."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from .files import listing, mapping, positive, word

if TYPE_CHECKING:
    from ..types.models import ModelShape

Config = dict[str, Any]

_NESTS = ("thinker_config", "text_config", "llm_config", "language_config", "transformer_layer_config")
_LENGTHS = (
    *("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "model_max_length"),
    *("max_target_positions", "max_sequence_length", "max_seq_length", "seq_len"),
)
# With these, the stated length has the factor in it already.
_SCALED_ALREADY = ("su", "longrope", "llama3", "yarn", "deepseek_yarn", "deepseek_llama_scaling")
_OLD_AND_NEW_NAMES = (("su", "longrope"), ("mrope", "default"))
_FULL_ATTENTION_EVERY = {"gemma2": 2, "gemma3_text": 6, "cohere2": 4, "llama4_text": 4}
_PERIODS = ("sliding_window_pattern", "full_attention_interval", "attn_layer_period", "layer_group_size")
# Signs of a cache that is smaller than layers times heads, in a way that is not worked out here.
_OWN_LAYOUTS = ("compress_ratios", "compress_rates", "block_configs", "attn_config", "use_cla")
_RECURRENT = ("mamba_", "ssm_", "linear_")
# In any other model with a window, some layers are taken to keep the whole context.
_ALL_LAYERS_SLIDE = ("mistral", "mixtral", "ministral", "phi3", "phi3_v", "phimoe", "starcoder2")
# A nested config leaves out what equals the defaults of its class.
_GEMMA3 = {"max_position_embeddings": 131072, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256}


def is_nested(config: Config) -> bool:
    return any(config.get(key) for key in _NESTS)


def text_part(config: Config) -> Config:
    for key in _NESTS:
        config = {**config, **mapping(config.get(key))}
    return {**_GEMMA3, **config} if config.get("model_type") == "gemma3_text" else config


def shape(config: Config) -> ModelShape:
    def number(*keys: str) -> int:
        return positive(*map(config.get, keys))

    layers = number("num_hidden_layers", "n_layers", "n_layer", "num_layers")
    hidden, heads = (
        number("hidden_size", "dim", "n_embd", "d_model"),
        number("num_attention_heads", "n_heads", "n_head"),
    )
    kv_heads = number("num_key_value_heads", "n_kv_heads", "multi_query_group_num", "num_attention_groups")
    kv_heads = kv_heads or (1 if config.get("multi_query") is True else number("num_kv_heads", "n_head_kv") or heads)
    key_size = number("head_dim", "kv_channels") or (heads and hidden // heads)
    head_size = key_size and (key_size + (number("v_head_dim") or key_size)) // 2
    window = 0 if config.get("use_sliding_window") is False else positive(*_windows(config))
    full = _full_attention_layers(config, layers, window)
    if not (full or _all_layers_slide(config)):
        window = 0  # The windows alone would pass for the whole cache, which is not known.
    rank, own_window_size = number("kv_lora_rank"), number("swa_head_dim")
    stated = {
        "layers": layers,
        "hidden_size": hidden,
        "heads": heads,
        "kv_heads": number("num_global_key_value_heads") or kv_heads,
        "head_size": number("global_head_dim") or head_size,
        "window_kv_heads": number("swa_num_key_value_heads") or (number("num_global_key_value_heads") and kv_heads),
        "window_head_size": (own_window_size + number("swa_v_head_dim", "swa_head_dim")) // 2
        or (number("global_head_dim") and head_size),
        "vocabulary": number("vocab_size", "padded_vocab_size"),
        "sliding_window": window,
        "latent_size": rank and rank + number("qk_rope_head_dim"),
        "experts": number("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")
        or positive(mapping(config.get("moe")).get("num_experts")),
    }
    found = cast("ModelShape", {key: value for key, value in stated.items() if value})
    if full < layers:
        found["full_attention_layers"] = full
    return found


def _windows(config: Config) -> list[Any]:
    """Mistral's format may give a list that repeats over the layers, with null for full attention."""
    window = config.get("sliding_window")
    return listing(window) or [window or config.get("attention_chunk_size")]


def _all_layers_slide(config: Config) -> bool:
    if any(map(config.get, _OWN_LAYOUTS)):
        return False
    if kinds := listing(config.get("layer_types")):
        return all(kind == "sliding_attention" for kind in kinds)
    is_mistral_format = "n_layers" in config and "model_type" not in config
    return is_mistral_format or config.get("model_type") in _ALL_LAYERS_SLIDE


def _full_attention_layers(config: Config, layers: int, window: int) -> int:
    """Errs on the low side, since preflight may refuse a model because of this count."""
    if any(map(config.get, _OWN_LAYOUTS)):
        return 0
    # The last layers may read the cache of earlier ones.
    layers = max(layers - positive(config.get("num_kv_shared_layers")), 0)
    if kinds := listing(config.get("layer_types")) or listing(config.get("layers_block_type")):
        full = ("full_attention", "attention", "hybrid")
        return sum(kind in full or "sparse" in str(kind) for kind in kinds[:layers])
    if isinstance(pattern := config.get("hybrid_override_pattern"), str):
        return pattern.count("*")
    if slides := listing(config.get("hybrid_layer_pattern")):
        return slides[:layers].count(0)
    if kinds := listing(config.get("attn_type_list")):
        return kinds.count(1)
    linear = mapping(config.get("linear_attn_config"))
    if named := config.get("full_attn_idxs") or config.get("attn_layer_indices") or linear.get("full_attn_layers"):
        return len(listing(named))
    if every := positive(*map(config.get, _PERIODS), _FULL_ATTENTION_EVERY.get(str(config.get("model_type")))):
        return layers // every
    if any(value and key.startswith(_RECURRENT) for key, value in config.items()):
        return 0
    windows = _windows(config)
    return layers * windows.count(None) // len(windows) if window else layers


def _ropes(config: Config) -> list[Config]:
    rope = mapping(config.get("rope_parameters")) or mapping(config.get("rope_scaling"))
    # A model with several kinds of layer may have settings for each.
    return [each for each in rope.values() if isinstance(each, dict)] or [rope]


def context_lengths(config: Config) -> tuple[int, int, int]:
    """What vLLM takes by default, what the model is made for, and the most that any reading of its rope allows."""
    stated = [length for key in _LENGTHS if (length := positive(config.get(key)))]
    usual, longest = min(stated, default=0), max(stated, default=0)
    for rope in _ropes(config):
        factor = rope["factor"] if positive(rope.get("factor")) else 1
        kind = rope.get("rope_type", rope.get("type"))
        if kind not in _SCALED_ALREADY and "gemma3" not in str(config.get("model_type")):
            usual = max(usual, positive(min(stated, default=0) * factor))
        original = positive(rope.get("original_max_position_embeddings")) or max(stated, default=0)
        longest = max(longest, positive(original * factor))
    trained = max(usual, positive(config.get("model_max_length")))
    if any(rope.get("rope_type", rope.get("type")) in ("su", "longrope") for rope in _ropes(config)):
        usual = min(usual, positive(config.get("original_max_position_embeddings"), usual))
    return usual, trained, max(trained, longest)


def rope_conflicts(config: Config) -> Iterator[str]:
    for rope in _ropes(config):
        old, new = word(rope.get("type")), word(rope.get("rope_type"))
        if old and new and old != new and (old, new) not in _OLD_AND_NEW_NAMES:
            yield f"its rope settings have both `rope_type: {new}` and `type: {old}`"
        elif (new or old) == "mrope" and "mrope_section" not in rope:
            yield "its rope settings have the type mrope and no `mrope_section`"
