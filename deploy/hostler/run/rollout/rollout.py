"""Switches a fleet: its gateways, and then its servers in waves, up to the first failure."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from ...console.activity import ACTIVITY
from ...errors import HostlerError, Unreachable, worst
from ...shared.switch_terms import can_reload
from ...shared.types.switches import Change
from ..fleet.fleet import Fleet
from ..fleet.host import Host, any_failed, side_by_side
from . import hooks, switching
from .gateways import Gateways
from .joint_switching import JointSwitch
from .order import Order
from .replicas import Replicas
from .waves import Place, places_of, waves


def roll_out(fleet: Fleet, orders: Mapping[Host, Order]) -> None:
    """A gateway serves old and new releases alike. So it learns of the new ones first, and stays if they fail."""
    parts = {host: _split(host, order) for host, order in orders.items()}
    _Rollout(fleet, {host: first for host, (first, _) in parts.items() if first.switches}).run(soaks=False)
    for host in orders:
        host.settled_outcomes = len(host.outcomes)
    if not any_failed(orders):
        _Rollout(fleet, {host: rest for host, (_, rest) in parts.items() if rest.switches or rest.undo}).run(soaks=True)


def _split(host: Host, order: Order) -> tuple[Order, Order]:
    """The switch that starts its gateway and no other server, and the rest."""

    def starts_gateway(change: Change) -> bool:
        return bool(change["release"] and "gateway" in change["release"]) and change["state"] == "running"

    def reloads(change: Change) -> bool:
        status = host.plan.status_of(change["service"])
        return bool(status and change["release"] and can_reload(status, change["release"]))

    first = [changes for changes in order.switches if all(map(starts_gateway, changes))]
    only_reloads = all(reloads(change) for changes in first for change in changes)
    rest = replace(order, switches=[changes for changes in order.switches if changes not in first])
    return Order(order.action, first, order.secrets, only_reloads=only_reloads), rest


class _Rollout:
    def __init__(self, fleet: Fleet, orders: Mapping[Host, Order]) -> None:
        self._root, self._gateways = fleet.project.root, Gateways(fleet)
        self._replicas = Replicas(fleet, orders, self._gateways)
        self._orders = {host: self._replicas.in_safe_order(host) for host in orders}

    def run(self, soaks: bool) -> None:
        orders = self._orders
        interrupted = [host for host, order in orders.items() if order.interrupts_service or order.only_takes_away]
        settings = [host.declared.config.rollout for host in interrupted]
        places = sorted(places_of(interrupted, orders), key=lambda place: not self._replicas.mends(place))
        planned = waves(places, settings, lambda place: any(orders[host].starts_a_server for host in place))

        self._replicas.require_known()
        if any_failed(orders):
            return
        side_by_side(partial(self._switch, 0), [[host] for host in orders if host not in interrupted])
        for number, wave in enumerate(planned):
            if any_failed(orders):
                break
            if len(planned) > 1:
                ACTIVITY.say(None, f"Wave {number + 1} of {len(planned)}: {_names(wave)}", "bold")
            soak = max(each.soak for each in settings) if number == 0 and soaks else 0
            for turn in self._replicas.turns(wave):
                if len(turn) < len(wave):
                    ACTIVITY.say(None, f"Now {_names(turn)}, so that each model keeps a replica.")
                side_by_side(partial(self._switch, soak), turn)

        if any_failed(orders) and any(each.on_failure == "revert" for each in settings):
            for wave in reversed(planned):
                for turn in self._replicas.halves(wave):
                    side_by_side(self._revert, turn)

    def _switch(self, soak: float, place: Place) -> None:
        orders = {host: self._orders[host] for host in place}
        with hooks.around(self._root, orders) as may_switch:
            if may_switch:
                self._switch_and_confirm(orders, soak)

    def _switch_and_confirm(self, orders: Mapping[Host, Order], soak: float) -> None:
        for host, error in _carry_out(orders, soak).items():
            host.error = error
        if any(host.error and _failed_jointly(host) for host in orders):
            _take_back(_undoing(orders))  # A node may have failed just after the others had committed.
        if any_failed(orders):
            return
        for host, order in orders.items():
            is_worse = True
            try:
                with ACTIVITY.task(host.name) as progress:
                    switching.confirm_from_controller(host, order, progress)
                    if lost := self._gateways.await_return(self._replicas.started(host), progress):
                        is_worse = self._replicas.is_up(lost[0])
                        raise HostlerError(lost[1])
            except HostlerError as error:
                host.error = error
                if order.action in ("apply", "start", "swap") and is_worse:
                    _take_back(_undoing(orders))
                return

    def _revert(self, place: Place) -> None:
        orders = _undoing({host: self._orders[host] for host in place})
        with hooks.around(self._root, orders) as may_switch:
            if may_switch:
                _take_back(orders)


def _names(places: list[Place]) -> str:
    return ", ".join("+".join(host.name for host in place) for place in places)


def _carry_out(orders: Mapping[Host, Order], soak: float) -> dict[Host, HostlerError]:
    if any(each.service.nodes for host in orders for each in host.inputs.values()):
        return JointSwitch(orders, soak).run()
    ((host, order),) = orders.items()
    with ACTIVITY.task(host.name) as progress:
        try:
            switching.switch(host, order, soak, progress)
        except HostlerError as error:
            return {host: error}
    return {}


def _failed_jointly(host: Host) -> bool:
    failed = [name for outcome in host.outcomes if outcome["result"] != "committed" for name in outcome["services"]]
    return any(map(host.nodes_of, failed))


def _undoing(orders: Mapping[Host, Order]) -> dict[Host, Order]:
    if any(isinstance(host.error, Unreachable) for host in orders):
        return {}
    found = {}
    for host, order in orders.items():
        if undo := switching.can_take_back(host, order):
            undone = [name for each in host.outcomes if each["switch"] in undo for name in each["services"]]
            found[host] = Order("revert", undo=undo, undone=undone)
    return found


def _take_back(orders: Mapping[Host, Order]) -> None:
    if not orders:
        return
    before = {host: len(host.outcomes) for host in orders}
    for host in orders:
        ACTIVITY.say(host.name, "taking this run's switch back", "yellow")
    errors = _carry_out(orders, 0)
    for host, order in orders.items():
        host.taken_back.update(order.undo, (outcome["switch"] for outcome in host.outcomes[before[host] :]))
    for host, error in errors.items():
        earlier = [host.error] if host.error else []
        message = " ".join([*(each.message for each in earlier), f"Taking it back failed. {error.message}"])
        host.error = HostlerError(message, error.log)
        host.error.exit_code = worst(each.exit_code for each in [error, *earlier])
