"""The smoke check of a model that generates: a sane, known answer, both plain and streamed."""

from __future__ import annotations

import re
import time
from typing import TYPE_CHECKING

from .. import excerpts
from ..failure import Failure
from .exchanges import Transport, excerpt
from .replies import BASE, Reply

if TYPE_CHECKING:
    from ..types.releases import Checks, Figures

# Tokens for a second try, when a model has spent the first on thinking.
_THINKING_BUDGET = 1024
# Events that arrive within this time came in one burst, and say nothing about the pace.
_BURST_SECONDS = 0.005


def completion(transport: Transport, checks: Checks, model: str) -> Figures:
    # The plain request goes first, so that the streamed one, which is timed, meets a warm server.
    _complete(transport, checks, model, stream=False)
    reply, sent = _complete(transport, checks, model, stream=True)
    first, last = reply.arrivals[0], reply.arrivals[-1]
    tokens = reply.tokens or len(reply.arrivals)
    # After a burst, the whole request is timed instead.
    speed = (tokens - 1) / (last - first) if last - first > _BURST_SECONDS else tokens / max(last - sent, 1e-6)
    return {
        "answer": excerpts.shorten(reply.text, 1000),
        "ready_seconds": None,
        "first_token_seconds": round(first - sent, 3),
        "tokens_per_second": round(speed, 2),
    }


def one_token(transport: Transport, checks: Checks, model: str) -> None:
    """What it says is not judged."""
    _ask(transport, {**checks, "prompt": "Hi"}, model, stream=False, budget=1)


def _complete(transport: Transport, checks: Checks, model: str, stream: bool) -> tuple[Reply, float]:
    kind = "streamed" if stream else "plain"
    expect = (checks["expect"] or "").casefold()
    for budget in sorted({checks["max_tokens"], max(checks["max_tokens"], _THINKING_BUDGET)}):
        sent = time.monotonic()
        reply = _ask(transport, checks, model, stream, budget)
        unfinished = budget < _THINKING_BUDGET and reply.was_cut_off_thinking(checks.get("reasons", False))
        if unfinished and not reply.text:
            continue
        if flaw := degeneracy(reply.text, may_loop=reply.route == BASE):
            raise Failure(f"The {kind} completion {flaw}: {excerpt(reply.text)}")
        if expect in reply.text.casefold():
            return reply, sent
        if not unfinished:
            break
    raise Failure(f"The {kind} completion does not contain {checks['expect']!r}: {excerpt(reply.text)}")


def _ask(transport: Transport, checks: Checks, model: str, stream: bool, budget: int) -> Reply:
    reply = Reply(checks)
    body = reply.request(model, [{"role": "user", "content": checks["prompt"]}], budget, stream)
    reply.receive(transport, body, checks["timeout"])
    return reply


def degeneracy(text: str, may_loop: bool = False) -> str | None:
    """What is wrong with an answer, if it is the kind that a broken kernel or quantisation gives."""
    if not text:
        return "is empty"
    if not any(character.isalnum() for character in text):
        return "has no letter or digit"
    if text.count("\ufffd") > 2 or re.search(r"[\x00-\x08\x0e-\x1a]", text):
        return "is not text"
    # A sound base model that is decoded greedily soon says a phrase over and over.
    loops = not may_loop and re.search(r"(?s)([^\W\d_].{1,24}?)\1{4}", text + " ")
    if loops or re.search(r"([^\s\d=*#_.-])\1{7}", text):
        return "repeats itself"
    return None
