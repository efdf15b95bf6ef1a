"""Finds out, for preflight, whether the nodes of each group can reach each other."""

from collections.abc import Sequence
from contextlib import ExitStack

from ...plan import installed
from ...release import fact_keys
from ...shared import actions
from ...shared.types.network import Endpoint, PortsToHold
from ...shared.types.releases import Node
from ..fleet.fleet import Fleet
from ..fleet.host import Host


def try_all(fleet: Fleet, head: Host) -> None:
    for name, plan in head.plan.services.items():
        members = [fleet.hosts[host] for host in plan.inputs.service.nodes]
        if members and members[0] is head and not any(each.error for each in members):
            plans = [each.plan.services[name] for each in members]
            places = [each.wanted.hardware.node for each in plans if each.wanted and each.wanted.hardware.node]
            if len(places) == len(members) and any(each.is_examined for each in plans):
                # It also counts as running between two tries of a restart loop, or as a hand-written unit.
                is_running = installed.is_running(plan.present) or bool(plan.replaces)
                head.preflight_facts[fact_keys.reach_key(name)] = _unreached(members, places, is_running)
                fleet.replan(head)


def _unreached(members: Sequence[Host], places: Sequence[Node], is_running: bool) -> list[str]:
    failures, open_ports = [], []
    with ExitStack() as listeners:
        for host, node in zip(members, places, strict=True):
            # A running group holds its own ports, which shows that they get through.
            fixed = [] if node["rank"] or is_running else [node["port"], node["port"] + 1]
            holding = host.link.open(actions.HOLD_PORTS, PortsToHold(address=node["address"], ports=[*fixed, 0]))
            listeners.callback(holding.close)
            ports = holding.result()
            failures += [
                f"{host.name} cannot listen on {node['address']} port {port or 'any'}." for port in ports["taken"]
            ]
            open_ports += [(host, node["address"], port) for port in ports["held"]]
        for host in members:
            others = [each for each in open_ports if each[0] is not host]
            endpoints = [Endpoint(address=address, port=port) for _, address, port in others]
            errors = host.link.call(actions.TRY_ENDPOINTS, endpoints)
            failed = {
                other.name: f"{address} port {port}: {error}"
                for (other, address, port), error in reversed(list(zip(others, errors, strict=True)))
                if error
            }
            failures += [f"{host.name} cannot reach {other} at {why}." for other, why in failed.items()]
    return failures
