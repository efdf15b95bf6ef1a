"""What a server has for Prometheus, as far as its config tells."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class MetricsPage:
    # `wakes` is for a server that is meant to sleep, and that a scrape may keep from it.
    is_served: Literal["yes", "no", "unknown", "wakes"]
    path: str = "/metrics"
    # Whether the server's key guards it, if there is one.
    is_guarded: bool = False
    # A router has a page for each model, and only while that is loaded.
    is_by_model: bool = False
