"""Switches the nodes of a group together. Here, and only here, the controller confirms the commit."""

import secrets
from collections.abc import Mapping

import gevent
import gevent.event

from ..errors import HostlerError, Unreachable
from ..host import gates
from . import switching
from .board import BOARD
from .switching import Order
from .target import Target, side_by_side

_LOST_A_NODE = "hostler: lost the node"


class JointSwitch:
    def __init__(self, orders: Mapping[Target, Order], soak: float) -> None:
        self._orders, self._soak, self._id = orders, soak, secrets.token_hex(4)
        self._steps: dict[Target, set[str]] = {target: set() for target in orders}
        self._errors: dict[Target, HostlerError] = {}
        self._news = gevent.event.Event()

    def run(self) -> dict[Target, HostlerError]:
        nodes = [gevent.spawn(self._switch, target) for target in self._orders]
        objections: dict[Target, HostlerError] = {}
        last_word = gates.ABORT
        if self._all_arrive(gates.STOP) and self._tell(gates.STOP) and self._all_arrive(gates.COMMIT):
            objections = self._smoke_heads()
            if not objections and self._all_arrive(gates.COMMIT):
                last_word = gates.COMMIT
        # Said again and again: a node that is still being followed waits for it with no deadline.
        while not all(node.ready() for node in nodes):
            self._tell(last_word)
            gevent.joinall(nodes, timeout=10, raise_error=True)
        return self._blame(objections)

    def _switch(self, target: Target) -> None:
        with BOARD.task(target.name) as progress:

            def watch(step: str, detail: str) -> None:
                self._steps[target].add(step)
                self._news.set()
                progress("wait" if step in (gates.STOP, gates.COMMIT) else step, detail)

            try:
                switching.switch(target, self._orders[target], self._soak, watch, self._id)
            except HostlerError as error:
                self._errors[target] = error
            finally:
                self._steps[target].add("ended")
                self._news.set()

    def _all_arrive(self, gate: str) -> bool:
        """A node that restores needs the others to, so that is a failure already."""
        while not self._errors and not any("restore" in steps for steps in self._steps.values()):
            if all(steps & {gate, "ended"} for steps in self._steps.values()):
                return True
            self._news.clear()
            self._news.wait()
        return False

    def _smoke_heads(self) -> dict[Target, HostlerError]:
        from ..host.patience import Busy
        from ..remote import http

        for target, order in self._orders.items():
            for release in (change["release"] for change in order.changes if change["release"] and change["restart"]):
                checks, name = release["checks"], release["service"]
                try:
                    if checks["node"] and not checks["node"]["rank"]:
                        with BOARD.task(target.name) as progress:
                            http.smoke_check(target.link, checks, name, progress)
                except Busy as busy:
                    BOARD.say(target.name, f"{name}, from the controller: {busy} It is kept.", "yellow")
                except HostlerError as error:
                    return {
                        target: HostlerError(f"It passed on the head, and failed from the controller. {error.message}")
                    }
        return {}

    def _tell(self, word: str) -> bool:
        def tell(target: Target) -> None:
            message = [f"switch-{self._id}", word]
            try:
                target.link.call("gates.tell", message)
            except Unreachable:
                target.link.connection.reconnect()
                target.link.call("gates.tell", message)

        waiting = [target for target, steps in self._steps.items() if "ended" not in steps]
        return not any(side_by_side(tell, waiting))

    def _blame(self, objections: Mapping[Target, HostlerError]) -> dict[Target, HostlerError]:
        """Nodes that only followed another say so in one line."""

        def only_followed(error: HostlerError) -> bool:
            is_plain = type(error) is HostlerError
            return is_plain and (gates.CALLED_OFF in error.message or any(_LOST_A_NODE in line for line in error.log))

        at_fault = {target: error for target, error in self._errors.items() if not only_followed(error)}
        at_fault = {**objections, **at_fault}
        follower = HostlerError(
            f"It went back with its group, which failed on {', '.join(each.name for each in at_fault)}."
        )
        return {**dict.fromkeys(self._errors, follower), **at_fault} if at_fault else self._errors
