"""Sorts what the hosts lack by content, and gets all of it side by side."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ...console.activity import ACTIVITY
from ...plan.steps import DeployStep
from ...release import naming
from ...release.mounts import Mount
from ...remote import jobs
from ...shared import actions
from ...shared.types.images import ImageOrder
from ..fleet.host import Host, on_each, side_by_side
from . import file_supply, image_supply


class _Errand(NamedTuple):
    step: DeployStep
    hosts: Sequence[Host]
    work: Callable[[], object]


def provide(for_images: Sequence[Host], for_models: Sequence[Host], everyone: Sequence[Host]) -> None:
    """Any of `everyone` may pass on what it has."""
    errands = [*_image_errands(for_images, everyone), *_model_errands(for_models, everyone)]
    side_by_side(_run, errands)


def _run(errand: _Errand) -> None:
    errand.work()
    for host in errand.hosts:
        if host.error:
            host.failed_step = host.failed_step or errand.step


def _image_errands(hosts: Sequence[Host], everyone: Sequence[Host]) -> Iterator[_Errand]:
    images: dict[tuple[str, str, Host | None], tuple[ImageOrder, list[Host]]] = {}
    for host in hosts:
        yield _Errand(DeployStep.BUILD_IMAGES, [host], partial(on_each, [host], ask_images_at_hand))
        for name, plan in host.plan.services.items():
            order = plan.wanted.image if plan.wanted else None
            if order and plan.supplies.image in ("build", "pull"):
                key = order["tag"], _architecture(host), host.builders.get(name)
                needy = images.setdefault(key, (order, []))[1]
                if host not in needy:
                    needy.append(host)
    for (_, architecture, builder), (order, needy) in images.items():
        alike = [each for each in everyone if _architecture(each) == architecture]
        yield _Errand(DeployStep.BUILD_IMAGES, needy, partial(image_supply.spread, order, needy, alike, builder))


def _model_errands(hosts: Sequence[Host], everyone: Sequence[Host]) -> Iterator[_Errand]:
    trees: dict[str, dict[Host, Mount]] = {}
    for host in hosts:
        yield _Errand(DeployStep.STAGE_MODELS, [host], partial(on_each, [host], _verify_paths))
        for plan in host.plan.services.values():
            for mount in plan.supplies.trees:
                trees.setdefault(mount.tree or "", {})[host] = mount
    for needy in trees.values():
        yield _Errand(DeployStep.STAGE_MODELS, list(needy), partial(file_supply.spread, needy, everyone))


def _architecture(host: Host) -> str:
    return host.plan.snapshot["machine"]["architecture"]


def _verify_paths(host: Host) -> None:
    paths = {
        path: digest for plan in host.plan.services.values() for path, digest in plan.supplies.paths_to_hash.items()
    }
    if paths:
        with ACTIVITY.task(host.name) as progress:
            jobs.run_resumable(host.link, f"verify-{naming.digest(paths)}", actions.VERIFY_PATHS, paths, progress)


def ask_images_at_hand(host: Host) -> bool:
    """An image that needs no build or pull can say what it supports before any download starts."""
    plans = [plan for plan in host.plan.services.values() if plan.supplies.image in ("copy", "tag")]
    orders = [plan.wanted.image for plan in plans if plan.wanted and plan.wanted.image]
    for order in {str(order): order for order in orders}.values():
        with ACTIVITY.task(host.name) as progress:
            image_supply.provide(host, order, progress)
    return bool(orders)
