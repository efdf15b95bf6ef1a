"""Graphs of one line."""

import math
from collections.abc import Sequence

BLOCKS, ASCII = "▁▂▃▄▅▆▇█", "_.:-=+*#"


def levels_for(encoding: str | None) -> str:
    return BLOCKS if BLOCKS.encode(encoding or "ascii", "ignore").decode(encoding or "ascii") == BLOCKS else ASCII


def sparkline(values: Sequence[float | None], length: int, levels: str, top: float | None = None) -> str:
    """The latest is on the right. Only 0 has the lowest mark, and an unknown value has none."""
    shown = list(values)[-length:]
    highest = top or max(filter(None, shown), default=1)
    steps = len(levels) - 1
    marks = (" " if value is None else levels[math.ceil(min(value / highest, 1) * steps)] for value in shown)
    return "".join(marks).rjust(length)
