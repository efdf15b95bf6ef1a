"""The fleet behind a pyinfra state, and its connections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import gevent.lock

from ..config import strays
from ..config.project import root_of
from ..console import terminal
from ..run.apply import Apply
from ..run.fleet.fleet import Fleet
from ..run.fleet.host import Host, on_each
from ..run.fleet.selection import Selection
from . import inventories
from .connections import HostConnection


@dataclass(frozen=True)
class Options:
    inventory: str = ""
    limit: Sequence[str] = ()
    data: Sequence[str] = ()
    services: Sequence[str] = ()
    applying: bool = False
    deep: bool = False
    examining: bool = False
    checking: bool = False
    shows_plan: bool = False
    shows_diffs: bool = False
    asks: bool = False
    # Nothing is planned, so a part of a group of nodes may be selected.
    viewing: bool = False
    # The hosts need declare no service.
    may_be_empty: bool = False


def selection_of(state: Any, options: Options) -> Selection:
    inventories.require_matches(state, options.limit)
    root = root_of(options.inventory) if options.inventory else Path(state.cwd or ".").absolute()
    members = inventories.members(state, options.inventory)
    for note in strays.notes(root, Path(options.inventory), members.values()):
        terminal.tell(note, "yellow")
    chosen = [members[host.name] for host in inventories.selected(state)]
    return Selection(root, chosen, options.data, options.services, members, may_be_empty=options.may_be_empty)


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
        self.connections = {each.name: HostConnection(each) for each in state.inventory}
        selection = selection_of(state, options)
        self.fleet = Fleet(
            _with_whole_groups(selection) if options.viewing else selection,
            self.connections.__getitem__,
            options.applying,
            options.deep,
            options.examining,
            options.checking,
        )
        for name in self.fleet.hosts.keys() - {member.name for member in selection.members}:
            del self.fleet.hosts[name]
        self.apply = Apply(
            self.fleet, list(self.fleet.hosts.values()), options.shows_plan, options.asks, options.shows_diffs
        )

    @property
    def hosts(self) -> Sequence[Host]:
        """The selected ones or, in a deploy, those of them that it has given Hostler's operations."""
        return self.apply.hosts

    def connect(self, then: Callable[[Host], object] = lambda host: None) -> None:
        on_each(self.fleet.hosts.values(), lambda host: self.reach(host, then))

    def reach(self, host: Host, then: Callable[[Host], object] = lambda host: None) -> None:
        with self._slots:
            self.connections[host.name].connect()
            then(host)

    @cached_property
    def _slots(self) -> gevent.lock.BoundedSemaphore:
        return gevent.lock.BoundedSemaphore(self.state.config.PARALLEL)
