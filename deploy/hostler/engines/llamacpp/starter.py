"""A first service of llama.cpp."""

from typing import Any

from ..api.starter import Start

_IMAGE = "ghcr.io/ggml-org/llama.cpp:server"
_EVERY_LAYER = 999
_SWITCHES = {"embedding": "embeddings", "rerank": "reranking"}


def keys(start: Start) -> dict[str, Any]:
    args: dict[str, Any] = {"ctx-size": start.context} if start.context else {}
    if start.gpus:
        # Left to itself, it moves what does not fit to the CPU, and is then slow for no visible reason.
        args["n-gpu-layers"] = _EVERY_LAYER
    if switch := _SWITCHES.get(start.model["kind"] or ""):
        args[switch] = True
    return {"image": {"pull": f"{_IMAGE}-{start.backend}" if start.gpus else _IMAGE}, "args": args}
