"""From the timings of one point's requests to its figures, and how far each can be trusted.

Tokens and requests that follow each other are alike, so they are no independent samples. The point's time is divided
into a few sections of whole rounds instead, and a figure's spread comes from how its sections differ from it.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .timings import Timing, tokens_per_piece

if TYPE_CHECKING:
    from ...shared.types.measurements import FigureName, Point

# Student's t for 95%, by the number of sections. More of them would be shorter, and so less independent.
_T = {3: 4.303, 4: 3.182, 5: 2.776}
_DIGITS = 5


class Samples:
    """`usual_size` is the tokens in a piece of output, where no request of this point shows that."""

    def __init__(self, timings: Sequence[Timing], usual_size: float, counts_cached: bool) -> None:
        # Each starts with its time. Then come the wait and the tokens that were read or made in it.
        self._firsts: list[tuple[float, float, float]] = []
        self._gaps: list[tuple[float, float, float]] = []
        self._output: list[tuple[float, float]] = []
        usual_size = tokens_per_piece(timings) or usual_size
        # A request that is cut has no count, so its guess is put right by the others'.
        ratios = [each.prompt_tokens / each.guessed_prompt_tokens for each in timings if each.prompt_tokens]
        scale = statistics.median(ratios or [1.0])
        for timing in timings:
            if timing.outcome not in ("whole", "cut") or not (steps := timing.steps(usual_size)):
                continue
            read = timing.prompt_tokens or timing.guessed_prompt_tokens * scale
            read -= 0 if counts_cached else min(timing.cached_tokens or 0, read - 1)
            self._firsts.append((steps[0][0], steps[0][0] - timing.sent, read))
            self._gaps += [(now, now - before, size) for (before, _), (now, size) in zip(steps, steps[1:])]
            self._output += steps

    def latencies(self, start: float, end: float) -> dict[FigureName, float]:
        figures: dict[FigureName, float] = {}
        if firsts := [(wait, read) for at, wait, read in self._firsts if start < at <= end]:
            waits = sorted(wait for wait, _ in firsts)
            figures["prefill_tokens_per_second"] = statistics.median(read / wait for wait, read in firsts)
            figures["first_token_seconds"] = _quantile(waits, 0.5)
            figures["first_token_p95_seconds"] = _quantile(waits, 0.95)
        if gaps := [each for each in self._gaps if start < each[0] <= end]:
            # Tokens that come together share the wait before them.
            waits = sorted(wait / size for _, wait, size in gaps)
            figures["between_tokens_seconds"] = _quantile(waits, 0.5)
            figures["between_tokens_p95_seconds"] = _quantile(waits, 0.95)
        return figures

    def decode(self, start: float, end: float) -> dict[FigureName, float]:
        gaps = [each for each in self._gaps if start < each[0] <= end]
        seconds = sum(wait for _, wait, _ in gaps)
        return {"decode_tokens_per_second": sum(size for _, _, size in gaps) / seconds} if gaps else {}

    def throughput(self, start: float, end: float) -> dict[FigureName, float]:
        tokens = sum(size for at, size in self._output if start < at <= end)
        return {"total_tokens_per_second": tokens / (end - start)} if tokens else {}


def fill_in(point: Point, timings: Sequence[Timing], usual_size: float, counts_cached: bool) -> None:
    timings = [each for each in timings if each.outcome != "too long"]
    if not timings:
        return
    failed = [each for each in timings if each.outcome == "failed"]
    point["requests"] = sum(each.outcome != "cut" or bool(each.arrivals) for each in timings)
    point["errors"], point["first_error"] = len(failed), failed[0].error if failed else None
    _add_counts(point, timings)

    samples = Samples(timings, usual_size, counts_cached)
    start, end = min(each.sent for each in timings), max(each.ended for each in timings)
    whole = [each for each in timings if each.outcome == "whole"]
    ends = sorted(each.ended for each in whole)
    round_ends = ends[point["concurrency"] - 1 :: point["concurrency"]]
    # A round that is cut off has waited for its prefill and lacks its tokens. But a server that stood still must show.
    last = round_ends[-1] if round_ends and round_ends[-1] - start > end - round_ends[-1] else end
    # By a round's end, the clients ahead have had their next prefill. So throughput starts at a round's end too.
    first = round_ends[0] if point["concurrency"] > 1 and len(round_ends) > 1 else start
    # An answer that is cut has waited for those prefills too, and lacks its tokens.
    decoded = Samples(whole, usual_size, counts_cached) if last in round_ends else samples
    figures = {**samples.latencies(start, end), **decoded.decode(start, end), **samples.throughput(first, last)}
    sections = [
        {**samples.latencies(*each), **decoded.decode(*each), **samples.throughput(*each)}
        for each in _sections(start, round_ends, last)
    ]
    for name, value in figures.items():
        point["figures"][name] = _rounded(value)
        if interval := spread(value, [each[name] for each in sections if name in each]):
            point["spread"][name] = interval


def _add_counts(point: Point, timings: Sequence[Timing]) -> None:
    if read := [each.prompt_tokens for each in timings if each.prompt_tokens]:
        point["counted_prompt_tokens"] = statistics.median_low(read)
    if made := [each.tokens for each in timings if each.tokens and each.outcome == "whole"]:
        point["counted_output_tokens"] = statistics.median_low(made)
    told = [(each.cached_tokens, each.prompt_tokens or 0) for each in timings if each.cached_tokens is not None]
    if total := sum(tokens for _, tokens in told):
        point["cached_share"] = round(sum(cached for cached, _ in told) / total, 3)


def _sections(start: float, round_ends: list[float], last: float) -> list[tuple[float, float]]:
    """A round is as many whole answers as there are clients."""
    number = min(len(round_ends), max(_T))
    edges = [start, *(round_ends[len(round_ends) * index // number - 1] for index in range(1, number)), last]
    return list(zip(edges, edges[1:]))


def spread(value: float, sections: Sequence[float]) -> list[float] | None:
    """A 95% confidence interval. It is worked out in ratios, as no figure can fall below zero."""
    if len(sections) not in _T:
        return None
    variance = sum(math.log(each / value) ** 2 for each in sections) / (len(sections) - 1)
    factor = math.exp(_T[len(sections)] * math.sqrt(variance / len(sections)))
    return [_rounded(value / factor), _rounded(value * factor)]


def _quantile(ascending: Sequence[float], share: float) -> float:
    place = share * (len(ascending) - 1)
    below, above = ascending[math.floor(place)], ascending[math.ceil(place)]
    return below + (above - below) * (place % 1)


def _rounded(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")
