"""Which smoke check suits a service."""

from collections.abc import Mapping
from typing import Any

from ..shared.types.models import ModelKind

_TASKS: dict[str, ModelKind] = {"embed": "embedding", "embedding": "embedding", "score": "rerank", "classify": "rerank"}


def of_flags(args: Mapping[str, Any], env: Mapping[str, str]) -> ModelKind | None:
    """What the flags make of a model that could do more than one thing."""
    flags = {flag.replace("_", "-"): value for flag, value in args.items() if value}
    switches = {name for name, value in env.items() if value.lower() in ("1", "true", "on", "enabled")}
    if flags.keys() & {"--rerank", "--reranking"} or flags.get("--pooling") == "rank":
        return "rerank"
    # This is how vLLM is told that a generating model, such as Qwen3-Reranker, is to score.
    overrides = [value for flag, value in flags.items() if flag.startswith("--hf-overrides")]
    if "LLAMA_ARG_RERANKING" in switches or "ForSequenceClassification" in str(overrides):
        return "rerank"
    if "generate" in (flags.get("--runner"), flags.get("--task")):
        return "chat"
    if task := _TASKS.get(str(flags.get("--convert") or flags.get("--task"))):
        return task
    embeds = flags.keys() & {"--embedding", "--embeddings", "--is-embedding"} or flags.get("--runner") == "pooling"
    return "embedding" if embeds or "LLAMA_ARG_EMBEDDINGS" in switches else None


def choose(flagged: ModelKind | None, read: ModelKind | None, flags_decide: bool) -> ModelKind:
    """vLLM and SGLang use one flag for both embedding and reranking, so with them the model tells which."""
    if flagged == "chat":
        return "base" if read == "base" else "chat"
    if flagged and (flags_decide or read != "rerank"):
        return flagged
    return read or "chat"
