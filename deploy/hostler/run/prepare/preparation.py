"""Everything that can be done while the old servers keep serving."""

import secrets
from collections.abc import Collection, Sequence

from ...console.activity import BOARD
from ...engines.api.verdicts import Verdict
from ...errors import HostlerError, Invalid, Unreachable
from ...plan.findings import Effect, Finding
from ...release.secret_values import references
from ...shared import actions
from ...shared.types.pruning import Claim
from ..fleet.fleet import Fleet
from ..fleet.host import Target, on_each
from ..rollout import switching
from ..rollout.order import Order
from ..supply import needs, provision
from . import builders, host_setup, node_links, preflight_facts

# A job that another run started may not have done all that this one needs.
_SUPPLY_ROUNDS = 2


def prepare(fleet: Fleet, targets: Sequence[Target]) -> None:
    busy = [target for target in targets if target.plan.has_work]
    announced = _verdicts(busy)
    on_each(busy, lambda target: _make_ready(fleet, target))
    cut_off = [target for target in busy if target.is_cut_off]
    on_each(cut_off, lambda target: preflight_facts.gather(fleet, target, keep=True, relay=True))
    on_each(busy, lambda target: node_links.try_all(fleet, target))
    on_each(busy, require_no_obstacle)
    for _ in range(_SUPPLY_ROUNDS):
        if not any(target.error for target in busy) and (lacking := [each for each in busy if _unready(each)]):
            provision.provide(lacking, targets)
            on_each(lacking if not any(target.error for target in busy) else [], lambda target: _review(fleet, target))
    if not any(target.error for target in busy):
        _say_verdicts(busy, announced)
        on_each(busy, lambda target: _rehearse(fleet, target))


def _verdicts(targets: Sequence[Target]) -> dict[tuple[str, Verdict], list[str]]:
    """The hosts that have each verdict on each service."""
    found: dict[tuple[str, Verdict], list[str]] = {}
    for target in targets:
        for name, plan in target.plan.services.items():
            for verdict in plan.verdicts:
                found.setdefault((name, verdict), []).append(target.name)
    return found


def _say_verdicts(targets: Sequence[Target], announced: Collection[tuple[str, Verdict]]) -> None:
    for (name, verdict), hosts in _verdicts(targets).items():
        if verdict.level == "info" or (verdict.level == "warn" and (name, verdict) not in announced):
            BOARD.say(
                ", ".join(hosts), f"{name}: {verdict} [{verdict.id}]", "dim" if verdict.level == "info" else "yellow"
            )


def require_no_obstacle(target: Target) -> None:
    for effect, kind in ((Effect.INVALID, Invalid), (Effect.BLOCKS, HostlerError)):
        if found := target.plan.with_effect(effect):
            raise kind("\n".join(map(_in_words, found)))


def _in_words(finding: Finding) -> str:
    names_its_service = finding.service is None or finding.kind == "preflight-refusal"
    return finding.detail if names_its_service else f"{finding.service}: {finding.detail}"


def _make_ready(fleet: Fleet, target: Target) -> None:
    with BOARD.task(target.name) as progress:
        if host_setup.is_needed(target):
            host_setup.carry_out(target, progress)
            fleet.survey(target)
        if target.plan.has("switch-unfinished"):
            switching.recover(target, progress)
            fleet.survey(target)
            for finding in target.plan.own_findings:
                if finding.kind == "unreported-switch":
                    progress("note", finding.detail)
    require_no_obstacle(target)
    target.claim = secrets.token_hex(4)
    target.link.call(
        actions.STAKE_CLAIM, Claim(run=target.claim, store=target.declared.config.store, needs=needs.of(target))
    )
    builders.assign(fleet, target)
    if provision.ask_images_at_hand(target):
        fleet.survey(target)
    preflight_facts.gather(fleet, target, keep=True)
    require_no_obstacle(target)


def _unready(target: Target) -> list[str]:
    plans = target.plan.services.items()
    return [name for name, plan in plans if plan.supplies.lacking or (plan.wanted and not plan.wanted.complete)]


def _review(fleet: Fleet, target: Target) -> None:
    target.was_supplied = True
    fleet.survey(target)
    preflight_facts.gather(fleet, target, keep=True)
    require_no_obstacle(target)


def _rehearse(fleet: Fleet, target: Target) -> None:
    # Busy is not dead: a server that would be restarted only for its silence gets a request's full time.
    silent = [
        plan.status["release"]
        for plan in target.plan.services.values()
        if {each.kind for each in plan.findings} & {"port-silent", "config-changed"} == {"port-silent"}
    ]
    if limits := [release["checks"]["timeout"] for release in silent if release]:
        with BOARD.task(target.name) as progress:
            progress("wait", f"up to {max(limits):g} s for a server that may only be busy")
            fleet.survey(target, max(limits))
    require_no_obstacle(target)
    if names := _unready(target):
        raise HostlerError(f"The image or files of {', '.join(names)} keep vanishing. Is something cleaning this host?")
    if groups := target.plan.switches():
        switching.rehearse(target, Order("apply", groups, secrets_for(fleet, target)))


def release_claim(target: Target) -> None:
    if target.claim and not isinstance(target.error, Unreachable):
        target.link.call(actions.STAKE_CLAIM, Claim(run=target.claim, store=None, needs=None))


def secrets_for(fleet: Fleet, target: Target) -> dict[str, str]:
    """The values that the host lacks, by the name of their podman secret."""
    return {
        name: fleet.secrets.value(references(plan.inputs.service)[variable][1])
        for plan in target.plan.services.values()
        for variable, name in (plan.wanted.release["secrets"].items() if plan.wanted else ())
        if target.plan.snapshot["secrets"].get(name) != "intact"
    }
