"""Writes the group data for a unit, and validates it before it is printed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config import layers, yaml_loader
from ..config.problems import KeyPath, dotted
from ..config.schema import HostConfig
from ..config.validation import KeyProblem, validate
from ..errors import Invalid
from ..preflight import config_rules
from . import group_data, service
from .proposal import Proposal

_ESSENTIAL = ("engine", "image", "model", "command")
# The length of a path such as unit.Container.Volume.
_UNIT_KEY_DEPTH = 3
_LOOKALIKES = re.compile("[\u2018\u2019\u201c\u201d\u2013\u2014\u2212\u00a0\u202f\u200b\ufeff]")


@dataclass(frozen=True)
class Adopted:
    text: str
    doubts: list[str]
    leftovers: list[str]


def adopt(unit: Path, script: Path | None = None) -> Adopted:
    proposal = Proposal()
    try:
        service.adopt(unit, script, proposal)
        _withhold_credentials(proposal)
        while complaints := _complaints(group_data.text(proposal), proposal.name):
            _give_up(*complaints[0], proposal)
    except Invalid as error:
        raise Invalid(proposal.secrecy.hide_seen(error.message)) from None
    for path, text in _texts(proposal.service, ()):
        if _LOOKALIKES.search(text):
            proposal.doubt(path, "This has a typographic quote, dash or space, which is passed on as it is.")
    doubts = [f"{dotted(path) or proposal.name}: {text}" for path, texts in proposal.doubts.items() for text in texts]
    hide = proposal.secrecy.hide_seen
    return Adopted(group_data.text(proposal), list(map(hide, doubts)), list(map(hide, proposal.leftovers)))


def _texts(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _texts(item, (*path, index))


def _withhold_credentials(proposal: Proposal) -> None:
    """Drops values that quote a credential, such as a header in HealthCmd. It runs last, when all are known."""
    for path, text in reversed(list(_texts(proposal.service, ()))):
        is_a_reference = path[0] in ("api_key", "secrets") or path[:3] == ("unit", "Container", "Secret")
        is_ours = path[0] in ("engine", "replaces") or (path[0] == "command" and text.endswith('"$API_KEY"'))
        if not (is_a_reference or is_ours) and proposal.secrecy.is_in(text):
            _give_up(path, "holds a credential, which is not printed. Move it to `secrets`.", proposal)


def _complaints(text: str, name: str) -> list[KeyProblem]:
    document = yaml_loader.load_text(text, "the result")
    layer = layers.from_python(document.data, "the result")
    config, complaints = validate(HostConfig, layer.data)
    complaints += [(problem.path, problem.message) for problem in document.problems + layer.problems]
    found = [(path[2:], message) for path, message in complaints]
    return found if found or not config else list(config_rules.of_service(config.services[name], Path()))


def _give_up(path: KeyPath, why: str, proposal: Proposal) -> None:
    """Moves what Hostler would refuse to the leftovers."""
    path = _removable_part(path)
    if path[:1] == ("args",) and path[1:]:
        path = ("args", next((key for key in proposal.service["args"] if layers.flag_of(key) == path[1]), path[1]))
    places = proposal.places_by_key.get(path[:_UNIT_KEY_DEPTH], [])
    parent: Any = proposal.service
    try:
        if not path or path[0] in _ESSENTIAL:
            raise KeyError(path)
        for part in path[:-1]:
            parent = parent[part]
        del parent[path[-1]]
    except (LookupError, TypeError):
        raise Invalid(": ".join([*(place.name for place in places[:1]), dotted(path) or proposal.name, why])) from None
    # If each line of a list had one place, the removed line's own place can be named.
    if isinstance(path[-1], int) and len(places) > 1 and len(places) == len(parent) + 1:
        places = places[path[-1] :]
    proposal.leave(places, dotted(path[:_UNIT_KEY_DEPTH]), why)


def _removable_part(path: KeyPath) -> KeyPath:
    """One line under `unit`, one entry of a mapping such as `args`, or else a whole key of the service."""
    if path[:1] == ("unit",):
        return path[: _UNIT_KEY_DEPTH + 1]
    if path and path[0] in group_data.BY_NAME:
        return path[:2]
    return path[:1]
