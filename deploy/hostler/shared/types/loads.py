"""How busy a server is, by its own gauges. Whatever it does not report is None."""

from __future__ import annotations

from typing import TypedDict


class Reading(TypedDict):
    # The host's monotonic clock.
    at: float
    running: int | None
    waiting: int | None
    # From 0 to 1.
    kv_share: float | None
    # Changes while tokens are made, but not while a prompt is read. It can also fall, so rates are made of its parts.
    tokens: int | None
    # The engine's counter, and by request the tokens that are not in it.
    counted_tokens: int | None
    request_tokens: dict[str, int]
    # It has let go of its model until it is needed.
    is_asleep: bool
    # The route that took the request and did not answer in time. The reading then has no figures.
    overdue: str | None
