"""Hostler's share of one pyinfra run. pyinfra calls operations host by host, and a rollout needs them all."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import gevent.lock
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.operation import add_op
from pyinfra.api.operations import run_ops

from ..config import strays
from ..config.project import root_of
from ..console import terminal, unexpected
from ..errors import HostlerError
from ..run.apply import Apply
from ..run.fleet.fleet import Fleet
from ..run.fleet.host import Target, on_each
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
    as_json: bool = False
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
    def __init__(self, state: Any, options: Options) -> None:
        self.state = state
        self.options = options
        self._connections = {host.name: ssh.HostConnection(host) for host in state.inventory}
        selection = selection_of(state, options)
        self.fleet = Fleet(
            _with_whole_groups(selection) if options.viewing else selection,
            self._connections.__getitem__,
            options.applying,
            options.deep,
            options.examining,
        )
        for name in self.fleet.targets.keys() - {member.name for member in selection.members}:
            del self.fleet.targets[name]
        self.apply = Apply(self.fleet, options.as_json)
        self._enrolled: set[str] = set()
        self._own_operations = 0
        self._done: set[str] = set()
        self._driving = gevent.lock.RLock()
        _SESSIONS[state] = self

    @staticmethod
    def of(state: Any) -> "Session | None":
        return _SESSIONS.get(state)

    def connect(self, then: Callable[[Target], object] = lambda target: None) -> None:
        slots = gevent.lock.BoundedSemaphore(self.state.config.PARALLEL)

        def reach(target: Target) -> None:
            with slots:
                self._connections[target.name].connect()
                then(target)

        on_each(self.fleet.targets.values(), reach)
        hosts = [self.state.inventory.get_host(name) for name in self.fleet.targets]
        ssh.mark(self.state, [host for host in hosts if host.connected], [host for host in hosts if not host.connected])

    def run_operations(self) -> None:
        """What `deploy.py` does under the pyinfra command."""
        from .. import operations

        for operation in (operations.prepare, operations.switch):
            add_op(self.state, operation)
        with suppress(PyinfraError):  # Each host's failure is noted, and reported at the end.
            run_ops(self.state)

    def enrol(self, host: Any) -> None:
        """Called once for each of Hostler's operations that a host is given."""
        target = self.fleet.targets[host.name]
        self._own_operations += 1
        self._enrolled.add(host.name)
        if target.latest_plan is None:
            on_each([target], self.fleet.survey)

    def close_enrolment(self) -> None:
        """A deploy may give Hostler only some of its hosts. One that could not be reached had no chance to enrol."""
        for target in self.fleet.targets.values():
            if not self.state.inventory.get_host(target.name).connected and target.error is None:
                on_each([target], lambda each: self._connections[each.name].connect())
        self.apply.targets = [
            each
            for each in self.fleet.targets.values()
            if each.name in self._enrolled or not self.state.inventory.get_host(each.name).connected
        ]
        names = {target.name for target in self.apply.targets}
        for target in self.apply.targets:
            for service, each in target.inputs.items():
                if left_out := [node for node in each.service.nodes if node not in names]:
                    target.error = target.error or HostlerError(
                        f"{service} changes on all of its nodes at once. Give {left_out[0]} Hostler's operations too."
                    )

    @property
    def is_alone(self) -> bool:
        """Whether the deploy has no operations but Hostler's."""
        return self._own_operations == sum(map(len, self.state.ops.values()))

    def has_work(self, host: Any) -> bool:
        target = self.fleet.targets[host.name]
        return bool(
            target.error
            or target.plan.has_work
            or self.fleet.lockfile.unsaved
            or (not self.is_alone and self.state.is_executing)
        )

    def drive(self, step: str, host: Any) -> bool:
        """The first host to get here takes the whole fleet through the step, and the others wait for it."""
        with self._driving:
            for each in ("prepare", "switch")[: 2 if step == "switch" else 1]:
                if each not in self._done:
                    self._done.add(each)
                    self._take(each)
        if self.apply.has_failed:
            self.state.should_raise_failed_hosts = None  # pyinfra would ask whether to go on.
            if step == "prepare":
                # Hosts that are not Hostler's stop too: their next operation may be to drain one that is.
                self.state.config.FAIL_PERCENT = 0
        target = self.fleet.targets[host.name]
        is_converged = (
            "switch" in self._done
            and (target.was_switched or target not in self.apply.orders)
            and bool(self.apply.orders)
        )
        return target.error is None and (not self.apply.has_failed or is_converged)

    def _take(self, step: str) -> None:
        self.close_enrolment()
        for target in self.apply.targets:
            if self.state.inventory.get_host(target.name) in self.state.failed_hosts and target.error is None:
                target.error = HostlerError("An earlier operation of this deploy failed on it.")
        try:
            if step == "switch":
                return self.apply.switch()
            if not self.is_alone:
                on_each(self.apply.targets, self.fleet.survey)  # Other operations may have changed the host.
            self.apply.prepare()
        except Exception as error:  # pyinfra would only log it.
            failure = error if isinstance(error, HostlerError) else unexpected.explain(error)
            for target in self.apply.targets:
                target.error = target.error or failure
