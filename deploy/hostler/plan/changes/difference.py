"""One difference between two releases, and how its values are written."""

import operator
import re
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

from ...config.yaml_writer import flow

# A key of the config or its pin; a secret's value; or what no key accounts for, such as a GPU.
Cause = Literal["config", "secret", "other"]

UNSET = "(unset)"
_MOST_LETTERS = 60
# How much of what two long values share is shown before the place where they part.
_LEAD = 16


@dataclass(frozen=True)
class Difference:
    key: str
    # Whole, and None where that side has none.
    old: str | None
    new: str | None
    # The key with its values, on one line and cut to length.
    words: str
    cause: Cause = "config"


def of_values(key: str, old: str | None, new: str | None, cause: Cause = "config") -> Difference:
    if old == new:
        return Difference(key, old, new, f"{key}: changed in a part that is hidden", cause)
    before, after = old or "", new or ""
    shared = sum(1 for _ in takewhile(bool, map(operator.eq, before, after)))
    is_long = max(len(before), len(after)) > _MOST_LETTERS
    start = shared - _LEAD if is_long and shared > 2 * _LEAD else 0
    return Difference(key, old, new, f"{key}: {_cut(old, start)} -> {_cut(new, start)}", cause)


def _cut(text: str | None, start: int) -> str:
    if text is None:
        return UNSET
    text = f"...{text[start:]}" if start else text
    return text if len(text) <= _MOST_LETTERS else f"{text[: _MOST_LETTERS - 3]}..."


def written(value: Any) -> str | None:
    """As YAML on one line. A stored number is text, and is shown as it was typed."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{written(key)}: {written(item) or 'null'}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(written(item) or "null" for item in value) + "]"
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if isinstance(value, str) and value.isprintable() and re.fullmatch(r"""[^\s"',;]+""", value):
        return value
    return None if value is None else flow(value)
