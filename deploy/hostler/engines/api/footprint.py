"""What an engine expects to hold in memory. Engines fill it in, and `memory` judges it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...shared.types.models import ModelShape
from ...shared.types.releases import Gpu

# A mistyped parallel size must not make a list of a billion shares.
MOST_RANKS = 1024
# The part of RAM that is left to the host, beside a GPU that works in RAM.
HOST_SHARE = 0.2
# Bytes per value of ggml's cache types, whose blocks of 32 values carry their scales.
GGML_WIDTHS = {
    "f32": 4,
    "f16": 2,
    "bf16": 2,
    "q8_0": 34 / 32,
    "q5_1": 24 / 32,
    "q5_0": 22 / 32,
    "q4_1": 20 / 32,
    "q4_0": 18 / 32,
    "iq4_nl": 18 / 32,
}


@dataclass(frozen=True)
class Share:
    """What one rank holds, in bytes: on its GPU, or in RAM for a service with no GPU."""

    weights: int = 0
    # The KV cache that it cannot start without.
    cache: int = 0
    # A guess at buffers and the runtime, so it is never the reason for a refusal.
    headroom: int = 0

    @property
    def total(self) -> int:
        return self.weights + self.cache + self.headroom


@dataclass(frozen=True)
class Footprint:
    # In the order of the service's GPUs. Those past the last GPU are on other hosts.
    shares: list[Share]
    # The tokens that the cache is for, and the flag that sets them.
    context: int | None = None
    context_flag: str = ""
    # The part of each GPU that the engine takes whether it needs it or not, and the flag that sets it.
    fraction: float | None = None
    fraction_flag: str = ""
    # Whether that is a part of what is free when it starts, and so shrinks beside other services.
    fraction_is_of_free: bool = False
    # The bytes that each rank sets aside for KV cache, where the user has fixed that.
    cache_pool: int | None = None
    # What else it keeps in the host's RAM, by name, such as "offloaded KV cache".
    ram: Mapping[str, int] = field(default_factory=dict)
    # Weights that are read from a mapped file as needed, and so count against nothing.
    mapped: int = 0
    # Why it may start even if the shares do not fit. With this, nothing is refused.
    doubt: str = ""


def shares_ram(gpu: Gpu, ram: int) -> bool:
    """An integrated GPU that is larger than RAM was carved out by the firmware, and is no part of it."""
    return gpu["integrated"] and gpu["vram"] <= ram


def to_number(value: object) -> float | None:
    """None for anything but a plausible size or count. A bad value is the flag check's to report."""
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number if 0 <= number < 1e15 else None


def cache_bytes(shape: ModelShape, tokens: int, value_bytes: float, tensor_ranks: int = 1, batch: int = 0) -> int:
    """One tensor rank's KV cache over all layers, or 0 if the shape does not say.

    A sliding-window layer keeps its window and one `batch`. A recurrent layer keeps nothing per token.
    """
    layers, heads = shape.get("layers", 0), shape.get("heads", 0)
    kv_heads = shape.get("kv_heads", heads)
    head_size = shape.get("head_size") or (shape.get("hidden_size", 0) // heads if heads else 0)

    def values(kv_heads: int, head_size: int) -> int:
        # Every rank keeps the whole latent vector. Ranks that outnumber the KV heads each keep a copy of one.
        return shape.get("latent_size") or 2 * head_size * max(1, kv_heads // tensor_ranks)

    full = shape.get("full_attention_layers", layers)
    window = min(tokens, shape["sliding_window"] + batch) if shape.get("sliding_window") else 0
    sliding = window * values(shape.get("window_kv_heads", kv_heads), shape.get("window_head_size", head_size))
    total = full * tokens * values(kv_heads, head_size) + (layers - full) * sliding
    return int(total * min(value_bytes, shape.get("cache_width", value_bytes)))
