"""The plan for one host."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from .. import engines
from ..config.project import Declared
from ..errors import HostlerError, Invalid
from ..release import assembly, image, nodes, secret_values
from ..release.inputs import Inputs
from ..release.rendering import Templates
from ..run.fleet.secret_sources import Resolver, Unresolved
from ..shared import podman_support
from ..shared.switch_terms import describe_holder
from ..shared.types.hosts import Snapshot, SnapshotRequest
from ..shared.types.releases import Node
from ..shared.types.switches import Change, Outcome
from . import diffs, service, switch_order, upgrades
from .findings import Effect, Finding
from .service import ServicePlan

_HOST_WORK = ("podman-missing", "git-missing", "init-missing", "linger-off", "cdi-stale", "switch-unfinished")
# What a switch itself causes while it is under way.
_IN_MID_SWITCH = {
    *("wrong-release", "not-reloaded", "takeover", "started-by-hand", "running-though-stopped", "smoke-failed"),
    *("stopped", "failed", "loading", "port-silent", "unit-edited", "unit-missing", "entrypoint-missing"),
}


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

    def has(self, kind: str) -> bool:
        return any(finding.kind == kind for finding in self.own_findings)

    @property
    def drifts(self) -> bool:
        return any(finding.effect is not Effect.NOTE for finding in self.findings)

    @property
    def has_work(self) -> bool:
        return any(map(self.has, _HOST_WORK)) or any(
            plan.switches or plan.supplies.lacking for plan in self.services.values()
        )

    def switches(self) -> list[list[Change]]:
        changing = [plan for plan in self.services.values() if plan.switches]
        return [[plan.change() for plan in group] for group in switch_order.of(changing)]


def request(declared: Declared, inputs: Mapping[str, Inputs], deep: bool, patience: float = 5) -> SnapshotRequest:
    mounts = [mount for each in inputs.values() for mount in each.mounts.values()]
    services = [each.service for each in inputs.values() if each.service.state != "absent"]
    return {
        "store": declared.config.store,
        "services": list(inputs),
        "replaces": sorted({unit for each in services for unit in each.replaces}),
        "local_images": sorted({each.image.local for each in services if each.image and each.image.local}),
        "trees": {mount.tree: mount.wanted for mount in mounts if mount.tree},
        "paths": {mount.watched_path: mount.path_digest for mount in mounts if mount.watched_path},
        "naming_key": any(secret_values.references(each) for each in services),
        "deep": deep,
        "patience": patience,
    }


@dataclass(frozen=True)
class Planner:
    secrets: Resolver
    templates: Templates
    whole_hosts: bool
    examines_all: bool = False

    def plan(
        self,
        declared: Declared,
        inputs: Mapping[str, Inputs],
        snapshot: Snapshot,
        smoke_failures: Mapping[str, str],
        surveyed: nodes.Surveyed | None = None,
    ) -> HostPlan:
        if absence := snapshot["store_status"]["missing"]:
            # Nothing can be said of a service whose release cannot be read.
            unknown = {name: ServicePlan(each, snapshot["services"][name]) for name, each in inputs.items()}
            return HostPlan(snapshot, [Finding(None, "store-missing", absence)], unknown)
        running = [each for each in declared.config.services.values() if each.state == "running"]
        offloaders = max(sum(engines.named(each.engine).offloads(each) for each in running), 1)
        services = {
            name: self._service(
                each,
                snapshot,
                smoke_failures.get(name),
                offloaders,
                partial(nodes.place, each, declared.name, snapshot, surveyed or {}),
            )
            for name, each in inputs.items()
        }
        for plan in services.values():
            plan.is_examined |= self.examines_all
            if snapshot["holder"]:
                plan.findings = [finding for finding in plan.findings if finding.kind not in _IN_MID_SWITCH]
        if any(plan.is_examined or plan.stops for plan in services.values()):
            from . import examination

            examination.examine(declared, services.values(), snapshot)
        findings = [*_of_machine(declared, snapshot, list(services.values())), *_of_switches(snapshot)]
        for name, status in snapshot["services"].items() if self.whole_hosts else ():
            if name not in declared.config.services and service.is_deployed(status):
                detail = f"it is not declared for this host. Declare it, or remove it with `{name}: {{state: absent}}`."
                findings.append(Finding(name, "undeclared", detail))
        return HostPlan(snapshot, findings, services)

    def _service(
        self,
        inputs: Inputs,
        snapshot: Snapshot,
        smoke_failure: str | None,
        offloaders: int,
        place: Callable[[], Node | None],
    ) -> ServicePlan:
        name = inputs.name
        if inputs.service.state == "absent":
            return service.to_remove(inputs, snapshot)
        values: dict[str, str | None] = {}
        notes = []
        for variable, (_, reference) in secret_values.references(inputs.service).items():
            try:
                values[variable] = self.secrets.value(reference)
            except Unresolved as error:
                values[variable] = None
                notes.append(Finding(name, "secret-unverified", f"{variable} was not compared: {error}"))

        def assemble(dialect: int) -> assembly.Wanted:
            spoken = replace(inputs, dialect=dialect)
            return assembly.assemble(spoken, snapshot, values, self.templates, offloaders, place())

        try:
            wanted, newer = upgrades.choose(assemble, snapshot["services"][name])
        except Invalid:
            raise
        except HostlerError as error:
            if inputs.service.state == "stopped" and snapshot["services"][name]["release"]:
                return service.to_stop_as_it_is(inputs, snapshot)
            kind = "local-image-missing" if isinstance(error, image.NotOnHost) else "cannot-run"
            return ServicePlan(inputs, snapshot["services"][name], findings=[Finding(name, kind, error.message)])
        plan = service.to_install(wanted, snapshot, smoke_failure)
        if newer:
            plan.newer = newer.release
            plan.findings.append(upgrades.note(wanted, newer, snapshot["missing_init"]))
        plan.findings = [*(replace(each, diff=diffs.without(each.diff, values)) for each in plan.findings), *notes]
        return plan


def _of_machine(declared: Declared, snapshot: Snapshot, plans: list[ServicePlan]) -> Iterator[Finding]:
    wanted = [plan.wanted for plan in plans if plan.wanted]
    running = [each for each in wanted if each.inputs.service.state == "running"]
    engine = snapshot["podman"]
    if wanted and (owner := snapshot["store_status"]["taken"]):
        yield Finding(None, "store-taken", owner)
    elif sharers := snapshot["store_status"]["sharers"]:
        yield Finding(None, "store-shared", sharing_note(snapshot["store"], sharers))
    if engine is None and wanted:
        yield _to_install("podman-missing", "podman", snapshot)
    objection = engine and podman_support.objection(engine["version"], engine["quadlet"], snapshot["generator_mask"])
    if objection and plans:
        yield Finding(None, "podman-unsupported", objection)
    if not snapshot["git"] and any(
        plan.supplies.image == "build" and not declared.builder_of(plan.inputs.name) for plan in plans
    ):
        yield _to_install("git-missing", "git", snapshot)
    if (init := snapshot["missing_init"]) and any(_needs_podmans_init(each.release["unit"]) for each in running):
        if init == podman_support.INIT:
            yield _to_install("init-missing", init, snapshot)
        else:
            yield Finding(None, "cannot-install", podman_support.init_advice(init))
    if wanted and not snapshot["linger"]:
        yield Finding(None, "linger-off", f"linger is off for {snapshot['user']}, so nothing would start at boot")
    if snapshot["cdi_problem"] and any(each.hardware.backend == "cuda" for each in running):
        yield Finding(None, "cdi-stale", snapshot["cdi_problem"])


def _to_install(kind: str, program: str, snapshot: Snapshot) -> Finding:
    if problem := snapshot["installer_problem"]:
        return Finding(None, "cannot-install", f"{program} is not installed, and {problem}")
    return Finding(None, kind, f"{program} is not installed")


def _needs_podmans_init(unit: str) -> bool:
    settings = re.findall(r"(?m)^RunInit=(.*)", unit)
    return bool(settings) and settings[-1].lower() in ("true", "yes", "on", "1") and "--init-path" not in unit


def sharing_note(store: str, sharers: list[str]) -> str:
    return (
        f"the store {store} is shared with {', '.join(sharers)}, so `prune` leaves it alone. "
        f"If one of them no longer uses it, delete its file in {store}/hosts."
    )


def _of_switches(snapshot: Snapshot) -> Iterator[Finding]:
    holder = snapshot["holder"]
    if holder and holder["watched"]:
        yield Finding(None, "switch-running", f"{describe_holder(holder)}. Run again when that switch has ended.")
    elif holder:
        yield Finding(None, "switch-unfinished", f"{describe_holder(holder)}; the host is ending that switch by itself")
    elif snapshot["unfinished"]:
        yield Finding(None, "switch-unfinished", "a switch was cut off")
    for outcome in snapshot["unreported"]:
        yield Finding(None, "unreported-switch", _retell(outcome))


def _retell(outcome: Outcome) -> str:
    services = ", ".join(f"{name} to {release or 'absent'}" for name, release in outcome["services"].items())
    restored = ", ".join(outcome["restored"])
    ending = {
        "committed": "passed and was committed",
        "restored": f"failed, and {restored} was restored" if restored else "failed, and was undone",
        "down": "failed, and so did the restore",
        "refused": "was refused",
    }[outcome["result"]]
    return f"an earlier switch of {services} by {outcome['who']} {ending}. {outcome['error'] or ''}".strip()
