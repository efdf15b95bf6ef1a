"""Which stages of a build file podman runs: the wanted one, and those that it starts from, copies from or mounts."""

import re
from collections.abc import Mapping, Sequence

from ..shared.types.images import Stage

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?([-+])([^}]*))?\})")


def built(stages: Sequence[Stage], wanted: str | None, values: Mapping[str, str]) -> list[Stage]:
    """Empty if there is no such stage."""
    last = _position(stages, wanted) if wanted else len(stages) - 1
    needed = {last}
    for position in reversed(range(len(stages))):
        if position in needed:
            needed.update(_position(stages[:position], _expand(name, values)) for name in stages[position]["needs"])
    return [stage for position, stage in enumerate(stages) if position in needed]


def _position(stages: Sequence[Stage], name: str) -> int | None:
    names = (
        position for position, stage in enumerate(stages) if name.lower() in (stage["name"].lower(), str(position))
    )
    return next(names, None) if name else None


def _expand(text: str, values: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        own = values.get(found[1] or found[2], "")
        return (found[4] if own else "") if found[3] == "+" else own or found[4] or ""

    # Twice, as a default may itself name an argument.
    return _VARIABLE.sub(value, _VARIABLE.sub(value, text)).strip("\"'")
