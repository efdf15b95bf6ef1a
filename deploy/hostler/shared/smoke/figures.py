"""The figures of a smoke check that is one request, with no tokens to count."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..types.releases import Figures


def timed(answer: str, sent: float) -> Figures:
    return {
        "answer": answer,
        "ready_seconds": None,
        "first_token_seconds": round(time.monotonic() - sent, 3),
        "tokens_per_second": None,
    }
