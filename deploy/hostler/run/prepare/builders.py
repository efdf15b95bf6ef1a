"""Finds each host's `builder`, which may be outside the selection and need run nothing itself."""

from functools import partial

from ...console.activity import BOARD
from ...errors import HostlerError
from ...release import fact_keys
from ..fleet.fleet import Fleet
from ..fleet.host import Target
from . import host_setup


def assign(fleet: Fleet, target: Target) -> None:
    for name, plan in target.plan.services.items():
        chosen = target.declared.builder_of(name)
        if chosen and plan.supplies.image in ("build", "pull"):
            builder: Target = fleet.once(f"builder {chosen}", partial(_ready, fleet, chosen))
            theirs, own = (each.plan.snapshot["machine"]["architecture"] for each in (builder, target))
            if theirs != own:
                raise HostlerError(f"The builder {chosen} is {theirs}, and this host is {own}. Name another `builder`.")
            target.builders[name] = builder
            target.evidence[fact_keys.builder_key(name)] = builder.plan.snapshot["podman"]


def _ready(fleet: Fleet, name: str) -> Target:
    builder = fleet.helper(name)
    try:
        fleet.survey(builder)
        snapshot = builder.plan.snapshot
        if obstacle := snapshot["store_status"]["missing"] or snapshot["store_status"]["taken"]:
            raise HostlerError(obstacle)
        if not (snapshot["set_up"] and snapshot["git"] and snapshot["linger"]):
            with BOARD.task(name) as progress:
                host_setup.carry_out(builder, progress, builds=True)
            fleet.survey(builder)
    except HostlerError as error:
        raise HostlerError(f"The builder {name} cannot be used. {error.message}", error.log) from None
    return builder
