"""The plan for one service on one host."""

from dataclasses import dataclass, field

from ..engines.api.verdicts import Verdict
from ..release.assembly import Wanted
from ..release.inputs import Inputs
from ..shared import installed_files
from ..shared.switch_terms import can_reload, removal
from ..shared.types.hosts import ServiceStatus, Snapshot
from ..shared.types.releases import Record, Release
from ..shared.types.switches import Change
from . import declared, docker, installed, supplies
from .findings import Effect, Finding, Kind
from .supplies import Supplies

# Preparing heals these, with no switch.
_SUPPLY_KINDS = (Kind.IMAGE_MISSING, Kind.IMAGE_RETAGGED, Kind.MODEL_MISSING, Kind.MODEL_TOUCHED, Kind.PIN_MISSING)


@dataclass(frozen=True)
class Former:
    """A declared service that the host still has under another name."""

    name: str
    status: ServiceStatus


@dataclass
class ServicePlan:
    inputs: Inputs
    status: ServiceStatus
    wanted: Wanted | None = None
    # What today's Hostler makes of the same config, where `wanted` is an older one's wording.
    newer: Release | None = None
    findings: list[Finding] = field(default_factory=list)
    supplies: Supplies = field(default_factory=Supplies)
    replaces: list[str] = field(default_factory=list)
    starts: bool = False
    stops: bool = False
    recheck: bool = False
    # Whether preflight applies: a release that has passed on this host needs none.
    is_examined: bool = False
    # Whether it needs more RAM than is free while the services that are to stop still run.
    lacks_ram: bool = False
    verdicts: list[Verdict] = field(default_factory=list)
    former: Former | None = None
    # Whether `inputs` has the state that `stop`, `start` or `swap` has set, in the place of the config's.
    keeps_interim: bool = False

    @property
    def is_held(self) -> bool:
        """Such a service keeps the release that it has, since its next start has no running server to go back to."""
        return self.keeps_interim and self.inputs.service.state == "stopped"

    @property
    def present(self) -> ServiceStatus:
        """The service as the host has it, under whichever name."""
        return self.former.status if self.former else self.status

    @property
    def reasons(self) -> list[str]:
        return [
            f"{finding.kind}: {finding.detail}"
            for finding in self.findings
            if finding.effect is Effect.HEALED and finding.kind not in _SUPPLY_KINDS
        ]

    @property
    def reloads(self) -> bool:
        """Whether its start is only a gateway's reload."""
        return self.starts and self.wanted is not None and can_reload(self.status, self.wanted.release)

    @property
    def switches(self) -> bool:
        return self.starts or self.stops or self.recheck or bool(self.reasons)

    def changes(self) -> list[Change]:
        if self.former is None:
            return [self._change(self.status)]
        name, record, waived = self.former.name, self.former.status["record"], self.inputs.service.ignore
        if self.inputs.service.state == "absent":
            return [removal(name, record, "; ".join(self.reasons), waived)]
        if self.wanted is None or self.is_held:  # It is only stopped, and the rename waits.
            return [{**self._change(self.present), "service": name}]
        leaving = removal(name, record, f"it becomes {self.inputs.name}", waived)
        return [leaving, {**self._change(self.status), "renamed_from": name}]

    def _change(self, status: ServiceStatus) -> Change:
        record, is_kept = status["record"], self.inputs.service.state == "stopped"
        wanted = None if self.is_held else self.wanted
        change: Change = {
            "service": self.inputs.name,
            "generation": record["generation"] if record else 0,
            "state": self.inputs.service.state,
            "release": wanted.release if wanted else status["release"] if is_kept else None,
            "restart": self.starts,
            "recheck": self.recheck,
            "replaces": self.replaces,
            "waived": self.inputs.service.ignore,
            "reasons": self.reasons,
        }
        return change if self.keeps_interim else {**change, "interim": None}


def to_remove(inputs: Inputs, snapshot: Snapshot) -> ServicePlan:
    """A hand-written unit of the same name is not Hostler's to remove."""
    name, status = inputs.name, snapshot["services"][inputs.name]
    plan = ServicePlan(inputs, status, findings=list(declared.placement(inputs, status, snapshot)))
    if is_deployed(status):
        plan.findings.append(Finding(name, Kind.STATE_CHANGED, "it is to be removed; its weights stay"))
        plan.stops = installed.is_running(status)
    return plan


def to_stop_as_it_is(inputs: Inputs, snapshot: Snapshot, former: Former | None) -> ServicePlan:
    """For a host that could not run the service now, as with a dead GPU. That must not keep it from being stopped."""
    name, status = inputs.name, snapshot["services"][inputs.name]
    plan = ServicePlan(inputs, status, findings=list(declared.placement(inputs, status, snapshot)), former=former)
    plan.stops, record = installed.is_running(plan.present), plan.present["record"]
    if plan.stops or (record and record["state"] != "stopped"):
        plan.findings.append(Finding(name, Kind.STATE_CHANGED, "it is to be stopped, with the release that it has"))
    return plan


def is_deployed(status: ServiceStatus) -> bool:
    record = status["record"]
    return bool(record and record["release"]) or installed_files.UNIT_MARK in (status["unit_file"] or {}).get(
        "text", ""
    )


def to_install(wanted: Wanted, snapshot: Snapshot, failure: Finding | None) -> ServicePlan:
    name, service = wanted.inputs.name, wanted.inputs.service
    status = snapshot["services"][name]
    record, current = status["record"], status["release"]
    plan = ServicePlan(wanted.inputs, status, wanted, supplies=supplies.assess(wanted, snapshot, record, current))
    plan.findings += [*declared.placement(wanted.inputs, status, snapshot), *declared.release(wanted, status)]
    plan.findings += plan.supplies.findings
    runs = service.state == "running"
    plan.stops = not runs and installed.is_running(status)
    if record and current:
        _compare_with_installed(plan, wanted, record, current, snapshot, failure)
    else:
        _take_over_name(plan, snapshot)
        plan.starts = runs
    if runs:
        _take_over_others(plan, snapshot)
    plan.is_examined = plan.starts and not (record and wanted.release["id"] in record["passed"])
    return plan


def _compare_with_installed(
    plan: ServicePlan, wanted: Wanted, record: Record, current: Release, snapshot: Snapshot, failure: Finding | None
) -> None:
    name, status, new = wanted.inputs.name, plan.status, wanted.release
    plan.findings += installed.files(name, status, record, current, snapshot)
    tampered_secrets = list(installed.secrets(name, current, snapshot))
    plan.findings += tampered_secrets
    problem = installed.process(name, status, record, current) or failure
    if problem and record["state"] == wanted.inputs.service.state:
        plan.findings.append(problem)
    if wanted.inputs.service.state != "running":
        return
    is_loading = bool(problem and problem.kind == Kind.LOADING)
    proof, container = record["proof"], status["container"]
    restarted_since_proof = not (proof and container and proof["container"] == container["id"])
    plan.starts = (
        (new["id"] != current["id"] and not wanted.inputs.unpinned)
        or record["state"] != "running"
        or bool(problem and not is_loading)
        or plan.supplies.taints
        # The container may have started with the value that was put in by hand.
        or (restarted_since_proof and any(finding.kind == Kind.SECRET_REPLACED for finding in tampered_secrets))
    )
    if not plan.starts:
        plan.recheck = is_loading or declared.asks_differently(new, current)
        plan.findings += supplies.changed_paths(name, record, current, snapshot)
        plan.findings += installed.crashes(name, status)


def _take_over_name(plan: ServicePlan, snapshot: Snapshot) -> None:
    name, status = plan.inputs.name, plan.status
    container = status["container"]
    if status["unit_file"] or (status["unit"] and status["unit"]["load"] == "loaded"):
        plan.findings.append(
            Finding(name, Kind.TAKEOVER, f"it takes over from the existing {name}.service, which is saved")
        )
    elif container and container["unit"] is None:
        plan.findings.append(Finding(name, Kind.STARTED_BY_HAND, f"a container {name} was made by hand; it is kept"))
    plan.findings += installed.foreign_files(name, status, snapshot)


def _take_over_others(plan: ServicePlan, snapshot: Snapshot) -> None:
    name = plan.inputs.name
    for unit in plan.inputs.service.replaces:
        if unit != f"{name}.service" and unit in snapshot["replaced"] and declared.is_live(snapshot["replaced"][unit]):
            plan.replaces.append(unit)
            plan.findings.append(Finding(name, Kind.TAKEOVER, f"it takes over from {unit}, which is saved"))
    plan.replaces += docker.to_stop(plan.inputs.service, snapshot)
    plan.findings += docker.findings(name, plan.inputs.service, snapshot, plan.starts)
