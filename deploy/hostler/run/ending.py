"""The end of an apply, a rollback or a restart: tidies up on the hosts, and says how it went."""

import shlex
from collections.abc import Collection, Mapping, Sequence, Set

from ..console import terminal
from ..errors import Exit, worst
from ..plan import interims
from ..plan.findings import Kind
from ..shared.types.switches import Purpose
from .fleet.host import Host, any_failed, side_by_side
from .prepare import preparation
from .report import summary
from .rollout import switching
from .rollout.order import Order


def finish(
    hosts: Sequence[Host], orders: Mapping[Host, Order], as_json: bool = False, shown: Collection[Host] | None = None
) -> Exit:
    """If the plan was printed, `shown` has the hosts whose errors it held."""
    surveyed = [host for host in hosts if host.latest_plan]
    if shown is None:
        tell_of_earlier_switches(surveyed)
    side_by_side(switching.acknowledge, surveyed)
    side_by_side(preparation.release_claim, surveyed)
    if as_json:
        terminal.print_json(summary.as_json(hosts, orders))
    elif orders:
        summary.show(hosts, orders)
    summary.complain([host for host in hosts if host not in (shown or ())])
    if any_failed(hosts):
        terminal.tell(_how_to_go_on(hosts, {order.action for order in orders.values()}))
    return worst(host.error.exit_code for host in hosts if host.error)


def tell_of_interims(hosts: Sequence[Host], only_stops: bool = False) -> None:
    kinds = [Kind.STOPPED_ON_REQUEST] if only_stops else interims.NOTES
    for host in hosts:
        for finding in (each for each in host.plan.findings if each.kind in kinds):
            lead = "the change waits" if finding.kind is Kind.CHANGE_WAITING else "left as it is"
            terminal.tell(f"{host.name}: {finding.service}: {lead}: {finding.detail}", "yellow")


def tell_of_earlier_switches(hosts: Sequence[Host]) -> None:
    for host in hosts:
        for finding in host.plan.own_findings:
            if finding.kind is Kind.UNREPORTED_SWITCH:
                terminal.tell(f"{host.name}: {finding.words}", "yellow")


def _how_to_go_on(hosts: Sequence[Host], actions: Set[Purpose]) -> str:
    advice = "No server was stopped."
    if actions:
        again = "apply again" if "apply" in actions else "run it again"
        advice = f"The rollout stopped. Fix the cause, and {again} to carry on."
    failed = [host for host in hosts if host.error]
    fellow_nodes = [node for host in failed for each in host.inputs.values() for node in each.service.nodes]
    names = list(dict.fromkeys([*(host.name for host in failed), *fellow_nodes]))
    # A release that has failed on one host is no reason to try it on the next.
    if not any(host.outcomes for host in failed) and len(names) < len(hosts):
        without = " ".join(f"--exclude {shlex.quote(name)}" for name in names)
        advice += f" To go on without {', '.join(names)}, add `{without}`."
    return advice
