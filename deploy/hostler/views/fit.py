"""What `hostler fit` prints."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..config import yaml_writer
from ..console import terminal
from ..errors import HostlerError
from ..plan.fit import advice
from ..plan.fit.advice import USUAL_CONTEXT, Advice, Offer
from ..plan.fit.rooms import Room
from ..plan.fit.sizing import Placement, Reach, trained_context, why_no_context
from ..plan.fit.variants import Variant
from ..run.prepare.fitting import Fit
from ..shared.sizes import amount

_MOST_COLUMNS = 5
_CAVEAT = (
    "These are estimates, from the sums that preflight makes. They have been compared with real servers only on "
    "the CPU; the headroom on a GPU is a guess. Programs that Hostler does not manage are not counted."
)


def show(repo: str, fit: Fit) -> None:
    _say(_summary(repo, fit), "bold")
    groups = _alike(fit.advice)
    terminal.say()
    if groups:
        for group in groups:
            _say(f"{_names(group)}: {_described(group[0].room)}")
        terminal.say("\nThe longest context in tokens, or - where the model does not fit:")
    columns = [_reach_column(group) for group in groups] or _need_columns(fit.anywhere)
    for first in range(0, len(columns), _MOST_COLUMNS):
        _table(fit.variants, columns[first : first + _MOST_COLUMNS])
        terminal.say()
    for note in [*_notes(fit), _CAVEAT]:
        _say(note)
    for group in groups:
        if group[0].offer is None:
            terminal.say()
            _say(" ".join([f"Nothing fits on {_names(group)}.", *group[0].what_would_fit()]), "yellow")
    for offers in _same_services(fit.offers):
        terminal.say()
        terminal.say("\n".join([*_comments(offers, bool(groups)), *service_lines(offers[0])]))


def document(repo: str, commit: str, fit: Fit, errors: Mapping[str, HostlerError]) -> dict[str, Any]:
    anywhere = {each.variant: each for each in fit.anywhere.placements}
    targets = {each.room.name: _target(each) for each in fit.advice}
    return {
        "repo": repo,
        "commit": commit,
        "engine": fit.anywhere.placements[0].outline.engine.name,
        "quantisations": [_variant(each, anywhere.get(each), fit.anywhere.context) for each in fit.variants],
        "targets": {**targets, **{name: {"error": error.message} for name, error in errors.items()}},
        "offer": None if fit.advice else _offer(fit.offers[0]),
        "notes": [*_notes(fit), _CAVEAT],
    }


def _variant(variant: Variant, placement: Placement | None, context: int | None) -> dict[str, Any]:
    contexts = dict.fromkeys(advice.context_for(placement, each) for each in _asked(context)) if placement else {}
    return {
        "name": variant.name,
        "model": dict(variant.source),
        "bytes": variant.size,
        "trained_context": trained_context(placement.facts) if placement else None,
        "needs": [{"context": each, "bytes": placement.needs(each)} for each in contexts if placement],
        "problem": variant.problem,
    }


def _target(found: Advice) -> dict[str, Any]:
    hardware = found.room.hardware
    return {
        "error": None,
        "backend": hardware.backend,
        "vram": [gpu["vram"] for gpu in hardware.gpus],
        "ram": hardware.machine["ram"] or None,
        "beside": list(found.room.beside),
        "uncounted": list(found.room.uncounted),
        "quantisations": {
            each.variant.name: {"fits": each.reach.fits, "context": each.reach.context} for each in found.placements
        },
        "offer": found.offer and _offer(found.offer),
        "advice": None if found.offer else " ".join(found.what_would_fit()),
    }


def _offer(offer: Offer) -> dict[str, Any]:
    placement = offer.placement
    return {
        "quantisation": placement.variant.name,
        "context": offer.context,
        "services": {placement.outline.name: offer.keys},
        "warnings": list(map(str, placement.objections(offer.context))),
    }


def _say(text: str, style: str | None = None) -> None:
    terminal.say("\n".join(terminal.wrapped([text])), style)


def _summary(repo: str, fit: Fit) -> str:
    placements = fit.anywhere.placements
    kinds = dict.fromkeys(each.facts["architecture"] or "an unnamed architecture" for each in placements)
    contexts = sorted({trained for each in placements if (trained := trained_context(each.facts))})
    lengths = f", trained for {' or '.join(map(str, contexts))} tokens" if contexts else ""
    return f"{repo}: {' or '.join(kinds)}{lengths}, for {placements[0].outline.engine.name}"


def _alike(found: Sequence[Advice]) -> list[list[Advice]]:
    """Hosts of which the same would be said share a column."""
    groups: dict[object, list[Advice]] = {}
    for each in found:
        said = _described(each.room), *(placement.reach for placement in each.placements)
        groups.setdefault(said, []).append(each)
    return list(groups.values())


def _described(room: Room) -> str:
    beside = f", beside {', '.join(room.beside)}" if room.beside else ""
    unknown = f". The memory of {', '.join(room.uncounted)} is not known, and not counted" if room.uncounted else ""
    return f"{room}{beside}{unknown}"


def _names(group: Sequence[Advice]) -> str:
    return ", ".join(each.room.name for each in group)


Column = tuple[str, dict[Variant, str]]


def _reach_column(group: Sequence[Advice]) -> Column:
    more = f" +{len(group) - 1}" if group[1:] else ""
    return group[0].room.name + more, {each.variant: _reach(each.reach) for each in group[0].placements}


def _reach(reach: Reach) -> str:
    return str(reach.context or "unknown") if reach.fits else "-"


def _asked(context: int | None) -> tuple[int | None, ...]:
    return context or USUAL_CONTEXT, None


def _need_columns(anywhere: Advice) -> list[Column]:
    memory, columns = "VRAM" if anywhere.room.hardware.gpus else "RAM", {}
    for asked in _asked(anywhere.context):
        contexts = {each: advice.context_for(each, asked) for each in anywhere.placements}
        known = set(filter(None, contexts.values()))
        title = f"FOR {min(known)} TOKENS" if len(known) == 1 else f"FOR {asked or 'ALL'} TOKENS" if known else "NEEDED"
        columns[f"{memory} {title}"] = {
            each.variant: ("" if context else "over ") + amount(each.needs(context))
            for each, context in contexts.items()
        }
    return list(columns.items())


def _table(variants: Sequence[Variant], columns: Sequence[Column]) -> None:
    rows = [
        [each.name, amount(each.size) if each.size else "-", *(cells.get(each, "-") for _, cells in columns)]
        for each in variants
    ]
    notes = [terminal.wrapped([each.problem] if each.problem else []) for each in variants]
    terminal.table(["QUANTISATION", "SIZE", *(title for title, _ in columns)], rows, notes=notes)


def _notes(fit: Fit) -> list[str]:
    placements = fit.anywhere.placements
    causes = dict.fromkeys(filter(None, (why_no_context(each.facts) for each in placements)))
    notes = [f"{cause}, so only the weights and the headroom are counted, and no context is given." for cause in causes]
    mounts = [each.variant.mount for each in placements]
    projectors = {name: mount.files[name]["size"] or 0 for mount in mounts if (name := mount.projector.chosen)}
    notes += [f"The projector {name} ({amount(size)}) is counted too." for name, size in projectors.items()]
    if not fit.advice:
        notes.append("For the longest context on your hardware, add --vram 24GiB or name an inventory.")
    return notes


def _same_services(offers: Sequence[Offer]) -> list[list[Offer]]:
    groups: dict[str, list[Offer]] = {}
    for offer in offers:
        groups.setdefault(repr(offer.keys), []).append(offer)
    return list(groups.values())


def _comments(offers: Sequence[Offer], has_rooms: bool) -> list[str]:
    placement, context = offers[0].placement, offers[0].context
    rooms = [offer.placement.room for offer in offers]
    where = f" for {', '.join(room.name for room in rooms)}" if has_rooms else ""
    stem = rooms[0].name if rooms[0].is_host and len(rooms) == 1 else "GROUP"
    how = f"Add it to group_data/{stem}.yaml."
    if any(room.declares_it for room in rooms):
        how = f"Put it in place of the `{placement.outline.name}` in your group data, or the two are merged."
    lines = [f"{placement.variant.name}{where}. {how}"]
    if rooms[0].hardware.gpus and not (rooms[0].is_host or placement.outline.backend):
        lines.append("The image is for NVIDIA. For other GPUs, add --backend.")
    lines += (f"To check: {verdict}" for verdict in placement.objections(context))
    return [f"# {line}" for line in terminal.wrapped(map(terminal.one_line, lines))]


def service_lines(offer: Offer) -> list[str]:
    lines = ["services:", f"  {yaml_writer.flow(offer.placement.outline.name)}:"]
    for key, value in offer.keys.items():
        if key in ("args", "env"):
            lines += [f"    {key}:", *(f"      {name}: {yaml_writer.flow(item)}" for name, item in value.items())]
        else:
            lines.append(f"    {key}: {yaml_writer.flow(value)}")
    return lines
