"""Whether code that was compiled for a list of GPU targets runs on a card."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

Runs = Literal["yes", "perhaps", "no"]


def named_in(listed: str, backend: str) -> list[str]:
    """Empty where the list leaves the choice to the compiler, as `native` and `all` do."""
    words = [word for word in re.split(r"[\s;,]+", listed) if word]
    if backend == "rocm":
        return [] if "amdgcnspirv" in words else [word for word in words if word.startswith("gfx")]
    return words if all(map(capability, words)) else []


def runs(target: str, built: Sequence[str], backend: str) -> Runs:
    if backend == "rocm":
        return "yes" if any(re.fullmatch(_amd_pattern(each), target) for each in built) else "no"
    own = capability(target)
    if own is None:
        return "perhaps"
    older = {each: made for each in built if (made := capability(each)) and made <= own}
    if any(_nvidia_covers(each, made, own) for each, made in older.items()):
        return "yes"
    # A build can add PTX that its list does not show, but no code runs on a card older than it was made for.
    return "perhaps" if older else "no"


def _amd_pattern(built: str) -> str:
    """AMD's code runs only on its own target, unless it is for a family: gfx11-generic, or gfx110X."""
    name = re.split("[:-]", built)[0]
    return re.escape(name) + ".*" if "-generic" in built else re.escape(name).replace("X", ".")


def capability(text: str) -> tuple[int, int] | None:
    found = re.fullmatch(r"(?:sm_)?(\d{1,2})\.?(\d)[af]?(?:\+PTX|-real|-virtual)?", text)
    return (int(found[1]), int(found[2])) if found else None


def _nvidia_covers(built: str, made: tuple[int, int], own: tuple[int, int]) -> bool:
    if re.search(r"\da", built):
        return made == own
    # Machine code runs on later cards of its generation, and PTX on all later ones. CMake's `86` includes PTX.
    has_ptx = "+PTX" in built or ("." not in built and "-real" not in built)
    return made[0] == own[0] or (has_ptx and not re.search(r"\df", built))
