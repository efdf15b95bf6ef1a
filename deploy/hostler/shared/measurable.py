"""Which servers a load test can measure."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .switch_terms import is_headless

if TYPE_CHECKING:
    from .types.releases import Checks

_BY_KIND = {
    "gateway": "A gateway has no model of its own. Measure the services behind it.",
    "http": "Its `smoke.kind` is `http`, so nothing is known of its API. Set the kind that it serves.",
    "transcription": "It transcribes audio, and a load test sends only text.",
}


def obstacle(checks: Checks) -> str | None:
    """Why such a server cannot be measured."""
    if (node := checks["node"]) and is_headless(checks):
        return f"It is a worker node, with no port. Measure its group on {node['hosts'][0]}."
    return _BY_KIND.get(checks.get("kind", "chat"))
