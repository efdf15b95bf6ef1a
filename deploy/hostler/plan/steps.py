"""The steps of a deploy, and which of them have work on a host."""

from collections.abc import Iterator
from enum import StrEnum

from . import watching
from .findings import Kind
from .host import HostPlan
from .service import ServicePlan


class DeployStep(StrEnum):
    SET_UP = "set up"
    BUILD_IMAGES = "build images"
    STAGE_MODELS = "stage models"
    WRITE_UNITS = "write units"
    SWITCH = "switch"

    @property
    def needs(self) -> frozenset["DeployStep"]:
        """The steps that have to come before it."""
        earlier = list(DeployStep)[: list(DeployStep).index(self)]
        return frozenset(earlier) - SUPPLYING if self in SUPPLYING else frozenset(earlier)


# These two run side by side.
SUPPLYING = frozenset([DeployStep.BUILD_IMAGES, DeployStep.STAGE_MODELS])
PREPARING = DeployStep.SWITCH.needs


def with_work(plan: HostPlan) -> set[DeployStep]:
    found = {step for service in plan.services.values() for step in _of_service(service)}
    found |= {DeployStep.SWITCH} if any(map(plan.has, [Kind.ROTATION_UNUSED, *watching.TO_SET_UP])) else set()
    return found | {DeployStep.SET_UP} if plan.needs_set_up else found


def _of_service(plan: ServicePlan) -> Iterator[DeployStep]:
    # What is not pinned yet cannot be looked for.
    unpinned = {key[0] for key in plan.inputs.unpinned}
    if plan.supplies.image or "image" in unpinned:
        yield DeployStep.BUILD_IMAGES
    if plan.supplies.trees or plan.supplies.paths_to_hash or unpinned - {"image"}:
        yield DeployStep.STAGE_MODELS
    if has_units_to_write(plan):
        yield DeployStep.WRITE_UNITS
    if plan.switches:
        yield DeployStep.SWITCH


def has_units_to_write(plan: ServicePlan) -> bool:
    if not (plan.wanted and plan.switches):
        return False
    installed = plan.status["release"]
    known = [plan.status["prepared"], installed and [installed["unit"], installed["entrypoint"]]]
    return [plan.wanted.release["unit"], plan.wanted.release["entrypoint"]] not in known
