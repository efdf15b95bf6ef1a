"""Everything that can be done while the old servers keep serving."""

import secrets
from collections.abc import Sequence
from functools import partial

from ...console.activity import ACTIVITY
from ...engines.api.verdicts import Verdict
from ...errors import HostlerError, Invalid, Unreachable
from ...plan import steps
from ...plan.findings import Effect, Finding, Kind
from ...plan.steps import DeployStep
from ...release import gateway
from ...release.secret_values import references
from ...shared import actions
from ...shared.types.pruning import Claim
from ..fleet.fleet import Fleet
from ..fleet.host import Host, any_failed, on_each
from ..rollout import switching
from ..rollout.order import Order
from ..supply import needs, provision
from . import builders, host_setup, node_links, preflight_facts, rehearsals

# The first round may only attach to a job of another run, which need not do all that this one needs.
_SUPPLY_ROUNDS = 2
# The verdicts that the user has been shown, each with its service.
Said = set[tuple[str, Verdict]]


class Preparation:
    """Each step passes over the hosts for which it is done."""

    def __init__(self, fleet: Fleet, said: Said | None = None) -> None:
        self._fleet = fleet
        self._examined: set[Host] = set()
        self._vetted: set[Host] = set()
        self._said = set() if said is None else said

    def forget(self, hosts: Sequence[Host]) -> None:
        self._examined.difference_update(hosts)
        self._vetted.difference_update(hosts)
        on_each(hosts, rehearsals.forget)

    def set_up(self, given: Sequence[Host]) -> None:
        """Also refuses all that preflight can, before anything is built or fetched."""
        fleet, hosts = self._fleet, [host for host in given if host.plan.has_work and host not in self._examined]
        self._examined.update(hosts)
        self._said.update(each for each in _verdicts(hosts) if each[1].level == "warn")  # The plan has shown them.
        on_each(hosts, partial(_set_up, fleet))
        cut_off = [host for host in hosts if host.is_cut_off]
        on_each(cut_off, partial(preflight_facts.gather, fleet, keep=True, relay=True))
        on_each(hosts, partial(node_links.try_all, fleet))
        on_each(hosts, require_not_blocked)

    def supply(self, for_images: Sequence[Host], for_models: Sequence[Host]) -> None:
        everyone = list(dict.fromkeys([*for_images, *for_models]))
        for _ in range(_SUPPLY_ROUNDS):
            lacking_images = [host for host in for_images if DeployStep.BUILD_IMAGES in steps.with_work(host.plan)]
            lacking_models = [host for host in for_models if DeployStep.STAGE_MODELS in steps.with_work(host.plan)]
            if not any_failed(everyone):
                provision.provide(lacking_images, lacking_models, everyone)
            if not any_failed(everyone):
                on_each(dict.fromkeys(lacking_images + lacking_models), partial(_review, self._fleet))

    def write_units(self, given: Sequence[Host]) -> None:
        on_each(self.vet(given), _write_units)

    def vet(self, given: Sequence[Host]) -> list[Host]:
        """Rehearses each launch and has the host judge the switch. Gives the hosts for which that was still to do."""
        hosts = [host for host in given if host in self._examined and host not in self._vetted]
        self._vetted.update(hosts)
        on_each(hosts, partial(rehearsals.hold, self._fleet, keep=True))
        for (name, verdict), host_names in _verdicts(hosts).items():
            if verdict.level in ("info", "warn") and (name, verdict) not in self._said:
                self._said.add((name, verdict))
                style = "dim" if verdict.level == "info" else "yellow"
                ACTIVITY.say(", ".join(host_names), f"{name}: {verdict} [{verdict.id}]", style)
        on_each(hosts, partial(_vet, self._fleet))
        return hosts


def _verdicts(hosts: Sequence[Host]) -> dict[tuple[str, Verdict], list[str]]:
    """The hosts that have each verdict on each service."""
    found: dict[tuple[str, Verdict], list[str]] = {}
    for host in hosts:
        for name, plan in host.plan.services.items():
            for verdict in plan.verdicts:
                found.setdefault((name, verdict), []).append(host.name)
    return found


def require_not_blocked(host: Host) -> None:
    for effect, kind in ((Effect.INVALID, Invalid), (Effect.BLOCKS, HostlerError)):
        if found := host.plan.with_effect(effect):
            raise kind("\n".join(map(_in_words, found)))


def _in_words(finding: Finding) -> str:
    names_its_service = finding.service is None or finding.kind == Kind.PREFLIGHT_REFUSAL
    return finding.detail if names_its_service else f"{finding.service}: {finding.detail}"


def _set_up(fleet: Fleet, host: Host) -> None:
    with ACTIVITY.task(host.name) as progress:
        if host_setup.is_needed(host):
            host_setup.carry_out(host, progress)
            fleet.survey(host)
        if host.plan.has(Kind.SWITCH_UNFINISHED):
            switching.recover(host, progress)
            fleet.survey(host)
            for finding in host.plan.own_findings:
                if finding.kind == Kind.UNREPORTED_SWITCH:
                    progress("note", finding.words)
        if host.plan.has(Kind.ROTATION_SOCKET) and host.declared.rotation:
            progress("set up", "the socket that answers gateways")
            host.link.call(actions.SET_UP_ROTATION, host.declared.rotation.listen)
            fleet.survey(host)
    require_not_blocked(host)
    host.claim = host.claim or secrets.token_hex(4)
    host.link.call(actions.STAKE_CLAIM, Claim(run=host.claim, store=host.declared.config.store, needs=needs.of(host)))
    builders.assign(fleet, host)
    if provision.ask_images_at_hand(host):
        fleet.survey(host)
    _examine(fleet, host)


def _examine(fleet: Fleet, host: Host) -> None:
    preflight_facts.gather(fleet, host, keep=True)
    require_not_blocked(host)
    rehearsals.hold_before_downloads(fleet, host)
    require_not_blocked(host)


def _unready(host: Host) -> list[str]:
    plans = host.plan.services.items()
    return [name for name, plan in plans if plan.supplies.lacking or (plan.wanted and not plan.wanted.complete)]


def _review(fleet: Fleet, host: Host) -> None:
    host.was_supplied = True
    fleet.survey(host)
    _examine(fleet, host)


def _vet(fleet: Fleet, host: Host) -> None:
    # A silent server may only be busy. Before it is restarted for that alone, it gets the smoke check's full time.
    silent = [
        plan.status["release"]
        for plan in host.plan.services.values()
        if {each.kind for each in plan.findings} & {Kind.PORT_SILENT, Kind.CONFIG_CHANGED} == {Kind.PORT_SILENT}
    ]
    if limits := [release["checks"]["timeout"] for release in silent if release]:
        with ACTIVITY.task(host.name) as progress:
            progress("wait", f"up to {max(limits):g} s for a server that may only be busy")
            fleet.survey(host, max(limits))
    require_not_blocked(host)
    if names := _unready(host):
        raise HostlerError(f"The image or files of {', '.join(names)} keep vanishing. Is something cleaning this host?")
    if (order := order_for(fleet, host)).switches:
        switching.vet(host, order)


def _write_units(host: Host) -> None:
    plans = [plan for plan in host.plan.services.values() if steps.has_units_to_write(plan)]
    if releases := [plan.wanted.release for plan in plans if plan.wanted]:
        host.link.call(actions.WRITE_UNITS, releases)
    for plan, release in zip(plans, releases, strict=True):
        plan.status["prepared"] = [release["unit"], release["entrypoint"]]


def release_claim(host: Host) -> None:
    if host.claim and not isinstance(host.error, Unreachable):
        host.link.call(actions.STAKE_CLAIM, Claim(run=host.claim, store=None, needs=None))


def order_for(fleet: Fleet, host: Host) -> Order:
    stops = any(plan.stops for plan in host.plan.services.values())
    return Order("apply", host.plan.switches(), lacking_secrets(fleet, host), stops)


def lacking_secrets(fleet: Fleet, host: Host) -> dict[str, str]:
    """The values that the host lacks, by the name of their podman secret."""
    snapshot = host.plan.snapshot
    return {
        name: gateway.own_secrets(plan.inputs, snapshot).get(variable)
        or fleet.secrets.value(references(plan.inputs.service)[variable][1])
        for plan in host.plan.services.values()
        if plan.wanted
        for variable, name in plan.wanted.release["secrets"].items()
        if snapshot["secrets"].get(name) != "intact"
    }
