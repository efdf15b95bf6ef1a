"""Takes known secrets out of text."""

from __future__ import annotations

import json

from . import excerpts
from .excerpts import CUT


def conceal(text: str, hidden: list[str]) -> str:
    """Logs are cut into lines and errors quote JSON, so each line and the escaped form are hidden as well."""
    forms = {form for value in hidden for form in (value, json.dumps(value)[1:-1], repr(value)[1:-1])}
    forms.update(line for value in hidden for line in value.splitlines() if len(line) >= 8)
    for form in sorted(filter(None, forms), key=len, reverse=True):
        text = text.replace(form, "[secret]")
    for form in forms if excerpts.CUT in text else ():
        text = _beside_cuts(text, form, "[secret]")
    return text


def _beside_cuts(text: str, secret: str, cover: str) -> str:
    """Covers what a cut has left of a secret. Under four characters would match by chance, and tell nothing."""
    parts = text.split(CUT)
    for index, part in enumerate(parts):
        sizes = range(min(len(secret), len(part)), 3, -1)
        if index and (size := next((size for size in sizes if part[:size] == secret[-size:]), 0)):
            part = cover + part[size:]
        if index < len(parts) - 1 and (size := next((size for size in sizes if part[-size:] == secret[:size]), 0)):
            part = part[:-size] + cover
        # A second cut can leave a piece from the middle.
        parts[index] = cover if 0 < index < len(parts) - 1 and len(part) > 3 and part in secret else part
    return CUT.join(parts)
