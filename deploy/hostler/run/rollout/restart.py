"""`restart`: starts again the releases that a host already has."""

from collections.abc import Sequence

from ...shared.types.releases import Record, Release
from ...shared.types.switches import Change
from ..fleet.host import Host
from . import installed
from .order import Order


def orders(hosts: Sequence[Host]) -> dict[Host, Order]:
    return {host: order for host in hosts if (order := _order_for(host)).changes}


def _order_for(host: Host) -> Order:
    running = [
        (record, release) for record, release in installed.deployed(host).values() if record["state"] == "running"
    ]
    changes = [(release["checks"]["node"], _restart_of(host, record, release)) for record, release in running]
    joint = [change for node, change in changes if node]
    return Order("restart", [*([joint] if joint else []), *([change] for node, change in changes if not node)])


def _restart_of(host: Host, record: Record, release: Release) -> Change:
    newer = host.plan.services[release["service"]].newer
    # A restart builds, downloads and installs nothing.
    is_equipped = not host.plan.snapshot["missing_init"]
    if newer and is_equipped and (newer["image"], newer["trees"]) == (release["image"], release["trees"]):
        return installed.change_to(host, record, newer, "restart on request, with the newer unit")
    return installed.change_to(host, record, release, "restart on request")
