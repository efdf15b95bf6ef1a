"""An image under a tag of the user's choice."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import gevent.lock

from ...config import values
from ...config.schema import Section
from ...console.activity import ACTIVITY
from ...pins.lockfile import ref_of
from ...release import hardware, image, inputs
from ...shared import actions
from ...shared.types.images import ImageName, ImageOrder
from ..fleet.host import Host
from ..prepare import builders, host_setup
from ..supply import image_supply
from .site import Site

# A builder hands an image to one host at a time, since each removes the archive when it has it.
_BUILDER_TURNS: dict[str, gevent.lock.RLock] = defaultdict(gevent.lock.RLock)


class _Place(Section):
    tag: values.ImageName
    store: values.HostPath | None = None


class StandaloneImage:
    def __init__(self, site: Site, keys: Mapping[str, Any]) -> None:
        own = dict(keys)
        self._site = site
        self._place = site.checked(_Place, {key: own.pop(key) for key in _Place.model_fields if key in own})
        engine = own.pop("engine", "custom")
        gpus, backend = own.pop("gpus", "none" if engine == "custom" else "all"), own.pop("backend", None)
        self._service = site.service(engine=engine, gpus=gpus, backend=backend, image=own)
        assert self._service.image is not None
        self._image = self._service.image
        self._is_built = bool(self._image.git or self._image.path)

    def is_lacking(self, is_executing: bool) -> bool:
        host = self._survey()
        order = self._order(host, may_pin=is_executing)
        if order is None or not image_supply.has(host, order):
            return True
        named = host.plan.snapshot["local_images"].get(self._place.tag)
        return not named or named["id"] != host.plan.snapshot["images"][order["tag"]]["tagged"]

    def provide(self) -> None:
        builder_name = self._image.builder if self._image.builder != self._site.host_name else None
        host = self._ready(self._site.host_name, builds=self._is_built and not builder_name)
        order = self._order(host, may_pin=True)
        assert order is not None
        if not image_supply.has(host, order):
            with _BUILDER_TURNS[builder_name] if builder_name else nullcontext():
                builder = self._ready(builder_name, builds=self._is_built) if builder_name else None
                if builder:
                    builders.require_same_architecture(builder, host)
                image_supply.spread(order, [host], [host], builder)
        if host.error:
            raise host.error
        host.link.call(actions.NAME_IMAGE, ImageName(tag=order["tag"], name=self._place.tag))

    def _survey(self, name: str = "") -> Host:
        return self._site.survey(self._place.store, list(filter(None, [self._place.tag, self._image.local])), name=name)

    def _ready(self, name: str, builds: bool) -> Host:
        host = self._survey(name)
        with ACTIVITY.task(name) as progress:
            return self._survey(name) if host_setup.for_images(host, builds, progress) else host

    def _order(self, host: Host, may_pin: bool) -> ImageOrder | None:
        site, snapshot = self._site, host.plan.snapshot
        pin = site.pin(f"image {self._place.tag}", ref_of(self._image), may_pin)
        made_of = inputs.of_image(site.root, self._place.tag, self._service, pin)
        order = image.order(made_of, hardware.choose(self._service, snapshot), snapshot)
        return {**order, "probes": []} if order else None
