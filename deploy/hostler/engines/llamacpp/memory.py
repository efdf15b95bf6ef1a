"""What llama.cpp holds in memory."""

from typing import TYPE_CHECKING, Any

from ...preflight.footprint import GGML_WIDTHS, MIB, Footprint, Share, cache_bytes, to_number
from ...shared.types.models import ModelFacts

if TYPE_CHECKING:
    from ...preflight.case import Case

_GPU_RUNTIME = 512 * MIB
_CONTEXT_PADDING = 256


def footprint(case: "Case") -> Footprint | None:
    model = case.model
    if not model or not model["weight_bytes"]:
        return None
    shape, context = model["shape"], _context(case, model)
    batch = int(to_number(_option(case, "--ubatch-size", "-ub")) or 512)
    types = [_option(case, f"--cache-type-{half}", f"-ct{half}") for half in "kv"]
    width = sum(GGML_WIDTHS.get(str(name), 2) for name in types) / 2
    cache = cache_bytes(shape, context, width, batch=context if _is_on(case, "--swa-full") else batch)
    # The largest tensor of a batch is its logits, in 32 bits.
    buffers = min(batch, context) * (shape.get("vocabulary", 0) + shape.get("hidden_size", 0)) * 4
    draft = case.models.get(("draft",))
    weights = model["weight_bytes"] + (draft["weight_bytes"] if draft else 0)

    on_gpus = _offloaded_part(case, model)
    gpu_weights = int((weights - _experts_on_cpu(case, model)) * on_gpus)
    gpu_cache = 0 if _is_off(case, "--kv-offload", "-nkvo") else int(cache * on_gpus)
    is_mapped = not (_is_off(case, "--mmap") or _is_on(case, "--mlock"))
    rest = Share(0 if is_mapped else weights - gpu_weights, cache - gpu_cache, buffers)
    shares, ram = [rest], {}
    if case.launch.gpus:
        shares = [
            Share(int(gpu_weights * part), int(gpu_cache * part), buffers + _GPU_RUNTIME if part else 0)
            for part in _split(case)
        ]
        ram = {"weights": rest.weights, "KV cache": rest.cache}
    mapped = weights - gpu_weights if is_mapped else 0
    return Footprint(shares, context, "--ctx-size", ram=ram, mapped=mapped, doubt=_doubt(case))


def _option(case: "Case", *spellings: str) -> Any:
    """A flag, or else the variable that stands for it."""
    value = case.value(*spellings)
    return case.env.get("LLAMA_ARG_" + spellings[0][2:].upper().replace("-", "_")) if value is None else value


def _is_on(case: "Case", *spellings: str) -> bool:
    return str(_option(case, *spellings)).lower() in ("true", "on", "1")


def _is_off(case: "Case", flag: str, *negatives: str) -> bool:
    return str(_option(case, flag)).lower() in ("false", "off", "0") or _is_on(case, f"--no-{flag[2:]}", *negatives)


def _fits_itself(case: "Case") -> bool:
    # Unquoted `false` passes nothing, since there is no --no-fit.
    return _option(case, "--fit", "-fit") not in ("false", "off", "0", "disabled")


def _context(case: "Case", model: ModelFacts) -> int:
    asked, trained = to_number(_option(case, "--ctx-size", "-c")), model["context_length"] or 4096
    if asked is None and _fits_itself(case):
        # It shortens a context that is left to it, down to this.
        asked = min(trained, to_number(_option(case, "--fit-ctx", "-fitc")) or 4096)
    return -(-int(asked or trained) // _CONTEXT_PADDING) * _CONTEXT_PADDING


def _gpu_layers(case: "Case") -> Any:
    return _option(case, "--n-gpu-layers", "--gpu-layers", "-ngl")


def _offloaded_part(case: "Case", model: ModelFacts) -> float:
    if not case.launch.gpus:
        return 0
    count, layers = to_number(_gpu_layers(case)), model["shape"].get("layers")
    # The output layer counts as one more.
    return 1 if count is None else min(1, count / ((layers or 0) + 1))


def _experts_on_cpu(case: "Case", model: ModelFacts) -> float:
    if _is_on(case, "--cpu-moe", "-cmoe"):
        return model["expert_bytes"]
    count = to_number(_option(case, "--n-cpu-moe", "-ncmoe")) or 0
    return model["expert_bytes"] * min(1, count / (model["shape"].get("layers") or 1))


def _split(case: "Case") -> list[float]:
    gpus = case.launch.gpus
    if _option(case, "--split-mode", "-sm") == "none":
        main = to_number(_option(case, "--main-gpu", "-mg")) or 0
        return [float(index == main) for index in range(len(gpus))]
    words = str(_option(case, "--tensor-split", "-ts")).replace("/", ",").split(",")
    asked = [to_number(word) or 0 for word in words][: len(gpus)]
    parts = asked if any(asked) else [float(gpu["vram"] or 1) for gpu in gpus]
    return [part / sum(parts) for part in parts]


def _doubt(case: "Case") -> str:
    if not case.launch.gpus:
        return ""
    if _gpu_layers(case) in (None, "auto", "-1") and _fits_itself(case):
        return "With no --n-gpu-layers, llama.cpp moves what does not fit to the CPU, which is far slower."
    if len(case.launch.gpus) > 1 and _option(case, "--n-cpu-moe", "-ncmoe"):
        return "--n-cpu-moe relieves the first GPUs only, and is counted as if it relieved all alike."
    if case.value("--override-tensor", "-ot", "--device", "-dev", "--rpc") or (
        "GGML_CUDA_ENABLE_UNIFIED_MEMORY" in case.env
    ):
        return "Some of its settings place tensors in ways that are not counted."
    return ""
