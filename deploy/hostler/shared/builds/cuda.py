"""Which versions of the CUDA toolkit can compile for which cards."""

from __future__ import annotations

import re

from . import gpu_targets

# The first toolkit whose nvcc knows each compute capability. Any from 11.4 knows the cards before these.
_FIRST = {
    (8, 9): (11, 8),
    (9, 0): (11, 8),
    (10, 0): (12, 8),
    (10, 1): (12, 8),
    (12, 0): (12, 8),
    (10, 3): (12, 9),
    (12, 1): (12, 9),
    (11, 0): (13, 0),
}
# The oldest card of each major version. CUDA 13 dropped Maxwell, Pascal and Volta.
_OLDEST_CARD = {12: (5, 0), 13: (7, 5)}
# A published tag of nvidia/cuda for each version in _FIRST, oldest first.
IMAGE_VERSIONS = ("11.8.0", "12.8.1", "12.9.1", "13.0.1")
# As in nvidia/cuda:12.8.1-devel-ubuntu24.04 and pytorch/manylinux2_28-builder:cuda13.2.
_TOOLKIT = re.compile(r"(?:^|/)cuda:(\d+)\.(\d+)\S*-devel|builder:cuda(\d+)\.(\d+)")


def toolkit_in(image: str) -> tuple[int, ...]:
    """The version of the compiler, as far as an image's name tells it. Empty if it does not."""
    found = _TOOLKIT.search(image)
    return tuple(int(part) for part in found.groups() if part) if found else ()


def objection(image: str, target: str) -> str | None:
    """Why this image's compiler cannot make code for that card."""
    toolkit, card = toolkit_in(image), gpu_targets.capability(target)
    if not toolkit or card is None:
        return None
    has = f"{image} has CUDA {_dotted(toolkit)}"
    if toolkit < _FIRST.get(card, ()):
        return f"{has}, and compute capability {_dotted(card)} needs {_dotted(_FIRST[card])}."
    if card < _OLDEST_CARD.get(min(toolkit[0], max(_OLDEST_CARD)), ()):
        return f"{has}, which no longer compiles for compute capability {_dotted(card)}."
    return None


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
