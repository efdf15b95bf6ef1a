"""Makes one plan of the plans of a group's nodes: if one node restarts, all do."""

from collections.abc import Mapping

from ..config.project import Declared
from ..release import fact_keys
from .findings import Finding, Kind
from .host import HostPlan


def reconcile(name: str, head: Declared, nodes: Mapping[str, HostPlan]) -> None:
    """`nodes` has every node of the service, the head first."""
    plans = {host: plan.services[name] for host, plan in nodes.items()}
    if not all(plan.wanted and plan.inputs.service.state == "running" for plan in plans.values()):
        return
    records = {host: record for host, plan in plans.items() if (record := plan.status["record"]) and record["release"]}
    is_mixed = len({record["joint"] for record in records.values()} - {None}) > 1
    if is_mixed:
        listing = ", ".join(
            f"{host} has {record['release']} from switch {record['joint']}" for host, record in records.items()
        )
        detail, plainly = (f"its nodes were not {verb} together: {listing}" for verb in ("committed", "changed"))
        plans[head.name].findings.append(Finding(name, Kind.GROUP_MIXED, detail, plainly=plainly))
    causes = [host for host, plan in plans.items() if plan.starts]
    for plan in (plan for plan in plans.values() if not plan.starts and (causes or is_mixed)):
        plan.starts, plan.recheck = True, False
        reason = f"because of {', '.join(causes)}" if causes else "to end the mix"
        plan.findings.append(Finding(name, Kind.GROUP_RESTART, f"it restarts with its group, {reason}"))
    if any(plan.is_examined for plan in plans.values()):
        from ..preflight import node_group
        from . import examination

        candidates = {
            host: examination.candidate_of(plan, plan.wanted, nodes[host].snapshot)
            for host, plan in plans.items()
            if plan.wanted
        }
        verdicts = node_group.rules(
            candidates, nodes[head.name].snapshot["preflight_facts"].get(fact_keys.reach_key(name))
        )
        examination.attach(
            head, plans[head.name], [each for each in verdicts if each.id not in head.services[name].ignore]
        )
