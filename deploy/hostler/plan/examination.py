"""Puts a host's launches before the preflight rules."""

from collections.abc import Collection

from ..config.project import Declared
from ..engines.api.verdicts import Verdict
from ..preflight import examiner, loads
from ..preflight.candidate import Candidate, Staging
from ..release import fact_keys
from ..release.assembly import Wanted
from ..shared.types.hosts import Snapshot
from .findings import Finding, Kind
from .service import ServicePlan

_KINDS = {"refuse": Kind.PREFLIGHT_REFUSAL, "warn": Kind.PREFLIGHT_WARNING}


def examine(declared: Declared, plans: Collection[ServicePlan], snapshot: Snapshot) -> None:
    candidates = [
        (plan, candidate_of(plan, plan.wanted, snapshot, bool(declared.builder_of(plan.inputs.name))))
        for plan in plans
        if plan.wanted and plan.inputs.service.state == "running"
    ]
    for _, candidate in candidates:
        candidate.neighbours.extend(other for _, other in candidates if other is not candidate)
        candidate.leaving.update(plan.inputs.name for plan in plans if plan.inputs.service.state != "running")
        candidate.leaving.update(plan.former.name for plan in plans if plan.former)
    for plan, candidate in candidates:
        if plan.starts and (footprint := candidate.engine.footprint(candidate)):
            needed = loads.likely(loads.of_own(candidate, footprint)[loads.RAM]) + footprint.mapped
            plan.lacks_ram = needed > snapshot["ram_available"]
        attach(declared, plan, examiner.verdicts(candidate) if plan.is_examined else [])


def attach(declared: Declared, plan: ServicePlan, verdicts: list[Verdict]) -> None:
    name = plan.inputs.name
    plan.verdicts += verdicts
    for verdict in (each for each in verdicts if each.level in _KINDS):
        problem = declared.problem(("services", name, *verdict.key), f"{verdict} [{verdict.id}]")
        plan.findings.append(Finding(name, _KINDS[verdict.level], str(problem)))


def candidate_of(plan: ServicePlan, wanted: Wanted, snapshot: Snapshot, has_builder: bool = False) -> Candidate:
    inputs, order = wanted.inputs, wanted.image
    build = order["build"] if order else None
    status = snapshot["images"].get(order["tag"]) if order else None
    image = inputs.service.image
    version = f"at {build['commit'][:7]}" if build else f"in {image.pull or image.local}" if image else ""
    return Candidate(
        name=inputs.name,
        engine=inputs.engine,
        launch=wanted.command.launch,
        snapshot=snapshot,
        args=wanted.command.args,
        rows=wanted.command.rows,
        env=wanted.command.env,
        engine_label=f"{inputs.engine.name} {version}",
        flag_forms=inputs.engine.flag_forms,
        origins=wanted.release["origins"],
        models={key: fact_keys.model(mount, snapshot) for key, mount in inputs.mounts.items() if key[0] != "files"},
        image=status["record"]["facts"] if status else None,
        build=build,
        source=snapshot["preflight_facts"].get(fact_keys.source_key(build, inputs.engine)) if build else None,
        access=snapshot["preflight_facts"].get(fact_keys.access_key(inputs.name)),
        staging=_staging(plan, wanted, snapshot),
        will_build=plan.supplies.image == "build",
        build_podman=snapshot["preflight_facts"].get(fact_keys.builder_key(inputs.name))
        if has_builder
        else snapshot["podman"],
        download_bytes=plan.supplies.download_bytes,
    )


def _staging(plan: ServicePlan, wanted: Wanted, snapshot: Snapshot) -> Staging | None:
    status = snapshot["images"].get(wanted.image["tag"]) if wanted.image else None
    lacks_paths = any(finding.kind == Kind.PATH_MISSING for finding in plan.findings)
    # A gateway that reloads keeps its container.
    if not (status and status["present"]) or wanted.inputs.unpinned or lacks_paths or plan.reloads:
        return None
    return Staging(wanted, status["record"]["facts"]["id"], has_files=not plan.supplies.trees)
