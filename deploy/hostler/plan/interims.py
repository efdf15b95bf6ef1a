"""Plans for a service whose state `stop`, `start` or `swap` has set against its config."""

from collections.abc import Collection
from dataclasses import replace

from ..release.inputs import Inputs
from ..shared.switch_terms import in_utc, stands_in
from ..shared.types.hosts import ServiceStatus, Snapshot
from ..shared.types.releases import Interim
from . import installed
from .findings import Finding, Kind
from .service import ServicePlan

NOTES = (Kind.STOPPED_ON_REQUEST, Kind.STARTED_ON_REQUEST, Kind.CHANGE_WAITING)
_CHANGES = (Kind.CONFIG_CHANGED, Kind.SETTINGS_CHANGED, Kind.SECRET_CHANGED, Kind.RENAMED)


def _has_run_out(status: ServiceStatus) -> bool:
    record = status["record"]
    return bool(record and "interim" in record and (record["interim"]["error"] or status["is_overdue"]))


def as_held(inputs: Inputs, status: ServiceStatus, snapshot: Snapshot) -> Inputs:
    """With the state that an apply is to keep. The same object, unless an interim is in force."""
    record = status["record"]
    if not (record and "interim" in record) or inputs.service.state in (record["state"], "absent"):
        return inputs
    replaced = [
        each
        for name, each in snapshot["services"].items()
        if each["record"] and stands_in(record, name, each["record"])
    ]
    if any(map(_has_run_out, [status, *replaced])):
        return inputs
    return replace(inputs, service=inputs.service.model_copy(update={"state": record["state"]}))


def in_words(interim: Interim) -> str:
    is_stopped = interim["state"] == "stopped"
    until = (
        f"until {in_utc(interim['until'])}"
        if interim["until"]
        else f"until `hostler {'start' if is_stopped else 'stop'}`"
    )
    if interim["instead_of"]:
        until = f"in the place of {', '.join(interim['instead_of'])}"
    words = f"{'stopped' if is_stopped else 'started'} by {interim['who']} since {in_utc(interim['since'])}"
    return f"{words}, and its timer could not start it. {interim['error']}" if interim["error"] else f"{words}, {until}"


def report(plan: ServicePlan) -> None:
    name, record = plan.inputs.name, plan.present["record"]
    if not (record and "interim" in record) or plan.inputs.service.state == "absent":
        return
    words = in_words(record["interim"])
    if plan.is_held:
        _put_off_changes(plan)
        plan.findings.insert(0, Finding(name, Kind.STOPPED_ON_REQUEST, words))
    elif plan.keeps_interim:
        plan.findings.insert(0, Finding(name, Kind.STARTED_ON_REQUEST, words))
    elif plan.inputs.service.state == record["state"]:
        detail = f"the config now says {record['state']} too, and takes over. It was {words}"
        plan.findings.append(Finding(name, Kind.STATE_CHANGED, detail))
    elif _has_run_out(plan.present):
        detail = words if record["interim"]["error"] else f"{words}, and its timer has not started it"
        others = [each for each in plan.findings if each.kind is not Kind.STATE_CHANGED]
        plan.findings = [Finding(name, Kind.RESUME_FAILED, detail), *others]


def require_whole_swap(plan: ServicePlan, selected: Collection[str], snapshot: Snapshot) -> None:
    """Half of a swap's end would leave neither server running, or both on one GPU."""
    name, record = plan.inputs.name, plan.present["record"]
    if not (record and "interim" in record) or plan.inputs.service.state in (record["state"], "absent"):
        return
    others = {other: each["record"] for other, each in snapshot["services"].items() if other not in selected}
    for other, its in others.items():
        if its and its["release"] and (stands_in(its, name, record) or stands_in(record, other, its)):
            detail = f"it was swapped with {other}, so both change together. Add `--service {other}`."
            plan.findings.append(Finding(name, Kind.SWAP_SPLIT, detail))


def _put_off_changes(plan: ServicePlan) -> None:
    name, changes = plan.inputs.name, [each for each in plan.findings if each.kind in _CHANGES]
    plan.findings = [each for each in plan.findings if each not in changes]
    if plan.former and installed.is_running(plan.present):
        plan.findings.append(Finding(name, Kind.RUNNING_THOUGH_STOPPED, "it runs, and should not"))
    if changes:
        detail = (
            f"{'; '.join(each.detail for each in changes)}. It starts again with the release that it has, "
            f"and an apply after that brings the change. `hostler apply --resume --service {name}` does both now."
        )
        diff = "\n".join(each.diff for each in changes if each.diff)
        plan.findings.append(Finding(name, Kind.CHANGE_WAITING, detail, diff))
