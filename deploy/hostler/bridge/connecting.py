"""The start of a `pyinfra` command that can use Hostler. Its hosts connect through OpenSSH, when first needed.

That way bad config is refused before any login, and a host that cannot be reached gets into Hostler's report.
"""

from typing import Any, ClassVar

import gevent
from pyinfra.api import BaseStateCallback
from pyinfra.context import ctx_host

from ..errors import HostlerError, Unreachable
from . import connections, inventories, invocation

REPLACED = ("make_inventory", "connect_all", "_handle_commands")


class Connecting(BaseStateCallback):  # type: ignore[misc]
    # Why, for each host that could not be reached.
    _errors: ClassVar[dict[str, HostlerError]] = {}
    # Whether a step of Hostler's is going to report those.
    are_errors_reported = False

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._arguments = arguments
        self._original = invocation.replace(REPLACED, self)
        self._is_putting_off = False
        invocation.stop_spinner()

    @classmethod
    def lost(cls, state: Any) -> dict[str, HostlerError]:
        advice = "pyinfra could not connect. With `hostler.configure()` in config.py, `ssh` makes the connection."
        hosts = [host for host in inventories.selected(state) if not host.connected]
        return {host.name: cls._errors.get(host.name) or Unreachable(advice) for host in hosts}

    def make_inventory(self, name: str, **named: Any) -> Any:
        try:
            return inventories.read(lambda: self._original["make_inventory"](name, **named), name)
        except HostlerError as error:
            invocation.fail(error)

    def connect_all(self, state: Any) -> None:
        try:
            inventories.require_matches(state, [*self._arguments["limit"], *self._arguments["exclude"]])
        except HostlerError as error:
            invocation.fail(error)
        connections.use_openssh(state.inventory)
        if self._arguments["operations"][0] == "fact":
            self._original["connect_all"](state)
            return
        self._is_putting_off = True
        state.add_callback_handler(self)
        for host in inventories.selected(state):
            state.activate_host(host)

    def host_connect_error(self, state: Any, host: Any, error: Exception) -> None:
        """The deploy is read no further for that host. pyinfra would not have read it at all."""
        if self._is_putting_off:
            self._errors[host.name] = connections.cause_of(error)
            if ctx_host.get() is host:
                raise gevent.GreenletExit

    def _handle_commands(self, state: Any, *others: Any, **named: Any) -> Any:
        """Reads the deploy, and then connects the hosts that have not needed it yet."""
        result = self._original["_handle_commands"](state, *others, **named)
        waiting = [host for host in state.active_hosts if host.name not in self._errors]
        shown = not self.are_errors_reported
        gevent.joinall([state.pool.spawn(host.connect, show_errors=shown) for host in waiting], raise_error=True)
        self._is_putting_off = False
        lost, count = set(map(state.inventory.get_host, self._errors)), len(state.activated_hosts)
        state.activated_hosts -= lost
        if self.are_errors_reported:
            state.active_hosts -= lost
            state.failed_hosts |= lost
        else:
            state.fail_hosts(lost, activated_count=count)
        return result
