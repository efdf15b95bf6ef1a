"""What llama.cpp holds in memory."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...shared.sizes import MIB
from ...shared.types.models import ModelFacts
from ...shared.types.releases import Gpu
from ..api.footprint import GGML_WIDTHS, Footprint, Share, cache_bytes, to_number

if TYPE_CHECKING:
    from ..api.launch_facts import LaunchFacts

_GPU_RUNTIME = 512 * MIB
_CONTEXT_PADDING = 256
# With any of these, what is meant for a GPU may end up in RAM.
_SPILLING = {"GGML_CUDA_ENABLE_UNIFIED_MEMORY", "GGML_VK_ALLOW_SYSMEM_FALLBACK", "GGML_VK_PREFER_HOST_MEMORY"}


def footprint(facts: "LaunchFacts") -> Footprint | None:
    model = facts.model
    if not model or not model["weight_bytes"]:
        return None
    shape, context = model["shape"], _context(facts, model)
    batch = int(to_number(_option(facts, "--ubatch-size", "-ub")) or 512)
    types = [_option(facts, f"--cache-type-{half}", f"-ct{half}") for half in "kv"]
    width = sum(GGML_WIDTHS.get(str(name), 2) for name in types) / 2
    cache = cache_bytes(shape, context, width, batch=context if _is_on(facts, "--swa-full") else batch)
    # The largest tensor of a batch is its logits, in 32 bits.
    buffers = min(batch, context) * (shape.get("vocabulary", 0) + shape.get("hidden_size", 0)) * 4
    draft = facts.models.get(("draft",))
    weights = model["weight_bytes"] + (draft["weight_bytes"] if draft else 0)

    on_gpus = _offloaded_part(facts, model)
    gpu_weights = int((weights - _experts_on_cpu(facts, model)) * on_gpus)
    gpu_cache = 0 if _is_off(facts, "--kv-offload", "-nkvo") else int(cache * on_gpus)
    is_mapped = not (_is_off(facts, "--mmap") or _is_on(facts, "--mlock"))
    rest = Share(0 if is_mapped else weights - gpu_weights, cache - gpu_cache, buffers)
    # The projector is read whole, onto the first GPU.
    projector = facts.launch.sizes.get(str(_option(facts, "--mmproj", "-mm")), 0)
    shares, ram = [replace(rest, weights=rest.weights + projector)], {}
    if facts.launch.gpus:
        shares = [
            Share(int(gpu_weights * part), int(gpu_cache * part), buffers + _GPU_RUNTIME if part else 0)
            for part in _split(facts)
        ]
        ram = {"weights": rest.weights, "KV cache": rest.cache}
        if _is_off(facts, "--mmproj-offload"):
            ram["projector"] = projector
        else:
            shares[0] = replace(shares[0], weights=shares[0].weights + projector)
    mapped = weights - gpu_weights if is_mapped else 0
    return Footprint(shares, context, "--ctx-size", ram=ram, mapped=mapped, doubt=_doubt(facts))


def _option(facts: "LaunchFacts", *spellings: str) -> Any:
    """A flag, or else the variable that stands for it."""
    value = facts.value(*spellings)
    return facts.env.get("LLAMA_ARG_" + spellings[0][2:].upper().replace("-", "_")) if value is None else value


def _is_on(facts: "LaunchFacts", *spellings: str) -> bool:
    return str(_option(facts, *spellings)).lower() in ("true", "on", "1")


def _is_off(facts: "LaunchFacts", flag: str, *negatives: str) -> bool:
    return str(_option(facts, flag)).lower() in ("false", "off", "0") or _is_on(facts, f"--no-{flag[2:]}", *negatives)


def _fits_itself(facts: "LaunchFacts") -> bool:
    # Unquoted `false` passes nothing, since there is no --no-fit.
    return _option(facts, "--fit", "-fit") not in ("false", "off", "0", "disabled")


def _context(facts: "LaunchFacts", model: ModelFacts) -> int:
    asked, trained = to_number(_option(facts, "--ctx-size", "-c")), model["context_length"] or 4096
    if asked is None and _fits_itself(facts):
        # It shortens a context that is left to it, down to this.
        asked = min(trained, to_number(_option(facts, "--fit-ctx", "-fitc")) or 4096)
    return -(-int(asked or trained) // _CONTEXT_PADDING) * _CONTEXT_PADDING


def _gpu_layers(facts: "LaunchFacts") -> Any:
    return _option(facts, "--n-gpu-layers", "--gpu-layers", "-ngl")


def _offloaded_part(facts: "LaunchFacts", model: ModelFacts) -> float:
    if not facts.launch.gpus:
        return 0
    count, layers = to_number(_gpu_layers(facts)), model["shape"].get("layers")
    # The output layer counts as one more.
    return 1 if count is None else min(1, count / ((layers or 0) + 1))


def _experts_on_cpu(facts: "LaunchFacts", model: ModelFacts) -> float:
    if _is_on(facts, "--cpu-moe", "-cmoe"):
        return model["expert_bytes"]
    count = to_number(_option(facts, "--n-cpu-moe", "-ncmoe")) or 0
    return model["expert_bytes"] * min(1, count / (model["shape"].get("layers") or 1))


def _split(facts: "LaunchFacts") -> list[float]:
    gpus = facts.launch.gpus
    # On Vulkan it leaves an integrated GPU idle beside a card, and does not count it in its flags.
    has_cards = facts.launch.backend == "vulkan" and not all(gpu["integrated"] for gpu in gpus)
    working = [gpu for gpu in gpus if not (has_cards and gpu["integrated"])]
    parts = iter(_parts(facts, working))
    return [next(parts, 0) if gpu in working else 0 for gpu in gpus]


def _parts(facts: "LaunchFacts", gpus: list[Gpu]) -> list[float]:
    if _option(facts, "--split-mode", "-sm") == "none":
        main = to_number(_option(facts, "--main-gpu", "-mg")) or 0
        return [float(index == main) for index in range(len(gpus))]
    words = str(_option(facts, "--tensor-split", "-ts")).replace("/", ",").split(",")
    asked = [to_number(word) or 0 for word in words][: len(gpus)]
    sizes = [float(gpu["vram"]) for gpu in gpus]
    parts = asked if any(asked) else sizes if all(sizes) else [1.0] * len(gpus)
    return [part / sum(parts) for part in parts]


def _doubt(facts: "LaunchFacts") -> str:
    if not facts.launch.gpus:
        return ""
    if _gpu_layers(facts) in (None, "auto", "-1") and _fits_itself(facts):
        return "With no --n-gpu-layers, llama.cpp moves what does not fit to the CPU, which is far slower."
    if len(facts.launch.gpus) > 1 and _option(facts, "--n-cpu-moe", "-ncmoe"):
        return "--n-cpu-moe relieves the first GPUs only, and is counted as if it relieved all alike."
    if facts.value("--override-tensor", "-ot", "--device", "-dev", "--rpc") or _SPILLING & facts.env.keys():
        return "Some of its settings place tensors in ways that are not counted."
    return ""
