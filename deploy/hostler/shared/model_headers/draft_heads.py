"""Tells a head that drafts from its model's hidden states, such as EAGLE, from a whole model."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..types.models import DraftHead

# In this order, since names such as EagleDeepSeekMTPModel have two of the words.
_WORDS: dict[DraftHead, str] = {
    "eagle3": r"eagle[-_]?3(?![\d.]*b)",
    "eagle": "eagle",
    "dspark": "dspark",
    "dflash": "dflash",
    "medusa": "medusa",
    "mtp": "mtp|nextn|gemma.?4.*assistant",
}


def named_in(text: str) -> DraftHead | None:
    return next((head for head, pattern in _WORDS.items() if re.search(pattern, text, re.IGNORECASE)), None)
