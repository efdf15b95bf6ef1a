"""`restart`: starts again the releases that a host already has."""

from collections.abc import Sequence

from ...shared.types.releases import Release
from ...shared.types.switches import Change
from ..fleet.host import Host
from . import installed
from .order import Order


def orders(hosts: Sequence[Host]) -> dict[Host, Order]:
    return {host: order for host in hosts if (order := _order_for(host)).changes}


def _order_for(host: Host) -> Order:
    changes = [
        change
        for name, (record, release) in installed.deployed(host).items()
        if record["state"] == "running"
        for change in _restart_of(host, name, release)
    ]
    return Order("restart", installed.apart_but_for_nodes(changes))


def _restart_of(host: Host, name: str, release: Release) -> list[Change]:
    newer = host.plan.services[name].newer
    # A restart builds, downloads and installs nothing.
    is_equipped = not host.plan.snapshot["missing_init"]
    if newer and is_equipped and (newer["image"], newer["trees"]) == (release["image"], release["trees"]):
        reason = installed.with_changes("restart on request, with the newer unit", host, name, newer)
        return installed.changes_to(host, name, newer, reason)
    return installed.changes_to(host, name, release, "restart on request")
