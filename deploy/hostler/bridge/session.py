"""Hostler's share of one pyinfra run. pyinfra calls operations host by host, and a rollout needs them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import gevent.lock

from ..config import strays
from ..config.project import root_of
from ..console import terminal
from ..errors import HostlerError
from ..run.apply import Apply, StepName
from ..run.fleet.fleet import Fleet
from ..run.fleet.host import Host, any_failed, on_each
from ..run.fleet.selection import Selection
from . import inventories, ssh

_SESSIONS: "WeakKeyDictionary[Any, Session]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Options:
    inventory: str = ""
    limit: Sequence[str] = ()
    data: Sequence[str] = ()
    services: Sequence[str] = ()
    applying: bool = False
    deep: bool = False
    examining: bool = False
    shows_plan: bool = False
    asks: bool = False
    # Nothing is planned, so a part of a group of nodes may be selected.
    viewing: bool = False


def selection_of(state: Any, options: Options) -> Selection:
    inventories.require_matches(state, options.limit)
    root = root_of(options.inventory) if options.inventory else Path(state.cwd or ".").absolute()
    members = inventories.members(state, options.inventory)
    for note in strays.notes(root, Path(options.inventory), members.values()):
        terminal.tell(note, "yellow")
    chosen = [members[host.name] for host in inventories.selected(state)]
    return Selection(root, chosen, options.data, options.services, members)


def _with_whole_groups(selection: Selection) -> Selection:
    while True:
        chosen = {member.name for member in selection.members}
        services = [each for host in selection.load().hosts.values() for each in host.services.values()]
        others = {node for each in services for node in each.nodes if node in selection.inventory} - chosen
        if not others:
            return selection
        selection = replace(selection, members=[*selection.members, *map(selection.inventory.__getitem__, others)])


class Session:
    """Here `host` is Hostler's, and `pyinfra_host` is pyinfra's."""

    def __init__(self, state: Any, options: Options) -> None:
        self.state = state
        self.options = options
        self._connections = {each.name: ssh.HostConnection(each) for each in state.inventory}
        selection = selection_of(state, options)
        self.fleet = Fleet(
            _with_whole_groups(selection) if options.viewing else selection,
            self._connections.__getitem__,
            options.applying,
            options.deep,
            options.examining,
        )
        for name in self.fleet.hosts.keys() - {member.name for member in selection.members}:
            del self.fleet.hosts[name]
        self.apply = Apply(self.fleet, list(self.fleet.hosts.values()), options.shows_plan, options.asks)
        self._enrolled: set[str] = set()
        self._own_operations = 0
        self._driving = gevent.lock.RLock()
        _SESSIONS[state] = self

    @staticmethod
    def of(state: Any) -> "Session | None":
        return _SESSIONS.get(state)

    @property
    def hosts(self) -> Sequence[Host]:
        """The selected ones or, in a deploy, those of them that it has given Hostler's operations."""
        return self.apply.hosts

    def connect(self, then: Callable[[Host], object] = lambda host: None) -> None:
        slots = gevent.lock.BoundedSemaphore(self.state.config.PARALLEL)

        def reach(host: Host) -> None:
            with slots:
                self._connections[host.name].connect()
                then(host)

        on_each(self.fleet.hosts.values(), reach)
        tried = [self._pyinfra_host(host) for host in self.fleet.hosts.values()]
        ssh.mark(self.state, [each for each in tried if each.connected], [each for each in tried if not each.connected])

    def _pyinfra_host(self, host: Host) -> Any:
        return self.state.inventory.get_host(host.name)

    def enrol(self, pyinfra_host: Any) -> None:
        """Called once for each of Hostler's operations that a host is given."""
        host = self.fleet.hosts[pyinfra_host.name]
        self._own_operations += 1
        self._enrolled.add(host.name)
        if host.latest_plan is None:
            on_each([host], self.fleet.survey)

    def close_enrolment(self) -> None:
        """A deploy may give Hostler only some of its hosts. One that could not be reached had no chance to enrol."""
        for host in self.fleet.hosts.values():
            if not self._pyinfra_host(host).connected and host.error is None:
                on_each([host], lambda each: self._connections[each.name].connect())
        self.apply.is_alone = self.is_alone
        self.apply.hosts = [
            host
            for host in self.fleet.hosts.values()
            if host.name in self._enrolled or not self._pyinfra_host(host).connected
        ]
        names = {host.name for host in self.hosts}
        for host in self.hosts:
            for service, each in host.inputs.items():
                if left_out := [node for node in each.service.nodes if node not in names]:
                    host.error = host.error or HostlerError(
                        f"{service} changes on all of its nodes at once. Give {left_out[0]} Hostler's operations too."
                    )

    @property
    def is_alone(self) -> bool:
        """Whether the deploy has no operations but Hostler's."""
        return self._own_operations == sum(map(len, self.state.ops.values()))

    def has_work(self, pyinfra_host: Any) -> bool:
        host = self.fleet.hosts[pyinfra_host.name]
        return bool(
            host.error
            or host.plan.has_work
            or self.fleet.lockfile.unsaved
            or (not self.is_alone and self.state.is_executing)
        )

    def drive(self, step: StepName, pyinfra_host: Any) -> bool:
        """The first host to get here takes the whole fleet through the step, and the others wait for it."""
        with self._driving:
            if step not in self.apply.taken and not self.apply.is_over:
                self.close_enrolment()
                self._note_earlier_failures()
                self.apply.run(through=step)
        has_failed = any_failed(self.hosts)
        if has_failed:
            self.state.should_raise_failed_hosts = None  # pyinfra would ask whether to go on.
            if step == "prepare":
                # Hosts that are not Hostler's stop too: their next operation may be to drain one that is.
                self.state.config.FAIL_PERCENT = 0
        host, orders = self.fleet.hosts[pyinfra_host.name], self.apply.orders
        is_converged = bool(orders) and (host.was_switched or host not in orders)
        return host.error is None and (not has_failed or is_converged)

    def _note_earlier_failures(self) -> None:
        for host in self.hosts:
            if self._pyinfra_host(host) in self.state.failed_hosts and host.error is None:
                host.error = HostlerError("An earlier operation of this deploy failed on it.")
