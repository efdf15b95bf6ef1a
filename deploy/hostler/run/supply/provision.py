"""Sorts what the hosts lack by content, and gets all of it side by side."""

from collections.abc import Callable, Sequence
from functools import partial

from ...console.activity import ACTIVITY
from ...release import naming
from ...release.mounts import Mount
from ...remote import jobs
from ...shared import actions
from ...shared.types.images import ImageOrder
from ..fleet.host import Host, on_each, side_by_side
from . import file_supply, image_supply


def provide(hosts: Sequence[Host], everyone: Sequence[Host]) -> None:
    images: dict[tuple[str, str, Host | None], tuple[ImageOrder, list[Host]]] = {}
    trees: dict[str, dict[Host, Mount]] = {}
    for host in hosts:
        for name, plan in host.plan.services.items():
            order = plan.wanted.image if plan.wanted else None
            if order and plan.supplies.image in ("build", "pull"):
                key = order["tag"], _architecture(host), host.builders.get(name)
                needy = images.setdefault(key, (order, []))[1]
                if host not in needy:
                    needy.append(host)
            for mount in plan.supplies.trees:
                trees.setdefault(mount.tree or "", {})[host] = mount
    errands: list[Callable[[], object]] = [partial(on_each, hosts, _on_its_own)]
    errands += [partial(file_supply.spread, needy, everyone) for needy in trees.values()]
    for (_, architecture, builder), (order, needy) in images.items():
        alike = [each for each in everyone if _architecture(each) == architecture]
        errands.append(partial(image_supply.spread, order, needy, alike, builder))
    side_by_side(lambda errand: errand(), errands)


def _architecture(host: Host) -> str:
    return host.plan.snapshot["machine"]["architecture"]


def _on_its_own(host: Host) -> None:
    ask_images_at_hand(host)
    paths = {
        path: digest for plan in host.plan.services.values() for path, digest in plan.supplies.paths_to_hash.items()
    }
    if paths:
        with ACTIVITY.task(host.name) as progress:
            jobs.run_resumable(host.link, f"verify-{naming.digest(paths)}", actions.VERIFY_PATHS, paths, progress)


def ask_images_at_hand(host: Host) -> bool:
    """An image that needs no build or pull can say what it supports before any download starts."""
    plans = [plan for plan in host.plan.services.values() if plan.supplies.image == "tag"]
    orders = [plan.wanted.image for plan in plans if plan.wanted and plan.wanted.image]
    for order in {str(order): order for order in orders}.values():
        with ACTIVITY.task(host.name) as progress:
            image_supply.provide(host, order, progress)
    return bool(orders)
