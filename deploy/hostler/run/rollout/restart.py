"""`restart`: starts again the releases that a host already has."""

from ...shared.types.releases import Record, Release
from ...shared.types.switches import Change
from ..fleet.host import Target
from . import installed
from .order import Order


def restart(target: Target) -> Order:
    running = [
        (record, release) for record, release in installed.deployed(target).values() if record["state"] == "running"
    ]
    changes = [(release["checks"]["node"], _restart_of(target, record, release)) for record, release in running]
    joint = [change for node, change in changes if node]
    return Order("restart", [*([joint] if joint else []), *([change] for node, change in changes if not node)])


def _restart_of(target: Target, record: Record, release: Release) -> Change:
    newer = target.plan.services[release["service"]].newer
    # A restart builds, downloads and installs nothing.
    is_equipped = not target.plan.snapshot["missing_init"]
    if newer and is_equipped and (newer["image"], newer["trees"]) == (release["image"], release["trees"]):
        return installed.change_to(target, record, newer, "restart on request, with the newer unit")
    return installed.change_to(target, record, release, "restart on request")
