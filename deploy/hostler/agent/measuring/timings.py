"""What was seen of one request."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

# Events this close together were made in one step, as with a draft.
_BURST_SECONDS = 0.00025


@dataclass
class Timing:
    # For when the server counts none.
    guessed_prompt_tokens: int
    sent: float = 0.0
    ended: float = 0.0
    # It is `cut` if the time ran out, which is no fault of the server's.
    outcome: Literal["open", "whole", "cut", "failed", "too long"] = "open"
    error: str | None = None
    status: int | None = None
    # When each piece of output came, and how many tokens the server had counted by then.
    arrivals: list[float] = field(default_factory=list)
    counts: list[int | None] = field(default_factory=list)
    # These three are the server's own counts.
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    tokens: int | None = None
    # The model ended the answer itself.
    has_stopped: bool = False

    def steps(self, usual_size: float) -> list[tuple[float, float]]:
        """When output came, and how many tokens each time. `usual_size` is for pieces that nobody has counted."""
        steps: list[tuple[float, float]] = []
        for arrived, size in zip(self.arrivals, self._sizes(usual_size)):
            if steps and (arrived - steps[-1][0] < _BURST_SECONDS or size <= 0):
                steps[-1] = steps[-1][0], steps[-1][1] + size
            else:
                steps.append((arrived, size))
        return steps

    def _sizes(self, usual_size: float) -> list[float]:
        running = [each for each in self.counts if each]
        if len(running) == len(self.arrivals):
            return [now - before for before, now in zip([0, *running], running)]
        return [tokens_per_piece([self]) or usual_size] * len(self.arrivals)


def tokens_per_piece(timings: Iterable[Timing]) -> float | None:
    """None if no whole answer was counted. The token that stops an answer is counted, and is in no piece."""
    counted = [each for each in timings if each.outcome == "whole" and each.tokens and each.arrivals]
    tokens = sum(max((each.tokens or 0) - each.has_stopped, len(each.arrivals)) for each in counted)
    return tokens / sum(len(each.arrivals) for each in counted) if counted else None
