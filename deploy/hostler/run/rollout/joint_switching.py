"""Switches the nodes of a group together. Here, and only here, the controller confirms the commit."""

import secrets
from collections.abc import Mapping

import gevent
import gevent.event

from ...console.activity import ACTIVITY
from ...errors import HostlerError, Unreachable
from ...shared import actions
from ...shared.switch_terms import switch_job
from ...shared.types.messages import FailureKind
from ...shared.types.progress import Step
from ...shared.types.switches import Gate, GateSignal, Signal
from ..fleet.host import Host, side_by_side
from . import switching
from .order import Order

_FOLLOWING: tuple[FailureKind, ...] = ("called-off", "node-lost")
_REPEAT_SECONDS = 10


class JointSwitch:
    def __init__(self, orders: Mapping[Host, Order], soak: float) -> None:
        self._orders, self._soak, self._id = orders, soak, secrets.token_hex(4)
        self._steps: dict[Host, set[Step]] = {host: set() for host in orders}
        self._ended: set[Host] = set()
        self._errors: dict[Host, HostlerError] = {}
        self._news = gevent.event.Event()

    def run(self) -> dict[Host, HostlerError]:
        nodes = [gevent.spawn(self._switch, host) for host in self._orders]
        objections: dict[Host, HostlerError] = {}
        signal: Signal = "abort"
        if self._all_arrive("gate-stop") and self._tell("gate-stop") and self._all_arrive("gate-commit"):
            objections = self._smoke_heads()
            if not objections and self._all_arrive("gate-commit"):
                signal = "gate-commit"
        # Repeated in case it is lost: while the controller follows a node, that node waits with no deadline.
        while not all(node.ready() for node in nodes):
            self._tell(signal)
            gevent.joinall(nodes, timeout=_REPEAT_SECONDS, raise_error=True)
        return self._blame(objections)

    def _switch(self, host: Host) -> None:
        with ACTIVITY.task(host.name) as progress:

            def watch(step: Step, detail: str) -> None:
                self._steps[host].add(step)
                self._news.set()
                progress(step, detail)

            try:
                switching.switch(host, self._orders[host], self._soak, watch, self._id)
            except HostlerError as error:
                self._errors[host] = error
            finally:
                self._ended.add(host)
                self._news.set()

    def _all_arrive(self, gate: Gate) -> bool:
        """False as soon as a node begins to restore, since it cannot come back until the others do."""
        while not self._errors and not any("restore" in steps for steps in self._steps.values()):
            if all(gate in steps or host in self._ended for host, steps in self._steps.items()):
                return True
            self._news.clear()
            self._news.wait()
        return False

    def _smoke_heads(self) -> dict[Host, HostlerError]:
        from ...remote import http
        from ...shared.smoke.patience import Busy

        for host, order in self._orders.items():
            for release in (change["release"] for change in order.changes if change["release"] and change["restart"]):
                checks, name = release["checks"], release["service"]
                try:
                    if checks["node"] and not checks["node"]["rank"]:
                        with ACTIVITY.task(host.name) as progress:
                            http.check_server(host.link, checks, name, progress)
                except Busy as busy:
                    ACTIVITY.say(host.name, f"{name}, from the controller: {busy} It is kept.", "yellow")
                except HostlerError as error:
                    return {
                        host: HostlerError(f"It passed on the head, and failed from the controller. {error.message}")
                    }
        return {}

    def _tell(self, signal: Signal) -> bool:
        def tell(host: Host) -> None:
            message = GateSignal(job=switch_job(self._id), signal=signal)
            try:
                host.link.call(actions.SIGNAL_GATE, message)
            except Unreachable:
                host.link.connection.reconnect()
                host.link.call(actions.SIGNAL_GATE, message)

        waiting = [host for host in self._orders if host not in self._ended]
        return not any(side_by_side(tell, waiting))

    def _blame(self, objections: Mapping[Host, HostlerError]) -> dict[Host, HostlerError]:
        """Gives a one-line error to each node that failed only because another did."""

        at_fault = {host: error for host, error in self._errors.items() if error.kind not in _FOLLOWING}
        at_fault = {**objections, **at_fault}
        follower = HostlerError(
            f"It went back with its group, which failed on {', '.join(each.name for each in at_fault)}."
        )
        return {**dict.fromkeys(self._errors, follower), **at_fault} if at_fault else self._errors
