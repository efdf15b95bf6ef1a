"""The smoke check: does this server list what it should, and give a sane, known answer?"""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any

from ..failure import Failure
from . import generating, pages, routing, scoring, transcribing
from .exchanges import Loading, NotReady, Transport, excerpt, fetch_json

if TYPE_CHECKING:
    from ..types.releases import Checks, Figures

__all__ = ["Loading", "NotReady", "Transport", "likeliest_first", "listed_models", "one_token", "require_ready", "run"]

_BY_KIND = {
    "embedding": scoring.embedding,
    "rerank": scoring.rerank,
    "classification": scoring.classification,
    "transcription": transcribing.transcription,
}
# A listing seldom says what a model is for, so its name decides which is asked first.
_TELLING_NAMES = {
    "rerank": "rerank|marco",
    "embedding": r"embed|minilm|\b(bge|e5|gte)\b",
    "transcription": "whisper",
}
# Asking for a model may load it.
_MOST_MODELS_TRIED = 4


def listed_models(transport: Transport, timeout: float) -> dict[str, Any]:
    """Each one's entry, by its name."""
    listing = fetch_json(transport, "/v1/models", timeout)
    try:
        return {str(model["id"]): model for model in listing["data"] or []}
    except (KeyError, TypeError):
        raise Failure(f"/v1/models is not a list of models: {excerpt(json.dumps(listing))}") from None


def require_ready(transport: Transport, checks: Checks, timeout: float) -> None:
    if checks.get("kind") == "http":
        pages.fetch(transport, checks.get("path", "/"), timeout)
    else:
        listed_models(transport, timeout)


def run(transport: Transport, checks: Checks) -> Figures:
    """Returns the figures of a server that passes, and raises for one that does not."""
    kind = checks.get("kind", "chat")
    if kind == "http":
        return pages.page(transport, checks)
    models = listed_models(transport, checks["timeout"])
    if kind == "gateway":
        return routing.gateway(transport, checks, list(models))
    _require_listed(transport, checks, models)
    ask = _BY_KIND.get(kind, generating.completion)
    if checks["model"]:
        return ask(transport, checks, checks["model"])
    failures = {}
    for model in likeliest_first(models, checks):
        try:
            return {**ask(transport, checks, model), "model": model}
        except NotReady:
            raise
        except Failure as failure:
            if len(models) == 1:
                raise
            failures[model] = failure.message
    raise Failure(
        f"It lists {len(models)} models, and none that was asked passes as `{kind}`. Name the one to ask in "
        f"`served_name`, or set `smoke.kind`. {' '.join(f'{model!r}: {why}' for model, why in failures.items())}"
    )


def one_token(transport: Transport, checks: Checks) -> None:
    """A server that does not generate gets its whole check, which is as small."""
    if checks.get("kind", "chat") not in ("chat", "base"):
        run(transport, checks)
    elif checks["model"]:
        generating.one_token(transport, checks, checks["model"])
    else:
        for model in likeliest_first(listed_models(transport, checks["timeout"]), checks)[:1]:
            generating.one_token(transport, checks, model)


def likeliest_first(models: dict[str, Any], checks: Checks) -> list[str]:
    """Those that seem to be of the kind, and among them one that a router has loaded already."""
    wanted = "chat" if checks.get("kind", "chat") in ("chat", "base") else checks["kind"]

    def rank(name: str) -> tuple[bool, bool]:
        seems = next((kind for kind, words in _TELLING_NAMES.items() if re.search(words, name.lower())), "chat")
        status = models[name].get("status")
        return seems != wanted, not (isinstance(status, dict) and status.get("value") == "loaded")

    return sorted((name for name in models if name not in checks["adapters"]), key=rank)[:_MOST_MODELS_TRIED]


def _require_listed(transport: Transport, checks: Checks, models: dict[str, Any]) -> None:
    if not models:
        raise Failure("/v1/models lists no model. If it gets its models later, use `smoke: {kind: http}`.")
    # llama.cpp lists a model once, with its other names in the entry.
    names = [*models, *(str(alias) for entry in models.values() for alias in entry.get("aliases") or [])]
    for name in filter(None, [checks["model"], *checks.get("other_names", [])]):
        if name not in names:
            raise Failure(
                f"/v1/models lists {excerpt(', '.join(models))}, not {name!r}. "
                "If that name is right, set `served_name`."
            )
    adapters = list(models)
    if checks["adapters"] and checks["adapter_listing"] != "/v1/models":
        listing = fetch_json(transport, checks["adapter_listing"], checks["timeout"])
        adapters = [str(entry.get("path")) for entry in listing if isinstance(entry, dict)]
    for adapter in checks["adapters"]:
        if adapter not in adapters:
            raise Failure(f"{checks['adapter_listing']} does not list the adapter {adapter!r}.")
