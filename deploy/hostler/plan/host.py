"""The plan for one host."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from .. import engines
from ..config.gateway_service import GatewayService
from ..config.project import Declared
from ..errors import HostlerError, Invalid
from ..release import assembly, image, nodes, secret_values
from ..release.inputs import Inputs
from ..release.rendering import Templates
from ..release.secret_values import Secrets, Unresolved
from ..shared.switch_terms import DOCKER
from ..shared.types.hosts import ServiceStatus, Snapshot, SnapshotRequest
from ..shared.types.releases import Node
from ..shared.types.switches import Change
from . import declared as declared_plan
from . import diffs, installed, interims, machine, renames, service, switch_order, upgrades, watching
from .findings import Effect, Finding, Kind
from .service import Former, ServicePlan

# What an apply puts right with no switch.
_HOST_WORK = (
    Kind.PODMAN_MISSING,
    Kind.GIT_MISSING,
    Kind.INIT_MISSING,
    Kind.LINGER_OFF,
    Kind.CDI_STALE,
    Kind.ROTATION_SOCKET,
    Kind.SWITCH_UNFINISHED,
)
# What a switch itself causes while it is under way.
_IN_MID_SWITCH = (
    Kind.WRONG_RELEASE,
    Kind.NOT_RELOADED,
    Kind.TAKEOVER,
    Kind.DOCKER_REVIVED,
    Kind.STARTED_BY_HAND,
    Kind.RUNNING_THOUGH_STOPPED,
    Kind.SMOKE_FAILED,
    Kind.STOPPED,
    Kind.RESUME_FAILED,
    Kind.FAILED,
    Kind.LOADING,
    Kind.PORT_SILENT,
    Kind.WEDGED,
    Kind.STALLED,
    Kind.UNIT_EDITED,
    Kind.UNIT_MISSING,
    Kind.ENTRYPOINT_MISSING,
)


@dataclass
class HostPlan:
    snapshot: Snapshot
    own_findings: list[Finding] = field(default_factory=list)
    services: dict[str, ServicePlan] = field(default_factory=dict)

    @property
    def findings(self) -> list[Finding]:
        return [*self.own_findings, *(finding for plan in self.services.values() for finding in plan.findings)]

    def with_effect(self, *effects: Effect) -> list[Finding]:
        return [finding for finding in self.findings if finding.effect in effects]

    def status_of(self, name: str) -> ServiceStatus | None:
        """Also for a service that is not selected, if it is deployed."""
        return self.services[name].present if name in self.services else self.snapshot["services"].get(name)

    def is_wedged(self, name: str) -> bool:
        """Though its port may answer."""
        status = self.status_of(name)
        is_found = any(each.service == name and each.kind in (Kind.WEDGED, Kind.STALLED) for each in self.findings)
        return is_found or bool(status and installed.watchdogs_verdict(status))

    def has(self, kind: Kind) -> bool:
        return any(finding.kind == kind for finding in self.own_findings)

    @property
    def drifts(self) -> bool:
        return any(finding.effect is not Effect.NOTE for finding in self.findings)

    @property
    def has_work(self) -> bool:
        return any(map(self.has, [*_HOST_WORK, *watching.TO_SET_UP])) or any(
            plan.switches or plan.supplies.lacking for plan in self.services.values()
        )

    @property
    def needs_set_up(self) -> bool:
        return any(map(self.has, _HOST_WORK)) or (self.has_work and not self.snapshot["set_up"])

    def switches(self) -> list[list[Change]]:
        changing = [plan for plan in self.services.values() if plan.switches]
        return [[change for plan in each for change in plan.changes()] for each in switch_order.of(changing)]


def request(declared: Declared, inputs: Mapping[str, Inputs], deep: bool, patience: float) -> SnapshotRequest:
    mounts = [mount for each in inputs.values() for mount in each.mounts_of_any_dialect]
    services = [each.service for each in inputs.values() if each.service.state != "absent"]
    has_secrets = any(secret_values.references(each) or isinstance(each, GatewayService) for each in services)
    from_docker = [each for each in inputs.values() if any(name.startswith(DOCKER) for name in each.service.replaces)]
    return {
        "store": declared.config.store,
        "services": [each for name in inputs for each in (name, *declared.former_names(name))],
        "replaces": sorted({unit for each in services for unit in each.replaces}),
        "local_images": sorted({each.image.local for each in services if each.image and each.image.local}),
        "pulled_images": sorted(set(filter(None, map(image.pinned_pull, from_docker)))),
        "trees": {mount.tree: mount.wanted for mount in mounts if mount.tree},
        "paths": {mount.watched_path: mount.path_digest for mount in mounts if mount.watched_path},
        "naming_key": has_secrets or declared.config.notify is not None,
        "deep": deep,
        "patience": patience,
    }


@dataclass(frozen=True)
class DeepCheck:
    """What requests to the servers have found, each as a sentence by service. Most are those of `--deep`."""

    failed: dict[str, str] = field(default_factory=dict)
    busy: dict[str, str] = field(default_factory=dict)
    wedged: dict[str, str] = field(default_factory=dict)

    def failure(self, name: str, status: ServiceStatus) -> Finding | None:
        if name in self.failed:
            return Finding(name, Kind.SMOKE_FAILED, self.failed[name])
        if name in self.wedged and (suspicion := watching.suspicion(status)):
            return Finding(name, suspicion[0], f"{suspicion[1]}, and {self.wedged[name]}")
        return None


@dataclass(frozen=True)
class Planner:
    templates: Templates
    whole_hosts: bool
    examines_all: bool = False
    # Without this, the config's states count even where `stop`, `start` or `swap` has set others.
    keeps_interims: bool = True

    def plan(
        self,
        declared: Declared,
        inputs: Mapping[str, Inputs],
        secrets: Mapping[str, Secrets],
        snapshot: Snapshot,
        deep: DeepCheck,
        surveyed: nodes.Surveyed | None = None,
    ) -> HostPlan:
        """`inputs` and `secrets` are by service."""
        if absence := snapshot["store_status"]["missing"]:
            # Nothing can be said of a service whose release cannot be read.
            unknown = {name: ServicePlan(each, snapshot["services"][name]) for name, each in inputs.items()}
            return HostPlan(snapshot, [Finding(None, Kind.STORE_MISSING, absence)], unknown)
        running = [each for each in declared.config.services.values() if each.state == "running"]
        offloaders = max(sum(engines.named(each.engine).offloads(each) for each in running), 1)
        formers = renames.pending(declared, snapshot)
        present = {name: formers[name].status if name in formers else snapshot["services"][name] for name in inputs}
        services = {
            name: self._service(
                each,
                interims.as_held(each, present[name], snapshot) if self.keeps_interims else each,
                secrets[name],
                snapshot,
                deep.failure(name, snapshot["services"][name]),
                offloaders,
                partial(nodes.place, each, declared.name, snapshot, surveyed or {}),
                formers.get(name),
            )
            for name, each in inputs.items()
        }
        for heir, former in formers.items():
            if former.name in services:
                services[former.name] = renames.leave_to(heir, services[former.name], heir in services)
        for name, plan in services.items():
            plan.keeps_interim = plan.inputs.service.state != inputs[name].service.state
            interims.report(plan)
            interims.require_whole_swap(plan, [*inputs, *(each.name for each in formers.values())], snapshot)
            plan.findings += renames.placement(plan, declared, snapshot)
            plan.findings += watching.of_service(plan.inputs.name, plan.present["watchdog"])
            plan.is_examined |= self.examines_all
            if snapshot["holder"]:
                plan.findings = [finding for finding in plan.findings if finding.kind not in _IN_MID_SWITCH]
        if any(plan.is_examined or plan.stops for plan in services.values()):
            from . import examination  # Only now, as a check with no drift has no use for preflight.

            examination.examine(declared, services.values(), snapshot)
        for name, detail in deep.busy.items():
            services[name].findings.append(Finding(name, Kind.BUSY, detail))
        findings = [*machine.of_machine(declared, snapshot, list(services.values())), *machine.of_switches(snapshot)]
        findings += machine.of_rotation(declared, snapshot)
        if self.whole_hosts:
            leaving = {former.name for former in formers.values()}
            findings += (each for each in machine.undeclared(declared, snapshot) if each.service not in leaving)
        return HostPlan(snapshot, findings, services)

    def _service(
        self,
        as_declared: Inputs,
        inputs: Inputs,
        secrets: Secrets,
        snapshot: Snapshot,
        failure: Finding | None,
        offloaders: int,
        place: Callable[[], Node | None],
        former: Former | None,
    ) -> ServicePlan:
        """The two inputs differ only in an interim's state, which has no part in the release."""
        name = inputs.name
        if inputs.service.state == "absent":
            plan = service.to_remove(inputs, snapshot)
            if former:
                renames.remove(plan, former)
            return plan
        status = snapshot["services"][name]
        if declared_plan.other_account(inputs, status) and not status["other_scope"]:
            return ServicePlan(inputs, status, findings=list(declared_plan.placement(inputs, status, snapshot)))
        values = {variable: value if isinstance(value, str) else None for variable, value in secrets.items()}
        keys = {variable: ".".join(key) for variable, (key, _) in secret_values.references(inputs.service).items()}
        notes = [
            Finding(
                name,
                Kind.SECRET_UNVERIFIED,
                f"{variable} was not compared: {why}",
                plainly=f"{keys.get(variable, variable)} was not compared: {why}",
            )
            for variable, why in secrets.items()
            if isinstance(why, Unresolved)
        ]

        def in_planned_state(made: assembly.Wanted) -> assembly.Wanted:
            return made if inputs is as_declared else replace(made, inputs=replace(made.inputs, service=inputs.service))

        def assemble(dialect: int) -> assembly.Wanted:
            in_dialect = replace(as_declared, dialect=dialect)
            seen = renames.as_if_renamed(name, former, snapshot) if former else snapshot
            return assembly.assemble(in_dialect, seen, values, self.templates, offloaders, place())

        def assemble_as(former: Former) -> assembly.Wanted:
            unrenamed, node = replace(as_declared, name=former.name), renames.node_before(place(), former)
            return assembly.assemble(unrenamed, snapshot, values, self.templates, offloaders, node)

        try:
            wanted, newer = upgrades.choose(assemble, status)
        except Invalid:
            raise
        except HostlerError as error:
            if inputs.service.state == "stopped" and (former.status if former else status)["release"]:
                return service.to_stop_as_it_is(inputs, snapshot, former)
            kind = Kind.LOCAL_IMAGE_MISSING if isinstance(error, image.NotOnHost) else Kind.CANNOT_RUN
            return ServicePlan(inputs, status, findings=[Finding(name, kind, error.message)], former=former)
        plan = service.to_install(in_planned_state(wanted), snapshot, failure)
        if former:
            renames.carry_on(plan, former, in_planned_state(assemble_as(former)))
        if newer:
            plan.newer = newer.release if newer.complete else None
            plan.findings.append(upgrades.note(wanted, newer, snapshot["missing_init"]))
        plan.findings = [*(replace(each, diff=diffs.without(each.diff, values)) for each in plan.findings), *notes]
        return plan
