"""For `hostler fit`: reads a repo's headers and the hosts' facts. It writes nothing, here or on a host."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from ...errors import HostlerError, Invalid
from ...pins import pinning
from ...plan.fit import advice, rooms
from ...plan.fit.advice import Advice, Offer
from ...plan.fit.rooms import Outline, Room
from ...plan.fit.sizing import Placement, trained_context
from ...plan.fit.variants import Variant
from ...shared.sizes import GIB
from ..fleet.fleet import Fleet
from ..fleet.host import Host
from . import model_reading

_HEADERS_AT_ONCE = 8
# From 32 bits a weight to one. A file that is smaller still is no quantisation of its family, and is read itself.
_MOST_SHRINKING = 32


@dataclass(frozen=True)
class Fit:
    variants: list[Variant]
    advice: list[Advice]
    # On a card of no particular size, for what each variant needs. Its offer counts only where there is no room.
    anywhere: Advice

    @property
    def offers(self) -> list[Offer]:
        return (
            [each.offer for each in self.advice if each.offer]
            if self.advice
            else [advice.without_hardware(self.anywhere)]
        )


def pin_models(fleet: Fleet) -> None:
    """For this run only. A declared model that has no pin yet will take memory too."""
    for use in pinning.uses(fleet.project):
        if use.ref.kind == "hub" and not fleet.lockfile.get(use.service, use.ref):
            try:
                fleet.lockfile.set(use.service, use.ref, pinning.ask_origin(use.ref), is_trial=True)
            except HostlerError as error:
                raise HostlerError(f"{use.label} would share a host, and has to be counted. {error.message}") from None
    fleet.widen()


def survey(fleet: Fleet, host: Host) -> None:
    fleet.survey(host)
    for plan in host.plan.services.values():
        if plan.wanted and plan.inputs.service.state == "running":
            host.preflight_facts.update(model_reading.gather(fleet, host, plan.wanted))
    fleet.replan(host)


def work_out(outline: Outline, variants: Sequence[Variant], places: Sequence[Room], context: int | None) -> Fit:
    """Reads one header of each family, and then the own header of whatever it would offer, until that stands."""
    backend = outline.backend
    anywhere = rooms.described("", [] if backend == "cpu" else [GIB], GIB, backend)
    found = list(variants)
    due = _one_of_each_family(found)
    while True:
        found = _read(outline, found, due, anywhere)
        # Where a family's header was of no use, the others may still be sound.
        if due := [each for each in found if not (each.facts or each.problem)]:
            continue
        _require_usable(found, context)
        each_room = [advice.for_room(outline, found, room, context) for room in (*places, anywhere)]
        fit = Fit(found, each_room[:-1], each_room[-1])
        if not (due := [offer.placement.variant for offer in fit.offers if not offer.placement.variant.is_read]):
            return fit


def _one_of_each_family(variants: Sequence[Variant]) -> list[Variant]:
    sound = sorted((each for each in variants if not each.problem), key=lambda each: -len(each.mount.files))
    return list({each.family: each for each in sound}.values())


def _read(outline: Outline, variants: Sequence[Variant], due: Collection[Variant], room: Room) -> list[Variant]:
    unique = list(dict.fromkeys(due))
    with ThreadPoolExecutor(_HEADERS_AT_ONCE) as pool:
        read = dict(zip(unique, pool.map(lambda each: _with_own_facts(outline, each, room), unique), strict=True))
    families = {each.family: each.facts for each in read.values() if each.facts and not each.problem}

    def now(each: Variant) -> Variant:
        like = None if each.facts or each.problem else families.get(each.family)
        if like and each.size * _MOST_SHRINKING >= (like["weight_bytes"] or 0):
            return read.get(each) or each.like(like)
        return read.get(each, each)

    return list(map(now, variants))


def _with_own_facts(outline: Outline, variant: Variant, room: Room) -> Variant:
    facts = model_reading.at_origin(variant.mount, {})
    if facts is None:
        raise HostlerError(
            f"The header of {variant.mount.entry or 'the checkpoint'} cannot be read from the Hub. "
            "Check the connection, and that a proxy or mirror passes range requests."
        )
    read = replace(variant, facts=facts, is_read=True, size=facts["weight_bytes"] or variant.size)
    if not read.mount.entry:  # A checkpoint's files do not name its precision.
        read = replace(read, name=facts["quantisation"] or facts["dtype"] or read.name)
    refusals = [each.evidence for each in Placement(outline, read, room).objections(None) if each.level == "refuse"]
    unread = [f"Its header is not read: {detail}." for kind, detail in facts["defects"] if kind == "unread"]
    return replace(read, problem=next(iter([*refusals, *unread]), None))


def _require_usable(variants: Sequence[Variant], context: int | None) -> None:
    usable = [each.facts for each in variants if each.facts and not each.problem]
    if not usable:
        raise HostlerError(f"{variants[0].mount.source.repo} cannot be served. {variants[0].problem}")
    trained = [trained_context(facts) or context or 0 for facts in usable]
    if context and context > max(trained):
        raise Invalid(f"--context is {context}, and the model was trained for {max(trained)} tokens. Ask for less.")
