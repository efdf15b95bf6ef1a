"""The selected hosts, and what they share: config, pins, secrets and templates."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gevent.lock

from ...config import builder_rules, node_rules, project
from ...config.problems import BadConfig
from ...console.activity import BOARD
from ...errors import HostlerError, Unreachable
from ...pins import pinning
from ...pins.lockfile import Lockfile
from ...plan import host as host_plan
from ...plan import node_groups
from ...plan.findings import Finding
from ...preflight import config_rules
from ...release import inputs, uploads
from ...release.rendering import Templates
from ...remote.commands import Connection
from ...remote.link import Link
from ...shared import actions
from ...shared.switch_terms import is_headless
from ...shared.types.hosts import Snapshot
from .host import Target
from .secret_sources import Resolver
from .selection import Selection

_SNAPSHOT_SECONDS = 25


class Fleet:
    """Making one validates everything and touches no host. Only for an apply does it resolve pins and need secrets."""

    def __init__(
        self,
        selection: Selection,
        connection_to: Callable[[str], Connection],
        applying: bool = False,
        deep: bool = False,
        examining: bool = False,
    ) -> None:
        self.deep = deep
        self._answers: dict[str, Any] = {}
        self._turns: dict[str, gevent.lock.RLock] = defaultdict(gevent.lock.RLock)
        self.secrets = Resolver(selection.root)
        self.project = selection.load(self.secrets.problems) if applying else selection.load()
        hosts, inventory = self.project.hosts, selection.inventory
        if problems := [*node_rules.problems(hosts, inventory), *builder_rules.problems(hosts, inventory)]:
            raise BadConfig(problems)
        self._surveyed: dict[str, tuple[project.Declared, Snapshot]] = {}
        self._builders = {
            name: project.load_helper(selection.root, inventory[name], config_rules.of_service, selection.overrides)
            for name in {host.builder_of(service) for host in hosts.values() for service in host.services}
            if name
        }
        self._connection_to = connection_to
        self.lockfile = Lockfile(selection.root)
        self.planner = host_plan.Planner(self.secrets, Templates(selection.root), self.project.whole_hosts, examining)
        self.planner.templates.compile()
        self.new_pins = pinning.pin(self.project, self.lockfile) if applying or examining else []
        self.hashes = uploads.Hashes(trust_cache=not deep)
        gathered = inputs.gather(self.project, self.lockfile, self.hashes)
        self.targets = {
            name: Target(declared, gathered[name], Link(connection_to(name), declared.config.rootful))
            for name, declared in self.project.hosts.items()
        }

    def widen(self) -> None:
        """From the selected services to all those of the selected hosts."""
        hosts = {name: replace(each, services=each.config.services) for name, each in self.project.hosts.items()}
        gathered = inputs.gather(replace(self.project, hosts=hosts), self.lockfile, self.hashes)
        for name, target in self.targets.items():
            target.declared, target.inputs = hosts[name], gathered[name]

    def helper(self, name: str) -> Target:
        """A builder, apart from whatever else that host has to do in this run."""
        declared = self._builders[name]
        return Target(declared, {}, Link(self._connection_to(name), declared.config.rootful))

    def survey(self, target: Target, patience: float = 5) -> None:
        """After staging, which hashes what it changes, a survey need not be deep again."""
        deep = self.deep and not target.was_supplied
        request = host_plan.request(target.declared, target.inputs, deep, patience)
        snapshot = target.link.call(actions.TAKE_SNAPSHOT, request, limit=_SNAPSHOT_SECONDS + patience)
        if deep:
            _smoke_check(target, snapshot)
        self.replan(target, snapshot)

    def replan(self, target: Target, snapshot: Snapshot | None = None) -> None:
        snapshot = snapshot or target.plan.snapshot
        self._answers.update(
            {key: kept for key, kept in snapshot["preflight_facts"].items() if key not in target.evidence}
        )
        snapshot["preflight_facts"].update(target.evidence)
        if target is not self.targets.get(target.name):  # A builder.
            target.latest_plan = self.planner.plan(target.declared, {}, snapshot, {})
            return
        self._surveyed[target.name] = target.declared, snapshot
        # A node's plan depends on the other nodes, so theirs are made again with it.
        affected, groups = [target], {}
        for each in affected:
            each.latest_plan = self.planner.plan(
                each.declared, each.inputs, self._surveyed[each.name][1], each.smoke_failures, self._surveyed
            )
            for name, detail in each.busy.items():
                each.plan.services[name].findings.append(Finding(name, "busy", detail))
            for name, nodes in (
                (name, tuple(found.service.nodes)) for name, found in each.inputs.items() if found.service.nodes
            ):
                groups[name, nodes] = all(node in self._surveyed for node in nodes)
                affected += [
                    self.targets[node]
                    for node in nodes
                    if node in self._surveyed and self.targets[node] not in affected
                ]
        for name, nodes in (group for group, is_whole in groups.items() if is_whole):
            node_groups.reconcile(
                name, self.targets[nodes[0]].declared, {node: self.targets[node].plan for node in nodes}
            )

    def knows(self, key: str) -> bool:
        """Whether some host has kept this answer, or has found it in this run."""
        return bool(self._answers.get(key))

    def once(self, key: str, find: Callable[[], Any]) -> Any:
        """The first host to ask finds the answer for all. If it finds None, the next has a try."""
        with self._turns[key]:
            if self._answers.get(key) is None:
                self._answers[key] = find()
            return self._answers[key]


def _smoke_check(target: Target, snapshot: Snapshot) -> None:
    from ...remote import http
    from ...shared.smoke.patience import Busy

    target.smoke_failures = {}
    # One that was too busy is not waited for again at each survey of a run.
    for name in (name for name in target.inputs if name not in target.busy):
        status = snapshot["services"][name]
        if status["release"] and status["answers"] and not is_headless(status["release"]["checks"]):
            try:
                with BOARD.task(target.name) as progress:
                    http.check_server(target.link, status["release"]["checks"], name, progress)
            except Busy as busy:
                target.busy[name] = str(busy)
            except Unreachable:
                raise
            except HostlerError as error:
                target.smoke_failures[name] = error.message
