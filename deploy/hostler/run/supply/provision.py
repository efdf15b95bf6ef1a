"""Sorts what the hosts lack by content, and gets all of it side by side."""

from collections.abc import Callable, Sequence
from functools import partial

from ...console.activity import BOARD
from ...release import naming
from ...release.mounts import Mount
from ...remote import jobs
from ...shared import actions
from ...shared.types.images import ImageOrder
from ..fleet.host import Target, on_each, side_by_side
from . import file_supply, image_supply


def provide(targets: Sequence[Target], everyone: Sequence[Target]) -> None:
    images: dict[tuple[str, str, Target | None], tuple[ImageOrder, list[Target]]] = {}
    trees: dict[str, dict[Target, Mount]] = {}
    for target in targets:
        for name, plan in target.plan.services.items():
            order = plan.wanted.image if plan.wanted else None
            if order and plan.supplies.image in ("build", "pull"):
                key = order["tag"], _architecture(target), target.builders.get(name)
                needy = images.setdefault(key, (order, []))[1]
                needy += [target] * (target not in needy)
            for mount in plan.supplies.trees:
                trees.setdefault(mount.tree or "", {})[target] = mount
    errands: list[Callable[[], object]] = [partial(on_each, targets, _on_its_own)]
    errands += [partial(file_supply.spread, needy, everyone) for needy in trees.values()]
    for (_, architecture, builder), (order, needy) in images.items():
        alike = [each for each in everyone if _architecture(each) == architecture]
        errands.append(partial(image_supply.spread, order, needy, alike, builder))
    side_by_side(lambda errand: errand(), errands)


def _architecture(target: Target) -> str:
    return target.plan.snapshot["machine"]["architecture"]


def _on_its_own(target: Target) -> None:
    ask_images_at_hand(target)
    paths = {
        path: digest for plan in target.plan.services.values() for path, digest in plan.supplies.paths_to_hash.items()
    }
    if paths:
        with BOARD.task(target.name) as progress:
            jobs.run_resumable(target.link, f"verify-{naming.digest(paths)}", actions.VERIFY_PATHS, paths, progress)


def ask_images_at_hand(target: Target) -> bool:
    """An image that needs no build or pull can say what it supports before any download starts."""
    plans = [plan for plan in target.plan.services.values() if plan.supplies.image == "tag"]
    orders = [plan.wanted.image for plan in plans if plan.wanted and plan.wanted.image]
    for order in {str(order): order for order in orders}.values():
        with BOARD.task(target.name) as progress:
            image_supply.provide(target, order, progress)
    return bool(orders)
