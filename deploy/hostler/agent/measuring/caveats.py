"""The notes of a measurement: what limits its figures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...shared.types.measurements import Load, Point
    from .timings import Timing

COLD = "It did not answer within the warm-up, so it may have been measured cold. Raise --seconds."
SHARED = "Other clients used the server meanwhile, so it is faster than these figures."
OUT_OF_TIME = "The time ran out before every point had its turn. Raise --seconds, or ask for fewer points."
CLIENT_BOUND = "Hostler's own clients kept a core busy, so the server may be faster than these figures."
_UNCOUNTED = "It counts no tokens. So those of prompts are estimated, and each piece of a stream is taken for one."
_UNFINISHED = "At some points no answer ended in time, so their tokens are estimated. Raise --seconds."

_MOST = 0.5
# A tokenizer with long tokens still needs this share of a prompt's words.
_UNCUT_SHARE = 0.9
# At the end of a point, after tokens have come.
_STALL_SECONDS = 5


def too_long(length: int, context: int | None) -> str:
    room = f"its context of {context}" if context else "its context"
    return f"Prompts of {length} tokens are left out: with their template and answer, they do not fit {room}."


def of_point(point: Point, timings: Sequence[Timing], load: Load, generates: bool) -> Iterator[str]:
    """One that several points have is said once."""
    length = point["prompt_tokens"]
    where = f"With {length} prompt tokens and" if length else "With"
    where += f" {point['concurrency']} at once"
    answered = [each for each in timings if each.arrivals and each.outcome != "failed"]
    if not timings:
        yield OUT_OF_TIME
    if length is None and any(each.outcome == "too long" for each in timings):
        yield "The file's prompts that do not fit its context are left out."
    if not answered:
        if waits := [each.ended - each.sent for each in timings if each.outcome == "cut" and not point["errors"]]:
            yield f"{where}, no token came within {max(waits):.1f} s. Raise --seconds, or use shorter prompts."
        return
    if len(answered) < point["concurrency"] and not point["errors"]:
        yield f"{where}, some requests never got their turn, so first tokens take longer than shown. Raise --seconds."
    yield from _of_stall(where, timings, answered)
    if not any(each.tokens or each.prompt_tokens for each in answered):
        has_ended = any(each.outcome == "whole" for each in answered)
        yield _UNCOUNTED if has_ended else _UNFINISHED
    if length and point.get("counted_prompt_tokens", length) < length * _UNCUT_SHARE:
        yield f"It cuts prompts of {length} tokens to {point['counted_prompt_tokens']}."
    whole = [each.tokens or len(each.arrivals) for each in answered if each.outcome == "whole" and each.has_stopped]
    if generates and length and any(tokens < load["output_tokens"] * _UNCUT_SHARE for tokens in whole):
        yield f"It ends answers before their {load['output_tokens']} tokens, so prompts weigh more in the throughput."
    yield from _of_cache(point, load)


def _of_stall(where: str, timings: Sequence[Timing], answered: Sequence[Timing]) -> Iterator[str]:
    """A silence at the end is in no latency, since no token has ended it."""
    silence = max(each.ended for each in timings) - max(each.arrivals[-1] for each in answered)
    longest_wait = max(each.arrivals[0] - each.sent for each in answered)
    if silence > max(_STALL_SECONDS, 2 * longest_wait):
        yield f"{where}, no token came in the last {silence:.0f} s. See `hostler status`."


def _of_cache(point: Point, load: Load) -> Iterator[str]:
    if (share := point.get("cached_share")) is None:
        return
    if load["uses_prefix_cache"] and share < _MOST:
        yield "It took less than half of the prompts' tokens from its prefix cache."
    elif not load["uses_prefix_cache"] and share > _MOST:
        yield "It took most of the prompts' tokens from a cache, as with a long template. Prefill counts only the rest."
