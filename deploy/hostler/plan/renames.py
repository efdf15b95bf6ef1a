"""Plans for a service that a host still has under another name."""

from collections.abc import Iterator
from dataclasses import replace

from ..config.project import Declared
from ..release.assembly import Wanted
from ..shared.switch_terms import names_in_api
from ..shared.types.hosts import Snapshot
from ..shared.types.releases import Node
from . import declared as declared_plan
from . import installed
from .findings import Finding, Kind
from .service import Former, ServicePlan, is_deployed


def pending(declared: Declared, snapshot: Snapshot) -> dict[str, Former]:
    """By the declared name, selected or not. A host that has that name already has nothing to rename."""
    services = declared.config.services
    deployed = {name: status for name, status in snapshot["services"].items() if is_deployed(status)}
    unclaimed = {
        name: each for name, each in deployed.items() if name not in services or services[name].state == "absent"
    }
    superseded = {each.renamed_from for each in services.values()}
    found = {}
    for name in (name for name in services if name not in deployed and name not in superseded):
        names = [name, *declared.former_names(name)]
        # After a rollback, the host itself knows where the service went. The key may be gone by then.
        rolled_back = [
            other
            for other, status in unclaimed.items()
            if status["record"] and set(names) & set(status["record"].get("rolled_back_from", []))
        ]
        if old := next((each for each in [*names, *rolled_back] if each in unclaimed), None):
            found[name] = Former(old, unclaimed.pop(old))
    return found


def as_if_renamed(name: str, former: Former, snapshot: Snapshot) -> Snapshot:
    """For making the new release. It learns from the installed one, as that a GPU is missing."""
    return {**snapshot, "services": {**snapshot["services"], name: former.status}}


def node_before(node: Node | None, former: Former) -> Node | None:
    """A node's place without the rename. Its `edition` is a hash over the service's name."""
    before = former.status["release"] and former.status["release"]["checks"]["node"]
    return {**node, "edition": before["edition"]} if node and before else node


def carry_on(plan: ServicePlan, former: Former, unrenamed: Wanted) -> None:
    """Turns the plan for a first install into that for a rename.

    `unrenamed` is the same config under the former name, which shows what changes besides the name.
    """
    assert plan.wanted is not None
    plan.former = former
    plan.stops |= not plan.starts and installed.is_running(former.status)
    besides = (replace(each, service=plan.inputs.name) for each in declared_plan.release(unrenamed, former.status))
    found = dict.fromkeys([*_findings(plan.wanted, former), *besides, *plan.findings])
    plan.findings = [each for each in found if each.kind is not Kind.NOT_INSTALLED]


def _findings(wanted: Wanted, former: Former) -> Iterator[Finding]:
    name, record, old = wanted.inputs.name, former.status["record"], former.status["release"]
    detail = f"it takes the place of {former.name}, with its history and its way back"
    if old and (apart := _pinned_apart(wanted.release["origins"], old["origins"])):
        detail += f". Its pin for {', '.join(apart)} is not the one that {former.name} runs, and may be older"
        detail += f"; `hostler lock --update {name}` moves it on"
    yield Finding(name, Kind.RENAMED, detail)
    if old and old["checks"]["model"] and wanted.release["checks"]["model"]:
        was, now = names_in_api(old["checks"], former.name), names_in_api(wanted.release["checks"], name)
        if lost := [each for each in was if each not in now]:
            kept = f"[{', '.join([*now, *lost])}]" if wanted.inputs.engine.takes_several_names else lost[0]
            detail = (
                f"the API will list the model as {', '.join(now)}, so clients that ask for {', '.join(lost)} may fail"
            )
            yield Finding(name, Kind.SERVED_NAME_CHANGES, f"{detail}. To keep that name, set `served_name: {kept}`.")
    if record and wanted.complete:
        yield from declared_plan.comebacks(name, wanted.release, record, None)


def _pinned_apart(new: dict[str, str], old: dict[str, str]) -> list[str]:
    """What has the same ref at another pin. The old name's pins may have moved since it handed them over."""
    refs = {what: origin.rpartition(" at ")[0] for what, origin in old.items() if new.get(what) != origin}
    return [what for what, ref in refs.items() if ref and new.get(what, "").rpartition(" at ")[0] == ref]


def remove(plan: ServicePlan, former: Former) -> None:
    """For a service that is declared absent under its new name."""
    plan.former, plan.stops = former, installed.is_running(former.status)
    detail = f"it is to be removed, under its name {former.name}; its weights stay"
    plan.findings.append(Finding(plan.inputs.name, Kind.STATE_CHANGED, detail))


def leave_to(heir: str, plan: ServicePlan, is_selected: bool) -> ServicePlan:
    """For a former name that is declared absent. Removed by itself, it would take the way back with it."""
    detail = f"it is to become {heir}, in one switch. Add `--service {heir}`."
    findings = [] if is_selected else [Finding(plan.inputs.name, Kind.UNDECLARED, detail)]
    return ServicePlan(plan.inputs, plan.status, findings=findings)


def placement(plan: ServicePlan, declared: Declared, snapshot: Snapshot) -> Iterator[Finding]:
    """A rename cannot also move a service to another store, scope or account."""
    if is_deployed(plan.status):
        return
    names = [*declared.former_names(plan.inputs.name), *([plan.former.name] if plan.former else [])]
    for old in (name for name in dict.fromkeys(names) if name in snapshot["services"]):
        for finding in declared_plan.placement(plan.inputs, snapshot["services"][old], snapshot):
            yield replace(finding, detail=f"as {old}, {finding.detail}")
