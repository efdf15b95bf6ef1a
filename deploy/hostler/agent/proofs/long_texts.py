"""Whether a server takes a text of so many tokens. The text grows in steps, for as long as that stays cheap."""

from __future__ import annotations

import time
from itertools import count as counting
from typing import TYPE_CHECKING

from ...shared.smoke.exchanges import Refused
from .subject import Subject, at, count, lacking, offered, works

if TYPE_CHECKING:
    from ...shared.types.proofs import Standing

# One token each in the usual vocabularies. Each step has its own, so that no cache shortens it.
_WORDS = ("a", "the", "of", "and", "in", "to", "is")
_FIRST_STEP, _GROWTH = 64, 4
# A step that is expected to take longer is left out, if the engine has given its word.
_MOST_SECONDS = 30
# Such a server may read a prompt a token at a time.
_LEAST_TOKENS_PER_SECOND = 2
# Whatever it costs, a text that is embedded gets past llama.cpp's default batch of 512. It refuses one at once.
_ALWAYS_EMBEDDED = 1024
# For the answer's token, and for a template of unknown length where the server counts no tokens.
_SPARE, _UNCOUNTED = 8, 128
_CUT_SHARE = 0.9


def takes(subject: Subject, wanted: int, stated: int | None) -> Standing:
    """`stated` is the context that the engine says a request gets."""
    if stated and stated < wanted:
        return lacking(f"One request gets {stated} tokens, and `smoke.context` asks for {wanted}.")
    if stated and subject.speed and subject.speed < _LEAST_TOKENS_PER_SECOND:
        return offered()
    goal, is_generating = wanted - _SPARE, subject.kind in ("chat", "base")
    # The tokens around the text, and those of each word.
    around, each = (_send(subject, "a") or _UNCOUNTED) - 1, 1.0
    reached, seconds = 0, 0.0
    for step in counting():
        size = min(_FIRST_STEP * _GROWTH**step, goal)
        is_owed = not stated or not reached or (not is_generating and size <= _ALWAYS_EMBEDDED)
        if not is_owed and seconds * size / reached > min(_MOST_SECONDS, subject.timeout / 2):
            return offered(f"It was tried up to {reached} tokens.")
        words, began = max(int((size - around) / each), 1), time.monotonic()
        try:
            read = _send(subject, " ".join([_WORDS[step % len(_WORDS)]] * words))
        except Refused as refusal:
            return lacking(f"It refuses a text of about {size} tokens, of the {wanted} that it should take. {refusal}")
        if read and read < (around + words) * _CUT_SHARE:
            return lacking(f"It cuts a text of about {size} tokens to {read}.")
        if size == goal:
            break
        each = max((read - around) / words, 1) if read else each
        reached, seconds = read or size, time.monotonic() - began
    return works()


def _send(subject: Subject, text: str) -> int | None:
    """The tokens that the server has read."""
    usage = at(subject.infer(text), "usage")
    return count(at(usage, "prompt_tokens")) or count(at(usage, "total_tokens"))
