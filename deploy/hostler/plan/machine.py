"""Findings about a host as a whole: its programs, its store and its switches."""

import re
from collections.abc import Iterator

from ..config.project import Declared
from ..shared import gateway_terms, podman_support
from ..shared.switch_terms import describe_holder
from ..shared.types.gateways import GatewayStatus
from ..shared.types.hosts import Snapshot
from ..shared.types.switches import Outcome
from . import service
from .findings import Finding, Kind
from .service import ServicePlan


def of_machine(declared: Declared, snapshot: Snapshot, plans: list[ServicePlan]) -> Iterator[Finding]:
    wanted = [plan.wanted for plan in plans if plan.wanted]
    running = [each for each in wanted if each.inputs.service.state == "running"]
    podman = snapshot["podman"]
    if wanted and (owner := snapshot["store_status"]["taken"]):
        yield Finding(None, Kind.STORE_TAKEN, owner)
    elif sharers := snapshot["store_status"]["sharers"]:
        yield Finding(None, Kind.STORE_SHARED, sharing_note(snapshot["store"], sharers))
    if podman is None and wanted:
        yield _to_install(Kind.PODMAN_MISSING, "podman", snapshot)
    objection = podman and podman_support.objection(podman["version"], podman["quadlet"], snapshot["generator_mask"])
    if objection and plans:
        yield Finding(None, Kind.PODMAN_UNSUPPORTED, objection)
    if not snapshot["git"] and any(
        plan.supplies.image == "build" and not declared.builder_of(plan.inputs.name) for plan in plans
    ):
        yield _to_install(Kind.GIT_MISSING, "git", snapshot)
    if (init := snapshot["missing_init"]) and any(_needs_podmans_init(each.release["unit"]) for each in running):
        if init == podman_support.INIT:
            yield _to_install(Kind.INIT_MISSING, init, snapshot)
        else:
            yield Finding(None, Kind.CANNOT_INSTALL, podman_support.init_advice(init))
    if wanted and not snapshot["linger"]:
        detail = f"linger is off for {snapshot['user']}, so nothing would start at boot"
        plainly = f"let the services of {snapshot['user']} start at boot, with nobody logged in"
        yield Finding(None, Kind.LINGER_OFF, detail, plainly=plainly)
    if snapshot["cdi_problem"] and any(each.hardware.backend == "cuda" for each in running):
        yield Finding(None, Kind.CDI_STALE, snapshot["cdi_problem"])


def _to_install(kind: Kind, program: str, snapshot: Snapshot) -> Finding:
    if problem := snapshot["installer_problem"]:
        return Finding(None, Kind.CANNOT_INSTALL, f"{program} is not installed, and {problem}")
    return Finding(None, kind, f"{program} is not installed")


def _needs_podmans_init(unit: str) -> bool:
    settings = re.findall(r"(?m)^RunInit=(.*)", unit)
    return bool(settings) and settings[-1].lower() in ("true", "yes", "on", "1") and "--init-path" not in unit


def sharing_note(store: str, sharers: list[str]) -> str:
    return (
        f"the store {store} is shared with {', '.join(sharers)}, so `prune` leaves it alone. "
        f"If one of them no longer uses it, delete its file in {store}/hosts."
    )


def undeclared(declared: Declared, snapshot: Snapshot) -> Iterator[Finding]:
    for name, status in snapshot["services"].items():
        if name not in declared.config.services and service.is_deployed(status):
            detail = f"it is not declared for this host. Declare it, or remove it with `{name}: {{state: absent}}`."
            yield Finding(name, Kind.UNDECLARED, detail)


def of_rotation(declared: Declared, snapshot: Snapshot) -> Iterator[Finding]:
    if declared.rotation is None:
        return
    wanted, found = declared.rotation.listen, snapshot["rotation"]
    if wanted is None:
        if found:
            yield Finding(None, Kind.ROTATION_UNUSED, "no gateway serves this host, so its socket for them is to go")
    elif found is None or found["listen"] != wanted:
        where = wanted if ":" in wanted else f"port {wanted}"
        yield Finding(None, Kind.ROTATION_SOCKET, f"it does not answer gateways on {where} yet")
    elif not (found["is_sound"] or snapshot["holder"]):
        yield Finding(None, Kind.ROTATION_SOCKET, "the socket that answers gateways is stopped, damaged or out of date")


def of_replicas(gateway: GatewayStatus | None) -> Iterator[Finding]:
    for each in gateway["replicas"] if gateway else ():
        if each["is_expected"] and each["state"] in gateway_terms.UNUSABLE:
            detail = f"it cannot use {each['service']} on {each['host']}. {gateway_terms.explain(each)}"
            yield Finding(gateway_terms.GATEWAY, Kind.REPLICA_UNREACHED, detail)


def of_switches(snapshot: Snapshot) -> Iterator[Finding]:
    holder = snapshot["holder"]
    if holder and holder["watched"]:
        yield Finding(None, Kind.SWITCH_RUNNING, f"{describe_holder(holder)}. Run again when that switch has ended.")
    elif holder:
        yield Finding(
            None, Kind.SWITCH_UNFINISHED, f"{describe_holder(holder)}; the host is ending that switch by itself"
        )
    elif snapshot["unfinished"]:
        yield Finding(None, Kind.SWITCH_UNFINISHED, "a switch was cut off")
    for outcome in snapshot["unreported"]:
        plainly = _retell(outcome, "change", "passed, and is in effect")
        yield Finding(
            None, Kind.UNREPORTED_SWITCH, _retell(outcome, "switch", "passed and was committed"), plainly=plainly
        )


def _retell(outcome: Outcome, noun: str, success: str) -> str:
    if outcome.get("is_sweep"):
        fate = "did not come back" if outcome["result"] == "down" else "is back"
        story = f"a sweep of {', '.join(outcome['services'])} by {outcome['who']} has ended, and what ran {fate}."
        return " ".join(filter(None, [story, outcome["error"], "The same `hostler try` carries on from there."]))
    services = ", ".join(f"{name} to {release or 'absent'}" for name, release in outcome["services"].items())
    restored = ", ".join(outcome["restored"])
    ending = {
        "committed": success,
        "restored": f"failed, and {restored} was restored" if restored else "failed, and was undone",
        "down": "failed, and so did the restore",
        "refused": "was refused",
    }[outcome["result"]]
    return f"an earlier {noun} of {services} by {outcome['who']} {ending}. {outcome['error'] or ''}".strip()
