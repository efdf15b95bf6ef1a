"""A first service of vLLM."""

from typing import Any

from ...shared.sizes import GIB
from ..api import attention_heads
from ..api.footprint import cache_bytes
from ..api.starter import Start

_IMAGES = {"cuda": "vllm-openai", "rocm": "vllm-openai-rocm", "cpu": "vllm-openai-cpu"}
# Always written out, since the default differs between versions, and the estimate has to hold for any image.
_PERCENT = 90
_GIB_FOR_UNKNOWN_CACHE = 4


def keys(start: Start) -> dict[str, Any]:
    shape = start.model["shape"]
    args: dict[str, Any] = {"max-model-len": start.context or "auto"}
    found = {"image": {"pull": f"docker.io/vllm/{_IMAGES[start.backend]}:latest"}, "args": args}
    if not start.gpus:
        # Otherwise it claims nearly all of the RAM.
        cache = cache_bytes(shape, start.context or 0, 2, batch=start.context or 0)
        return {**found, "env": {"VLLM_CPU_KVCACHE_SPACE": cache // GIB + 1 if cache else _GIB_FOR_UNKNOWN_CACHE}}
    args["gpu-memory-utilization"] = max(min(_PERCENT, int(start.free_share * 100)), 1) / 100
    sizes = range(1, start.gpus + 1)
    tensor = max(size for size in sizes if start.gpus % size == 0 and not attention_heads.uneven(shape, size))
    if start.gpus > 1:
        args["tensor-parallel-size"] = tensor
    if tensor < start.gpus:
        args["pipeline-parallel-size"] = start.gpus // tensor
    return found
