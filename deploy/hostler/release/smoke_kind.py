"""Which smoke check suits a service."""

from collections.abc import Mapping
from typing import Any

from ..engines.api.engine import Engine
from ..shared.types.models import ModelKind


def of_flags(engine: Engine, args: Mapping[str, Any], env: Mapping[str, str]) -> ModelKind | None:
    return engine.kind_by_flags({flag.replace("_", "-"): value for flag, value in args.items() if value}, env)


def choose(engine: Engine, flagged: ModelKind | None, read: ModelKind | None) -> ModelKind:
    """`read` is what the model's files say. It decides where the engine has no flag for reranking alone."""
    if engine.only_chats:
        return "chat"
    if flagged == "chat":
        return "base" if read == "base" else "chat"
    if flagged and ("rerank" in engine.model_flags.needed_for or read != "rerank"):
        return flagged
    return read or "chat"
