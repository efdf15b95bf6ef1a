"""What vLLM holds in memory."""

import re
from typing import TYPE_CHECKING

from ...shared.sizes import GIB
from ...shared.types.models import ModelFacts
from ..api import arguments
from ..api.flag_lookup import FlagLookup
from ..api.footprint import MOST_RANKS, Footprint, Share, cache_bytes, to_number
from .spellings import CONTEXT, DATA, FRACTION, PIPELINE, PREFILL, TENSOR, among
from .tuning import offloaded_gib

if TYPE_CHECKING:
    from ..api.launch_facts import LaunchFacts

_EXTENSIBLE = "--enable-extensible-kv-cache"
_DEFAULT_FRACTION = 0.92
_DEFAULT_BATCH = 2048
# Activations, graphs and the runtime. On the CPU, the Python processes.
_HEADROOM = 3 * GIB // 2
_WIDTHS = {"float32": 4, "float": 4, "float16": 2, "half": 2, "bfloat16": 2}


def footprint(facts: "LaunchFacts") -> Footprint | None:
    model = facts.model
    if not model or not model["weight_bytes"]:
        return None
    flags = among(facts.args, facts.launch.answer)
    tensor, pipeline = flags.size(TENSOR), flags.size(PIPELINE)
    data = flags.size(DATA) * flags.size(PREFILL)
    ranks = max(1, tensor * pipeline * data // flags.size("--nnodes"))
    width = _WIDTHS.get(str(flags.value("--dtype")), 2)

    # Data-parallel replicas share out the experts, and each keeps all the rest.
    held = model["weight_bytes"] - model["expert_bytes"] * (1 - 1 / data)
    weights = int(held * _conversion(model, width) / (tensor * pipeline))
    if draft := facts.models.get(("draft",)):
        weights += draft["weight_bytes"] // tensor
    offloaded = min(weights, int((to_number(flags.value("--cpu-offload-gb")) or 0) * GIB))

    asked = flags.value(CONTEXT)
    # With -1 or auto, vLLM shortens the context until it fits.
    context = model["context_length"] if asked is None else _quantity(asked)
    cache_type = str(flags.value("--kv-cache-dtype") or "auto")
    value_bytes = width if cache_type == "auto" else _WIDTHS.get(cache_type, 1 if "8" in cache_type else 0.5)
    batch = _quantity(flags.value("--max-num-batched-tokens")) or _DEFAULT_BATCH
    cache = cache_bytes(model["shape"], context or 0, value_bytes, tensor, batch)
    cache //= pipeline * flags.size("--decode-context-parallel-size") * flags.size(PREFILL)

    pool = _quantity(flags.value("--kv-cache-memory-bytes"))
    if not facts.launch.gpus:
        pool = int((to_number(facts.env.get("VLLM_CPU_KVCACHE_SPACE")) or 0) * GIB) or pool
    is_elastic = _sizes_itself(facts, flags)
    return Footprint(
        shares=[Share(weights - offloaded, cache, _HEADROOM)] * min(ranks, MOST_RANKS),
        context=context,
        context_flag=CONTEXT,
        fraction=None if pool else to_number(flags.value(FRACTION)) or (1 if is_elastic else _DEFAULT_FRACTION),
        fraction_flag=FRACTION,
        fraction_is_of_free=is_elastic,
        cache_pool=pool,
        ram=_in_ram(facts, flags, offloaded, min(ranks, len(facts.launch.gpus) or ranks)),
        doubt=_doubt(facts, flags, model, pool),
    )


def _in_ram(facts: "LaunchFacts", flags: FlagLookup, offloaded_weights: int, local_ranks: int) -> dict[str, int]:
    gib = offloaded_gib(flags, engines=flags.size(DATA))
    if not gib and "LMCache" in str(facts.rows):
        gib = (to_number(facts.env.get("LMCACHE_MAX_LOCAL_CPU_SIZE")) or 0) * local_ranks
    parts = {"offloaded KV cache": int(gib * GIB), "offloaded weights": offloaded_weights * local_ranks}
    return {label: size for label, size in parts.items() if size}


def _doubt(facts: "LaunchFacts", flags: FlagLookup, model: ModelFacts, pool: int | None) -> str:
    if flags.value("--quantization") and not model["quantisation"]:
        return "The weights shrink as vLLM quantises them."
    if flags.any_on("--config", "--hf-overrides", "--offload-group-size", "--num-gpu-blocks-override"):
        return "Some of its flags change the sum in ways that are not counted."
    if not facts.launch.gpus and not pool:
        return f"On the CPU, only newer versions of vLLM claim RAM by {FRACTION}."
    return ""


def _conversion(model: ModelFacts, width: int) -> float:
    """Plain weights are converted to `--dtype`, whose default turns 32 bits into 16."""
    return 1 if model["quantisation"] else width / _WIDTHS.get(model["dtype"] or "", width)


def _sizes_itself(facts: "LaunchFacts", flags: FlagLookup) -> bool:
    """With the extensible KV cache, vLLM takes what is free, and its fraction is only an upper limit."""
    answer = facts.launch.answer
    is_off = flags.value(_EXTENSIBLE) is False or flags.value(arguments.opposite(_EXTENSIBLE))
    return bool(facts.launch.gpus) and not is_off and (answer is None or _EXTENSIBLE in answer["flags"])


def _quantity(value: object) -> int | None:
    """As vLLM reads it: 32k is 32,000, and 32K is 32,768."""
    found = re.fullmatch(r"(\d{1,18}(?:\.\d+)?)([kmgtKMGT]?)", str(value))
    if not found:
        return None
    unit = found[2]
    scale: int = (1024 if unit.isupper() else 1000) ** ("kmgt".index(unit.lower()) + 1) if unit else 1
    return int(float(found[1]) * scale)
