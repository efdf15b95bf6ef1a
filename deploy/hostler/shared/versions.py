"""Version numbers, as programs print them."""

from __future__ import annotations

import re


def version_numbers(text: str) -> tuple[int, ...]:
    """The major and the minor one."""
    return tuple(int(part) for part in re.findall(r"\d+", text)[:2])
