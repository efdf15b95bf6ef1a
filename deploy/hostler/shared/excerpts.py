"""Bounds the output that messages quote and that a host stores."""

from __future__ import annotations

from collections.abc import Sequence

# Marks every cut. A cut may fall inside a secret, so the redaction looks for parts of one beside the mark.
CUT = "[...]"
_MOST_LINES, _FIRST_LINES, _MOST_CHARACTERS = 40, 4, 8000
_WIDTHS = (1000, 400, _MOST_CHARACTERS // _MOST_LINES)


def shorten(text: str, most: int) -> str:
    """Keeps both ends, since an error often comes after what it is about."""
    if len(text) <= most:
        return text
    tail = most // 3
    return text[: most - tail - len(CUT)] + CUT + text[-tail:]


def bounded(lines: Sequence[str]) -> list[str]:
    if len(lines) > _MOST_LINES:
        lines = [*lines[:_FIRST_LINES], CUT, *lines[_FIRST_LINES + 1 - _MOST_LINES :]]
    width = next(each for each in _WIDTHS if sum(min(len(line), each) for line in lines) <= _MOST_CHARACTERS)
    return [shorten(line, width) for line in lines]
