"""Sorts a host's changes into switches. Services that hand each other a port or a GPU change in one."""

from collections.abc import Sequence

from ..shared.types.releases import Release
from .installed import is_running
from .service import ServicePlan


def _port_and_gpus(release: Release | None) -> set[object]:
    return {release["checks"]["port"], *(gpu["pci"] for gpu in release["gpus"])} if release else set()


def _needs_what_is_freed(taker: ServicePlan, giver: ServicePlan) -> bool:
    if taker.reloads or giver.reloads:
        return False
    # A host takes part in one joint switch at a time.
    if set(taker.replaces) & set(giver.replaces) or (taker.inputs.service.nodes and giver.inputs.service.nodes):
        return True
    if not (taker.starts and taker.wanted and (giver.starts or giver.stops or giver.replaces)):
        return False
    if taker.lacks_ram and giver.stops:
        return True
    old = giver.present["release"]
    if giver.replaces or (old is None and is_running(giver.present)):
        return True  # What a hand-written server holds is not known.
    if old is None:
        return False
    only_restarts = giver.starts and giver.wanted is not None and giver.wanted.release["id"] == old["id"]
    return not only_restarts and bool(_port_and_gpus(taker.wanted.release) & _port_and_gpus(old))


def of(plans: Sequence[ServicePlan]) -> list[list[ServicePlan]]:
    switches: list[list[ServicePlan]] = []
    for plan in plans:
        linked = [
            switch
            for switch in switches
            if any(_needs_what_is_freed(plan, other) or _needs_what_is_freed(other, plan) for other in switch)
        ]
        switches = [switch for switch in switches if not any(switch is each for each in linked)]
        switches.append([*(other for switch in linked for other in switch), plan])
    # What is stopped or removed, and frees nothing for a new server, goes once the new ones have passed.
    return sorted(switches, key=lambda switch: not any(plan.starts or plan.recheck for plan in switch))
