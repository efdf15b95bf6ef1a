"""The selected hosts, and what they share: config, pins, secrets and templates."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gevent.lock

from ...config import builder_rules, node_rules, project
from ...config.gateway_service import GatewayService
from ...config.layers import Layer
from ...config.problems import BadConfig
from ...console.activity import ACTIVITY
from ...errors import HostlerError, Unreachable
from ...pins import pinning
from ...pins.lockfile import Lockfile
from ...plan import host as host_plan
from ...plan import machine, node_groups, watching
from ...preflight import config_rules
from ...release import inputs, uploads
from ...release.rendering import Templates
from ...release.secret_values import Unresolved
from ...remote.commands import Connection
from ...remote.link import Link
from ...shared import actions
from ...shared.gateway_terms import GATEWAY
from ...shared.switch_terms import is_headless
from ...shared.types.gateways import GatewayStatus
from ...shared.types.hosts import Snapshot
from . import addresses, wedges
from .host import Host, side_by_side
from .secret_sources import Resolver
from .selection import Selection

_SNAPSHOT_SECONDS = 25
# How long a server's port has to answer.
_PORT_SECONDS = 5


class Fleet:
    """Making one validates everything and touches no host. Only for an apply does it resolve pins and need secrets.

    When `checking`, it resolves the refs that only `--data` names, since no lock file ever has those.
    """

    def __init__(
        self,
        selection: Selection,
        connection_to: Callable[[str], Connection],
        applying: bool = False,
        deep: bool = False,
        examining: bool = False,
        checking: bool = False,
        secrets: Resolver | None = None,
    ) -> None:
        self.deep, self._selection = deep, selection
        self._seeks_drift = applying or checking
        self._answers: dict[str, Any] = {}
        self._turns: dict[str, gevent.lock.RLock] = defaultdict(gevent.lock.RLock)
        self.secrets = secrets or Resolver(selection.root)
        self.project = selection.load(self.secrets.problems) if applying else selection.load()
        selected, inventory = self.project.hosts, selection.inventory
        problems = [*node_rules.problems(selected, inventory), *builder_rules.problems(selected, inventory)]
        for declared in selected.values() if applying else ():
            if isinstance(why := self.secrets.of_hook(declared.config), Unresolved):
                problems.append(declared.problem(("notify",), str(why)))
        if problems:
            raise BadConfig(problems)
        self._surveyed: dict[str, tuple[project.Declared, Snapshot]] = {}
        self._builders = {
            name: project.load_helper(selection.root, inventory[name], config_rules.of_service, selection.overrides)
            for name in {each.builder_of(service) for each in selected.values() for service in each.services}
            if name
        }
        self._connection_to = connection_to
        self.lockfile = Lockfile(selection.root)
        self.planner = host_plan.Planner(Templates(selection.root), self.project.whole_hosts, examining)
        self.planner.templates.compile()
        self.pin_news = pinning.inherit(self.project, self.lockfile)
        self.pin_warnings = list(pinning.possible_renames(self.project, self.lockfile))
        if applying or examining or checking:
            self.pin_news += map(str, pinning.pin(self.project, self.lockfile, only_trials=checking))
        self.hashes = uploads.Hashes(trust_cache=not deep)
        gathered = inputs.gather(self.project, self.lockfile, self.hashes)
        self.hosts = {
            name: Host(declared, gathered[name], self._link(declared)) for name, declared in self.project.hosts.items()
        }
        self._addresses: dict[str, str | None] = {}

    def widen(self) -> None:
        """Selects every service of the selected hosts."""
        whole = {name: replace(each, services=each.config.services) for name, each in self.project.hosts.items()}
        widened = replace(self.project, hosts=whole)
        pinning.inherit(widened, self.lockfile)
        gathered = inputs.gather(widened, self.lockfile, self.hashes)
        for name, host in self.hosts.items():
            host.declared, host.inputs = whole[name], gathered[name]

    def with_variant(self, host: Host, variant: Layer) -> "Fleet":
        """The fleet of one trial: that host alone, ready for an apply. Secrets are read only once for all trials."""
        selection = replace(self._selection, members=[self._selection.inventory[host.name]], variant=[variant])
        return Fleet(selection, self._connection_to, applying=True, secrets=self.secrets)

    def end_interims(self) -> None:
        """Plans for the config's states, whatever `stop`, `start` and `swap` have set."""
        self.planner = replace(self.planner, keeps_interims=False)

    def builder(self, name: str) -> Host:
        """A Host of its own, so that building is kept apart from the services that the same machine may run."""
        declared = self._builders[name]
        return Host(declared, {}, self._link(declared))

    def _link(self, declared: project.Declared) -> Link:
        return Link(self._connection_to(declared.name), declared.config.rootful, declared.config.run_as)

    def link_to(self, name: str) -> Link:
        """For any host of an inventory that has a gateway."""
        return self.hosts[name].link if name in self.hosts else self._link(self.project.everyone[name])

    def address_of(self, name: str) -> str | None:
        with self._turns[f"address {name}"]:
            if name not in self._addresses:
                self._addresses[name] = addresses.of(self._connection_to(name))
            return self._addresses[name]

    def ask_gateway(self, host: Host) -> GatewayStatus | None:
        host.gateway_status = host.link.call(actions.READ_GATEWAY, None, limit=_SNAPSHOT_SECONDS)
        return host.gateway_status

    def _survey_gateway(self, host: Host, gateway: GatewayService, snapshot: Snapshot) -> None:
        unknown = [each.host for each in gateway.served if each.address is None]
        side_by_side(self.address_of, unknown)
        host.inputs[GATEWAY] = replace(
            host.inputs[GATEWAY], addresses={name: self.address_of(name) for name in unknown}
        )
        if gateway.state == "running" and snapshot["services"][GATEWAY]["answers"]:
            self.ask_gateway(host)

    def survey(self, host: Host, patience: float = _PORT_SECONDS) -> None:
        """Takes the host's snapshot, and plans for it."""
        # Staging hashes what it changes, so a survey after it need not be deep again.
        deep = self.deep and not host.was_supplied
        request = host_plan.request(host.declared, host.inputs, deep, patience)
        snapshot = host.link.call(actions.TAKE_SNAPSHOT, request, limit=_SNAPSHOT_SECONDS + patience)
        if deep:
            _smoke_check(host, snapshot)
        if gateway := host.gateway:
            self._survey_gateway(host, gateway, snapshot)
        self.replan(host, snapshot)
        if self._seeks_drift and wedges.confirm(host):
            self.replan(host, snapshot)

    def replan(self, host: Host, snapshot: Snapshot | None = None) -> None:
        snapshot = snapshot or host.plan.snapshot
        kept = snapshot["preflight_facts"]
        self._answers.update({key: facts for key, facts in kept.items() if key not in host.preflight_facts})
        kept.update(host.preflight_facts)
        if host is not self.hosts.get(host.name):  # A builder.
            host.latest_plan = self.planner.plan(host.declared, {}, {}, snapshot, host.deep_check)
            return
        self._surveyed[host.name] = host.declared, snapshot
        # A node's plan depends on the other nodes, so theirs are made again with it.
        affected = self._with_fellow_nodes(host)
        for each in affected:
            secrets = {name: self.secrets.of(found.service) for name, found in each.inputs.items()}
            each.latest_plan = self.planner.plan(
                each.declared, each.inputs, secrets, self._surveyed[each.name][1], each.deep_check, self._surveyed
            )
            each.plan.own_findings += machine.of_replicas(each.gateway_status)
            url = self.secrets.of_hook(each.declared.config)
            each.plan.own_findings += watching.of_host(each.declared, each.plan.snapshot, url)
        for name, nodes in dict.fromkeys(group for each in affected for group in _node_groups(each)):
            if all(node in self._surveyed for node in nodes):
                node_groups.reconcile(
                    name, self.hosts[nodes[0]].declared, {node: self.hosts[node].plan for node in nodes}
                )

    def _with_fellow_nodes(self, host: Host) -> list[Host]:
        """The host, and every surveyed one that a chain of groups links it to."""
        found = [host]
        for each in found:  # It grows on the way.
            for _, nodes in _node_groups(each):
                found += [
                    self.hosts[node] for node in nodes if node in self._surveyed and self.hosts[node] not in found
                ]
        return found

    def knows(self, key: str) -> bool:
        """Whether some host has kept this answer, or has found it in this run."""
        return bool(self._answers.get(key))

    def once(self, key: str, find: Callable[[], Any]) -> Any:
        """The first host to ask finds the answer for all. If it finds None, the next has a try."""
        with self._turns[key]:
            if self._answers.get(key) is None:
                self._answers[key] = find()
            return self._answers[key]


def _node_groups(host: Host) -> list[tuple[str, tuple[str, ...]]]:
    """Each of its services that spans hosts, with its nodes."""
    return [(name, tuple(each.service.nodes)) for name, each in host.inputs.items() if each.service.nodes]


def _smoke_check(host: Host, snapshot: Snapshot) -> None:
    from ...remote import http
    from ...shared.smoke.patience import Busy
    from . import proofs

    found = host.deep_check
    found.failed.clear()
    # One that was too busy is not waited for again at each survey of a run.
    for name in (name for name in host.inputs if name not in found.busy):
        status = snapshot["services"][name]
        if status["release"] and status["answers"] and not is_headless(status["release"]["checks"]):
            try:
                with ACTIVITY.task(host.name) as progress:
                    checks = status["release"]["checks"]
                    figures = http.check_server(host.link, checks, name, progress)
                    has_any = proofs.were_made(status["record"])
                    if has_any and (lost := proofs.lost(proofs.of_running(host, name, checks, figures, progress))):
                        found.failed[name] = lost
            except Busy as busy:
                found.busy[name] = str(busy)
            except Unreachable:
                raise
            except HostlerError as error:
                found.failed[name] = error.message
