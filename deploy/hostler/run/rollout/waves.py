"""Switches a fleet in waves: the canaries, then batches, up to the first failure."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from ...config.schema import Rollout
from ...console.activity import ACTIVITY
from ...errors import HostlerError, Unreachable, worst
from ..fleet.host import Host, any_failed, side_by_side
from . import switching
from .joint_switching import JointSwitch
from .order import Order

T = TypeVar("T")
# One place in a wave: a host, or the nodes of a group.
Place = list[Host]


def waves(
    places: Sequence[T], settings: Sequence[Rollout], proves: Callable[[T], bool] = lambda place: True
) -> list[list[T]]:
    """Where hosts' settings differ, the most cautious counts.

    `proves` is false for a place that only stops or removes. Such a place is no canary and goes last, since what it
    stops may be moving to another host.
    """
    canaries = min((each.canary for each in settings if each.canary), default=0)
    size = min((_batch_size(each.batch, len(places)) for each in settings), default=1)
    proving, last = [place for place in places if proves(place)], [place for place in places if not proves(place)]
    batches = [rest[start : start + size] for rest in (proving[canaries:], last) for start in range(0, len(rest), size)]
    return [wave for wave in [proving[:canaries], *batches] if wave]


def _batch_size(batch: str, places: int) -> int:
    return max(places * int(batch[:-1]) // 100, 1) if batch.endswith("%") else int(batch)


def _places(hosts: Sequence[Host], orders: Mapping[Host, Order]) -> list[Place]:
    linked = {host.name: {host.name} for host in hosts}
    for host in hosts:
        for change in orders[host].changes:
            nodes = [name for name in host.nodes_of(change["service"]) if name in linked]
            together = linked[host.name].union(*(linked[name] for name in nodes))
            linked.update(dict.fromkeys(together, together))
    distinct = dict.fromkeys(frozenset(linked[host.name]) for host in hosts)
    return [[host for host in hosts if host.name in names] for names in distinct]


def roll_out(orders: Mapping[Host, Order]) -> None:
    interrupted = [host for host, order in orders.items() if order.interrupts_service or order.only_takes_away]
    settings = [host.declared.config.rollout for host in interrupted]
    planned = waves(
        _places(interrupted, orders), settings, lambda place: any(orders[host].starts_a_server for host in place)
    )
    side_by_side(partial(_switch, orders, 0), [[host] for host in orders if host not in interrupted])
    for number, wave in enumerate(planned):
        if any_failed(orders):
            break
        if len(planned) > 1:
            names = ", ".join("+".join(host.name for host in place) for place in wave)
            ACTIVITY.say(None, f"Wave {number + 1} of {len(planned)}: {names}", "bold")
        soak = max(each.soak for each in settings) if number == 0 else 0
        side_by_side(partial(_switch, orders, soak), wave)
    if any_failed(orders) and any(each.on_failure == "revert" for each in settings):
        for wave in reversed(planned):
            side_by_side(_revert, wave)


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


def _switch(orders: Mapping[Host, Order], soak: float, place: Place) -> None:
    for host, error in _carry_out({host: orders[host] for host in place}, soak).items():
        host.error = error
    if any(host.error and _failed_jointly(host) for host in place):
        _revert(place)  # A node may have failed just after the others had committed.
    if any_failed(place):
        return
    for host in place:
        try:
            with ACTIVITY.task(host.name) as progress:
                switching.confirm_from_controller(host, orders[host], progress)
        except HostlerError as error:
            host.error = error
            if orders[host].action == "apply":
                _revert(place)
            return


def _failed_jointly(host: Host) -> bool:
    failed = [name for outcome in host.outcomes if outcome["result"] != "committed" for name in outcome["services"]]
    return any(map(host.nodes_of, failed))


def _revert(place: Place) -> None:
    orders = {host: Order("revert", undo=undo) for host in place if (undo := switching.can_take_back(host))}
    if not orders or any(isinstance(host.error, Unreachable) for host in place):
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
