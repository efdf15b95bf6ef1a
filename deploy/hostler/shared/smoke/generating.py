"""The smoke check of a model that generates: a sane, known answer, both plain and streamed."""

from __future__ import annotations

import json
import re
import time
from typing import TYPE_CHECKING, Any

from .. import excerpts
from ..failure import Failure
from .exchanges import Transport, excerpt, exchange

if TYPE_CHECKING:
    from ..types.releases import Checks, Figures

_CHAT = "/v1/chat/completions"
_BASE = "/v1/completions"
# Tokens for a second try, when a model has spent the first on thinking.
_THINKING_BUDGET = 1024
# Events that arrive within this time came in one burst, and say nothing about the pace.
_BURST_SECONDS = 0.005


class _Reply:
    def __init__(self, route: str) -> None:
        self.route = route
        self.content = ""
        self.reasoning = ""
        self.finish: str | None = None
        self.tokens: int | None = None
        self.arrivals: list[float] = []

    def add(self, event: Any, part: str, arrived: float) -> None:
        if "error" in event:
            raise Failure(f"{self.route} reported an error: {excerpt(json.dumps(event['error']))}")
        self.tokens = (event.get("usage") or {}).get("completion_tokens", self.tokens)
        if choices := event["choices"][:1]:
            choice = choices[0]
            message = {"content": choice.get("text")} if self.route == _BASE else choice.get(part) or {}
            content = message.get("content") or ""
            reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
            self.content += content
            self.reasoning += reasoning
            self.finish = choice.get("finish_reason") or self.finish
            if content or reasoning:
                self.arrivals.append(arrived)

    @property
    def text(self) -> str:
        return self.content.strip() or self.reasoning.strip()

    def was_cut_off_thinking(self, reasons: bool) -> bool:
        """Thoughts come in a field of their own, between tags, not at all, or as plain text after a prefilled tag."""
        thinks = reasons or bool(self.reasoning) or "<think>" in self.content or not self.text
        return self.finish == "length" and thinks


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


def _complete(transport: Transport, checks: Checks, model: str, stream: bool) -> tuple[_Reply, float]:
    kind = "streamed" if stream else "plain"
    expect = (checks["expect"] or "").casefold()
    for budget in sorted({checks["max_tokens"], max(checks["max_tokens"], _THINKING_BUDGET)}):
        sent = time.monotonic()
        reply = _ask(transport, checks, model, stream, budget)
        unfinished = budget < _THINKING_BUDGET and reply.was_cut_off_thinking(checks.get("reasons", False))
        if unfinished and not reply.text:
            continue
        if flaw := degeneracy(reply.text, may_loop=reply.route == _BASE):
            raise Failure(f"The {kind} completion {flaw}: {excerpt(reply.text)}")
        if expect in reply.text.casefold():
            return reply, sent
        if not unfinished:
            break
    raise Failure(f"The {kind} completion does not contain {checks['expect']!r}: {excerpt(reply.text)}")


def _ask(transport: Transport, checks: Checks, model: str, stream: bool, budget: int) -> _Reply:
    route, prompt = _BASE if checks.get("kind") == "base" else _CHAT, checks["prompt"]
    body = {
        "model": model,
        **({"prompt": prompt} if route == _BASE else {"messages": [{"role": "user", "content": prompt}]}),
        "max_tokens": budget,
        "temperature": 0,
        "stream": stream,
        **({"stream_options": {"include_usage": True}} if stream else {}),
    }
    reply, pending, done = _Reply(route), b"", False
    try:
        for piece in exchange(transport, route, json.dumps(body).encode(), checks["timeout"]):
            pending += piece
            if not stream:
                continue
            while b"\n" in pending:
                line, _, pending = pending.partition(b"\n")
                data = line[len(b"data:") :].strip() if line.startswith(b"data:") else b""
                done = done or data == b"[DONE]"
                if data and not done:
                    reply.add(json.loads(data), "delta", time.monotonic())
        if not stream:
            reply.add(json.loads(pending), "message", time.monotonic())
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Failure(
            f"{route} did not answer in OpenAI's format: {excerpt(pending.decode(errors='replace'))}"
        ) from None
    if stream and not done and not reply.finish:
        raise Failure("The streamed completion broke off before its end.")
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
