"""The smoke check: does this server list what it should, and give a sane, known answer?"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from ..failure import Failure
from . import generating, routing, scoring
from .exchanges import Loading, NotReady, Transport, excerpt, fetch_json

if TYPE_CHECKING:
    from ..types.releases import Checks, Figures

__all__ = ["Loading", "NotReady", "Transport", "listed_models", "run"]

_BY_KIND = {"embedding": scoring.embedding, "rerank": scoring.rerank}


def listed_models(transport: Transport, timeout: float) -> list[str]:
    listing = fetch_json(transport, "/v1/models", timeout)
    try:
        return [str(model["id"]) for model in listing["data"]]
    except (KeyError, TypeError):
        raise Failure(f"/v1/models is not a list of models: {excerpt(json.dumps(listing))}") from None


def run(transport: Transport, checks: Checks) -> Figures:
    """Returns the figures of a server that passes, and raises for one that does not."""
    if checks.get("kind") == "gateway":
        return routing.gateway(transport, checks, listed_models(transport, checks["timeout"]))
    model = _require_listed(transport, checks)
    return _BY_KIND.get(checks.get("kind", "chat"), generating.completion)(transport, checks, model)


def _require_listed(transport: Transport, checks: Checks) -> str:
    models = listed_models(transport, checks["timeout"])
    model = checks["model"] or next(iter(models), "")
    if model not in models:
        raise Failure(
            f"/v1/models lists {excerpt(', '.join(models))}, not {model!r}. If that name is right, set `served_name`."
        )
    adapters = models
    if checks["adapters"] and checks["adapter_listing"] != "/v1/models":
        listing = fetch_json(transport, checks["adapter_listing"], checks["timeout"])
        adapters = [str(entry.get("path")) for entry in listing if isinstance(entry, dict)]
    for adapter in checks["adapters"]:
        if adapter not in adapters:
            raise Failure(f"{checks['adapter_listing']} does not list the adapter {adapter!r}.")
    return model
