"""Tries an ability with real requests."""

from __future__ import annotations

import json
import re
import time
from typing import TYPE_CHECKING, Any

from ...shared.smoke.exchanges import excerpt
from . import samples, statements
from .subject import Subject, at, count, lacking, unknown, works

if TYPE_CHECKING:
    from ...shared.types.proofs import Standing

_CALL_TOKENS, _THINKING_TOKENS = 64, 1024
# A draft is sure of what comes next here, and one that is unsure may propose nothing.
_EASY_TEXT = "Repeat this: " + "one two three four five, " * 4
_DRAFT_TOKENS = 32
# vLLM adds a request to its counters a moment after it has answered.
_COUNTER_TRIES, _COUNTER_SECONDS = 10, 0.2


def key(subject: Subject) -> Standing:
    if subject.kind == "http":
        return unknown("With `kind: http`, it is not known which request needs the key.")
    status = subject.status_without_key()
    if status == 200:
        return lacking("It answers a request that has no key.")
    return works() if status < 500 else unknown(f"A request with no key got {status}.")


def vision(subject: Subject) -> Standing:
    """A server may drop the image and answer all the same, and then its prompt is no longer."""
    seen = _prompt_tokens(subject.chat(samples.question_with_image(), 1))
    plain = _prompt_tokens(subject.chat(samples.IMAGE_QUESTION, 1))
    return lacking("It drops the image from a request.") if seen and plain and seen <= plain else works()


def _prompt_tokens(reply: Any) -> int | None:
    return count(at(reply, "usage", "prompt_tokens"))


def tools(subject: Subject, context: int | None) -> Standing:
    message = _ask_for_a_call(subject, context)
    text = str(at(message, "content") or "")
    # A model may choose to answer in words, and is then made to call. That would hide a parser that missed a call.
    if not at(message, "tool_calls") and not (samples.TOOL_NAME in text and re.search(r"[{<(]", text)):
        message = _ask_for_a_call(subject, context, tool_choice="required")
    call = at(message, "tool_calls", 0, "function")
    if call is None:
        return lacking(f"Asked to call a tool, it answers in text: {excerpt(text)}")
    try:
        is_sound = at(call, "name") == samples.TOOL_NAME and isinstance(json.loads(at(call, "arguments")), dict)
    except (TypeError, ValueError):
        is_sound = False
    return works() if is_sound else lacking(f"Its tool call is malformed: {excerpt(json.dumps(call))}")


def _ask_for_a_call(subject: Subject, context: int | None, **more: object) -> Any:
    reply = subject.chat(samples.TOOL_QUESTION, _CALL_TOKENS, tools=samples.TOOLS, **more)
    room = min(_THINKING_TOKENS, context - (_prompt_tokens(reply) or 0) - 1) if context else _THINKING_TOKENS
    if at(reply, "choices", 0, "finish_reason") == "length" and room > _CALL_TOKENS:
        reply = subject.chat(samples.TOOL_QUESTION, room, tools=samples.TOOLS, **more)
    return at(reply, "choices", 0, "message")


def draft(subject: Subject) -> Standing:
    reply = subject.infer(_EASY_TEXT, _DRAFT_TOKENS)
    if isinstance(timings := at(reply, "timings"), dict):  # llama.cpp
        return _judge_draft(count(timings.get("draft_n")), count(timings.get("draft_n_accepted")))
    if (ran := at(reply, "usage", "spec_decode_ran")) is not None:  # lucebox
        return _judge_draft(ran, at(reply, "usage", "accept_rate"))
    if "vllm:spec_decode" in subject.metrics():
        return _judge_draft(*_vllm_counters(subject))
    # The model itself gives one token of each step.
    length = at(statements.sglang_settings(subject), "internal_states", 0, "avg_spec_accept_length")
    if isinstance(length, (int, float)):
        return _judge_draft(True, length > 1)
    return unknown("It does not count what its draft proposes.")


def _vllm_counters(subject: Subject) -> tuple[float, float]:
    for _ in range(_COUNTER_TRIES):
        metrics = subject.metrics()
        drafted, accepted = (
            sum(map(float, re.findall(rf"(?m)^vllm:spec_decode_num_{name}_tokens_total\b.* ([\d.e+]+)$", metrics)))
            for name in ("draft", "accepted")
        )
        if accepted:
            break
        time.sleep(_COUNTER_SECONDS)
    return drafted, accepted


def _judge_draft(drafted: object, accepted: object) -> Standing:
    if not drafted:
        return lacking("It drafted no token.")
    return works() if accepted else lacking("The model accepted none of the tokens that were drafted.")
