"""Which stages of a build file podman runs: the wanted one, and those that it starts from, copies from or mounts."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..types.images import Stage

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?([-+])([^}]*))?\})")
# A default may itself name an argument.
_DEEPEST = 4


def built(stages: Sequence[Stage], wanted: str | None, values: Mapping[str, str]) -> list[Stage]:
    """Empty if there is no such stage."""
    last = _position(stages, wanted) if wanted else len(stages) - 1
    needed = {last}
    for position in reversed(range(len(stages))):
        if position in needed:
            needed.update(_position(stages[:position], expand(name, values)) for name in stages[position]["needs"])
    return [stage for position, stage in enumerate(stages) if position in needed]


def base_of(stage: Stage, stages: Sequence[Stage], values: Mapping[str, str]) -> str:
    """The image that a stage starts from, directly or through earlier stages."""
    name = expand("".join(stage["needs"][:1]), values)
    earlier = stages[: stages.index(stage)]
    position = _position(earlier, name)
    return name if position is None else base_of(earlier[position], earlier, values)


def variables_in(text: str) -> set[str]:
    return {found[1] or found[2] for found in _VARIABLE.finditer(text)}


def _position(stages: Sequence[Stage], name: str) -> int | None:
    names = (
        position for position, stage in enumerate(stages) if name.lower() in (stage["name"].lower(), str(position))
    )
    return next(names, None) if name else None


def expand(text: str, values: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        own = values.get(found[1] or found[2], "")
        return (found[4] if own else "") if found[3] == "+" else own or found[4] or ""

    for _ in range(_DEEPEST):
        text = _VARIABLE.sub(value, text)
    return text.strip("\"'")
