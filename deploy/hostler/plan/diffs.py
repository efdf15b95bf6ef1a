"""Unified diffs. Files that people wrote can hold credentials, so whatever looks like one is hidden."""

import difflib
import re
from collections.abc import Mapping
from functools import lru_cache

from ..console import credentials
from ..shared.concealing import conceal

SIDES = "on the host", "wanted"


@lru_cache(maxsize=256)
def between(before: str, after: str, name: str, sides: tuple[str, str] = SIDES) -> str:
    if before == after:
        return ""
    hidden = (credentials.hide_with_urls(text) for text in (before, after))
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in hidden)
    return "\n".join(difflib.unified_diff(old, new, f"{name} ({sides[0]})", f"{name} ({sides[1]})", n=2, lineterm=""))


def without(diff: str, secrets: Mapping[str, str | None]) -> str:
    """Hides declared secrets, by their values and by their variables: a hand-written file may hold an older value."""
    if not diff:
        return diff
    for variable in secrets:
        diff = re.sub(rf"(?m)^([-+].*?\b{variable}=).*", r"\1[hidden]", diff)
    return conceal(diff, [value for value in secrets.values() if value])
