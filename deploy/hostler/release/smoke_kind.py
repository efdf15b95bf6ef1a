"""Which smoke check suits a service."""

from collections.abc import Mapping
from typing import Any

from ..engines.api.engine import Engine
from ..shared.types.models import ModelFacts, ModelKind
from ..shared.types.releases import SmokeKind


def of_flags(engine: Engine, args: Mapping[str, Any], env: Mapping[str, str]) -> ModelKind | None:
    return engine.kind_by_flags({flag.replace("_", "-"): value for flag, value in args.items() if value}, env)


def of_model(facts: ModelFacts) -> SmokeKind | None:
    architecture = facts["architecture"] or ""
    if architecture.startswith("Whisper"):
        return "transcription"
    return facts["kind"] or ("classification" if architecture.endswith("ForSequenceClassification") else None)


def choose(engine: Engine, args: Mapping[str, Any], env: Mapping[str, str], read: SmokeKind | None) -> SmokeKind:
    """`read` is what the model's files say. It decides where the engine has no flag for reranking alone."""
    if engine.only_chats:
        return "chat"
    flagged = of_flags(engine, args, env)
    # The flags for pooling are a classifier's too.
    if read == "transcription" or (
        read == "classification" and not {"embed", "embedding"} & set(map(str, args.values()))
    ):
        return read
    if flagged == "chat":
        return "base" if read == "base" else "chat"
    if flagged and ("rerank" in engine.model_flags.needed_for or read != "rerank"):
        return flagged
    return read or "chat"
