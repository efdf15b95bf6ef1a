"""Sorts hosts into waves: the canaries, and then batches."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from ...config.schema import Rollout
from ..fleet.host import Host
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


def places_of(hosts: Sequence[Host], orders: Mapping[Host, Order]) -> list[Place]:
    linked = {host.name: {host.name} for host in hosts}
    for host in hosts:
        for change in orders[host].changes:
            nodes = [name for name in host.nodes_of(change["service"]) if name in linked]
            together = linked[host.name].union(*(linked[name] for name in nodes))
            linked.update(dict.fromkeys(together, together))
    distinct = dict.fromkeys(frozenset(linked[host.name]) for host in hosts)
    return [[host for host in hosts if host.name in names] for names in distinct]
