"""The smoke checks of models that embed, rerank or classify: sound numbers, which tell two texts apart."""

from __future__ import annotations

import json
import math
import time
from typing import TYPE_CHECKING, Any

from ..failure import Failure
from .exchanges import Refused, Transport, excerpt, fetch_json
from .figures import timed

if TYPE_CHECKING:
    from ..types.releases import Checks, Figures

_EMBEDDINGS = "/v1/embeddings"
_RERANK = "/v1/rerank"
_QUERY = "What is the capital of France?"
# The related one comes last, so that a server that keeps the order does not pass.
_TEXTS = ["Knead the dough and let it rise overnight.", "The capital of France is Paris."]


def embedding(transport: Transport, checks: Checks, model: str) -> Figures:
    sent = time.monotonic()
    reply = fetch_json(transport, _EMBEDDINGS, checks["timeout"], {"model": model, "input": [_QUERY, *_TEXTS]})
    try:
        rows = sorted(reply["data"], key=lambda row: row.get("index", 0))
        query, unrelated, related = vectors = [[_number(value) for value in row["embedding"]] for row in rows]
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise Failure(f"{_EMBEDDINGS} did not answer with three vectors of numbers: {_shown(reply)}") from None
    norms = [math.hypot(*vector) for vector in vectors]
    if len({len(vector) for vector in vectors}) > 1 or not all(0 < norm < math.inf for norm in norms):
        raise Failure(f"{_EMBEDDINGS} gave vectors that are empty, zero or of different lengths.")
    far, near = (
        sum(a / norms[0] * b / norm for a, b in zip(query, vector))
        for vector, norm in ((unrelated, norms[1]), (related, norms[2]))
    )
    return _judge(_EMBEDDINGS, checks, near, far, f"{len(query)} dimensions; ", sent)


def rerank(transport: Transport, checks: Checks, model: str) -> Figures:
    sent = time.monotonic()
    reply = fetch_json(transport, _RERANK, checks["timeout"], {"model": model, "query": _QUERY, "documents": _TEXTS})
    try:
        # SGLang answers with a bare list, and calls the number `score`.
        rows = reply if isinstance(reply, list) else reply["results"]
        scores = {row["index"]: _number(row.get("relevance_score", row.get("score"))) for row in rows}
        far, near = scores[0], scores[1]
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise Failure(f"{_RERANK} did not answer with a score for each document: {_shown(reply)}") from None
    return _judge(_RERANK, checks, near, far, "", sent)


def classification(transport: Transport, checks: Checks, model: str) -> Figures:
    """Its labels may be anything, so only `smoke.expect` can give it a known answer."""
    sent, texts = time.monotonic(), [checks["prompt"], _TEXTS[0]]
    route, reply = classify(transport, checks["timeout"], {"model": model, "input": texts})
    try:
        rows = sorted(reply["data"], key=lambda row: row.get("index", 0))
        asked, other = ([_number(value) for value in row["probs"]] for row in rows)
        answer = f"{rows[0].get('label')} ({max(asked):.3g}), of {len(asked)} classes"
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise Failure(f"{route} did not answer with the classes of each text: {_shown(reply)}") from None
    if checks["expect"] != "" and asked == other:
        raise Failure(f"{route} cannot tell texts apart: both are {answer}.")
    if (checks["expect"] or "").casefold() not in str(rows[0].get("label")).casefold():
        raise Failure(f"{route} gives the label {rows[0].get('label')!r}, not {checks['expect']!r}.")
    return timed(answer, sent)


def classify(transport: Transport, timeout: float, request: object) -> tuple[str, Any]:
    """SGLang has the first route, and vLLM the second."""
    try:
        return "/v1/classify", fetch_json(transport, "/v1/classify", timeout, request)
    except Refused as refusal:
        if refusal.status != 404:
            raise
    return "/classify", fetch_json(transport, "/classify", timeout, request)


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not math.isfinite(value):
        raise ValueError(value)
    return float(value)


def _shown(reply: Any) -> str:
    return excerpt(json.dumps(reply))


def _judge(route: str, checks: Checks, near: float, far: float, lead: str, sent: float) -> Figures:
    scores = f"a related text scores {near:.3g} and an unrelated one {far:.3g}"
    if checks["expect"] != "" and near <= far:
        raise Failure(f"{route} cannot tell texts apart: {scores}.")
    return timed(lead + scores, sent)
