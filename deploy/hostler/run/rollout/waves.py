"""Switches a fleet in waves: the canaries, then batches, up to the first failure."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from ...config.schema import Rollout
from ...console.activity import BOARD
from ...errors import HostlerError, Unreachable, worst
from ..fleet.host import Target, side_by_side
from . import switching
from .joint_switching import JointSwitch
from .order import Order

T = TypeVar("T")
# One place in a wave: a host, or the nodes of a group.
Place = list[Target]


def waves(
    places: Sequence[T], settings: Sequence[Rollout], proves: Callable[[T], bool] = lambda place: True
) -> list[list[T]]:
    """Where hosts' settings differ, the most cautious counts.

    A place that `proves` nothing only stops or removes, perhaps what moves to another host, so it waits for the rest.
    """
    canaries = min((each.canary for each in settings if each.canary), default=0)
    size = min((_batch_size(each.batch, len(places)) for each in settings), default=1)
    proving, last = [place for place in places if proves(place)], [place for place in places if not proves(place)]
    batches = [rest[start : start + size] for rest in (proving[canaries:], last) for start in range(0, len(rest), size)]
    return [wave for wave in [proving[:canaries], *batches] if wave]


def _batch_size(batch: str, places: int) -> int:
    return max(places * int(batch[:-1]) // 100, 1) if batch.endswith("%") else int(batch)


def _places(targets: Sequence[Target], orders: Mapping[Target, Order]) -> list[Place]:
    linked = {target.name: {target.name} for target in targets}
    for target in targets:
        for change in orders[target].changes:
            nodes = [name for name in target.inputs[change["service"]].service.nodes if name in linked]
            together = linked[target.name].union(*(linked[name] for name in nodes))
            linked.update(dict.fromkeys(together, together))
    distinct = dict.fromkeys(frozenset(linked[target.name]) for target in targets)
    return [[target for target in targets if target.name in names] for names in distinct]


def roll_out(orders: Mapping[Target, Order]) -> None:
    interrupted = [target for target, order in orders.items() if order.interrupts_service or order.only_takes_away]
    settings = [target.declared.config.rollout for target in interrupted]
    planned = waves(
        _places(interrupted, orders), settings, lambda place: any(orders[target].starts_a_server for target in place)
    )
    side_by_side(partial(_switch, orders, 0), [[target] for target in orders if target not in interrupted])
    for number, wave in enumerate(planned):
        if any(target.error for target in orders):
            break
        if len(planned) > 1:
            names = ", ".join("+".join(target.name for target in place) for place in wave)
            BOARD.say(None, f"Wave {number + 1} of {len(planned)}: {names}", "bold")
        side_by_side(partial(_switch, orders, 0 if number else max(each.soak for each in settings)), wave)
    if any(target.error for target in orders) and any(each.on_failure == "revert" for each in settings):
        for wave in reversed(planned):
            side_by_side(_revert, wave)


def _carry_out(orders: Mapping[Target, Order], soak: float) -> dict[Target, HostlerError]:
    if any(each.service.nodes for target in orders for each in target.inputs.values()):
        return JointSwitch(orders, soak).run()
    ((target, order),) = orders.items()
    with BOARD.task(target.name) as progress:
        try:
            switching.switch(target, order, soak, progress)
        except HostlerError as error:
            return {target: error}
    return {}


def _switch(orders: Mapping[Target, Order], soak: float, place: Place) -> None:
    for target, error in _carry_out({target: orders[target] for target in place}, soak).items():
        target.error = error
    if any(target.error and _failed_jointly(target) for target in place):
        _revert(place)  # A node can die just as the others commit.
    for target in place if not any(each.error for each in place) else ():
        try:
            with BOARD.task(target.name) as progress:
                switching.confirm_from_controller(target, orders[target], progress)
        except HostlerError as error:
            target.error = error
            if orders[target].action == "apply":
                _revert(place)
            return


def _failed_jointly(target: Target) -> bool:
    failed = [name for outcome in target.outcomes if outcome["result"] != "committed" for name in outcome["services"]]
    return any(target.inputs[name].service.nodes for name in failed if name in target.inputs)


def _revert(place: Place) -> None:
    orders = {target: Order("revert", undo=undo) for target in place if (undo := switching.can_take_back(target))}
    if not orders or any(isinstance(target.error, Unreachable) for target in place):
        return
    before = {target: len(target.outcomes) for target in orders}
    for target in orders:
        BOARD.say(target.name, "taking this run's switch back", "yellow")
    errors = _carry_out(orders, 0)
    for target, order in orders.items():
        target.taken_back.update(order.undo, (outcome["switch"] for outcome in target.outcomes[before[target] :]))
    for target, error in errors.items():
        earlier = [target.error] if target.error else []
        message = " ".join([*(each.message for each in earlier), f"Taking it back failed. {error.message}"])
        target.error = HostlerError(message, error.log)
        target.error.exit_code = worst(each.exit_code for each in [error, *earlier])
