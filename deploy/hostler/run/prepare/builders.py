"""Finds each host's `builder`, which may be outside the selection and need run nothing itself."""

from functools import partial

from ...console.activity import ACTIVITY
from ...errors import HostlerError
from ...release import fact_keys
from ..fleet.fleet import Fleet
from ..fleet.host import Host
from . import host_setup


def assign(fleet: Fleet, host: Host) -> None:
    for name, plan in host.plan.services.items():
        chosen = host.declared.builder_of(name)
        if chosen and plan.supplies.image in ("build", "pull"):
            builder: Host = fleet.once(f"builder {chosen}", partial(_ready, fleet, chosen))
            require_same_architecture(builder, host)
            host.builders[name] = builder
            host.preflight_facts[fact_keys.builder_key(name)] = builder.plan.snapshot["podman"]


def require_same_architecture(builder: Host, host: Host) -> None:
    theirs, own = (each.plan.snapshot["machine"]["architecture"] for each in (builder, host))
    if theirs != own:
        raise HostlerError(f"The builder {builder.name} is {theirs}, and this host is {own}. Name another `builder`.")


def _ready(fleet: Fleet, name: str) -> Host:
    builder = fleet.builder(name)
    try:
        fleet.survey(builder)
        snapshot = builder.plan.snapshot
        if why := snapshot["store_status"]["missing"] or snapshot["store_status"]["taken"]:
            raise HostlerError(why)
        with ACTIVITY.task(name) as progress:
            if host_setup.for_images(builder, builds=True, progress=progress):
                fleet.survey(builder)
    except HostlerError as error:
        raise HostlerError(f"The builder {name} cannot be used. {error.message}", error.log) from None
    return builder
