"""Takes known secrets out of text."""

from __future__ import annotations

import json
import re

from . import key_lists
from .excerpts import CUT

COVER = "[secret]"
# Shorter parts of a secret would match by chance, and reveal nothing.
_SHORTEST_LINE, _SHORTEST_PIECE = 8, 4


def conceal(text: str, hidden: list[str]) -> str:
    """Logs are cut into lines and errors quote JSON, so each line and the escaped form are hidden as well."""
    # Any secret may be a list of keys, each of which works alone.
    hidden = [*hidden, *(key for value in hidden for key in key_lists.split(value) if len(key) >= _SHORTEST_PIECE)]
    forms = {form for value in hidden for form in (value, json.dumps(value)[1:-1], repr(value)[1:-1])}
    forms.update(line for value in hidden for line in value.splitlines() if len(line) >= _SHORTEST_LINE)
    for form in sorted(filter(None, forms), key=len, reverse=True):
        text = text.replace(form, COVER)
    if CUT in text:
        for form in forms:
            text = _beside_cuts(text, form)
    return text


def without_logins(line: str) -> str:
    """A program may quote a URL that got its token from the user's own settings, as git-lfs does."""
    return re.sub(r"(?i)(https?://)[^/\s]+@", r"\1", line)


def _beside_cuts(text: str, secret: str) -> str:
    """Covers what a cut has left of a secret."""
    parts = text.split(CUT)
    for index, part in enumerate(parts):
        sizes = range(min(len(secret), len(part)), _SHORTEST_PIECE - 1, -1)
        if index and (size := next((size for size in sizes if part[:size] == secret[-size:]), 0)):
            part = COVER + part[size:]
        if index < len(parts) - 1 and (size := next((size for size in sizes if part[-size:] == secret[:size]), 0)):
            part = part[:-size] + COVER
        # A second cut can leave a piece from the middle.
        parts[index] = COVER if 0 < index < len(parts) - 1 and len(part) >= _SHORTEST_PIECE and part in secret else part
    return CUT.join(parts)
