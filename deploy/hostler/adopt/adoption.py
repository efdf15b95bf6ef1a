"""Writes the group data for a file's servers, and validates it before it is printed."""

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
from . import choice, group_data, readers, service
from .container import Candidate
from .launch_file import LaunchFile
from .proposal import Proposal

_ESSENTIAL = ("engine", "image", "model", "command")
# The length of a path such as unit.Container.Volume.
_UNIT_KEY_DEPTH = 3
_LOOKALIKES = re.compile("[\u2018\u2019\u201c\u201d\u2013\u2014\u2212\u00a0\u202f\u200b\ufeff\uff01-\uff5e]")


@dataclass(frozen=True)
class Adopted:
    text: str
    doubts: list[str]
    leftovers: list[str]


def adopt(file: LaunchFile) -> Adopted:
    whole = Proposal()
    hide = whole.secrecy.hide_seen
    try:
        chosen = choice.of(readers.read(file, whole), file, whole)
        if file.entrypoint and chosen[1:]:
            raise Invalid(f"{file.path}: has several servers. Say which one starts {file.entrypoint} with --service.")
        proposals = _services(chosen, file, whole)
        for proposal in proposals:
            _make_valid(proposal)
    except Invalid as error:
        raise Invalid(hide(error.message)) from None
    # What is in doubt about the whole file is said once.
    said: set[str] = set()
    for proposal in proposals:
        proposal.doubts[()] = [text for text in proposal.doubts.get((), []) if text not in said]
        said.update(proposal.doubts[()])
    proposals[-1].leftovers += whole.leftovers
    doubts = [
        f"{dotted((each.name, *path) if proposals[1:] else path) or each.name}: {text}"
        for each in proposals
        for path, texts in each.doubts.items()
        for text in texts
    ]
    leftovers = dict.fromkeys(line for each in proposals for line in each.leftovers)
    return Adopted(group_data.text(proposals), list(map(hide, doubts)), list(map(hide, leftovers)))


def _services(chosen: list[Candidate], file: LaunchFile, whole: Proposal) -> list[Proposal]:
    """Those that can run on one host together."""
    proposals: list[Proposal] = []
    for each in chosen:
        proposal, name = each.proposal, each.container.name
        if each.container.image is None:
            raise Invalid(f"{each.place.name}: {name} names no image. If another file does, name that one first.")
        service.adopt(each.container, file, proposal)
        if rival := next((other for other in proposals if _exclude_each_other(other, proposal)), None):
            why = f"has the port, the container or the unit of {rival.name}, or runs as another account."
            whole.leave((each.place,), name, f"{why} --service {name} adopts it instead.")
        else:
            proposals.append(proposal)
            whole.taken_ports.add(proposal.service["port"])
    return proposals


def _exclude_each_other(one: Proposal, other: Proposal) -> bool:
    addresses = {one.service["listen"], other.service["listen"]}
    clash = one.service["port"] == other.service["port"] and (len(addresses) == 1 or addresses & {"0.0.0.0", "::"})
    is_replaced_twice = set(one.service["replaces"]) & set(other.service["replaces"])
    return bool(clash or is_replaced_twice) or one.name == other.name or one.rootful != other.rootful


def _make_valid(proposal: Proposal) -> None:
    _withhold_credentials(proposal)
    while complaints := _complaints(group_data.text([proposal]), proposal.name):
        _give_up(*complaints[0], proposal)
    for path, text in _texts(proposal.service, ()):
        if _LOOKALIKES.search(text):
            proposal.doubt(path, "This has a typographic quote, dash, space or letter, which is passed on as it is.")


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
