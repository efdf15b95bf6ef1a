"""All that `status` shows of a host, once or again and again. Nothing here writes."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from ...shared import actions
from ..runtime import podman
from ..state import deployed
from ..system import gpu_load
from ..system.errands import Errand
from . import accounts, memory_use, overview, throughput

if TYPE_CHECKING:
    from ...shared.types.hosts import Container, Overview
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Release
    from ...shared.types.samples import FollowRequest, GpuLoad, Sample, SampleRequest

T = TypeVar("T")
# A figure that takes longer is left out. A server's gauges get less, so that there is time to say so.
_PATIENCE_SECONDS, _GAUGE_SECONDS = 6.0, 5.0
# Without a cgroup's counter it is a walk through every page of a model.
_MEMORY_REST_SECONDS = 20.0


@actions.TAKE_SAMPLE.handler
def take(request: SampleRequest, progress: Progress) -> Sample:
    return Sampler(request).sample(_PATIENCE_SECONDS)


@actions.FOLLOW_SAMPLES.handler
def follow(request: FollowRequest, progress: Progress) -> Iterator[Sample]:
    """Until the controller hangs up."""
    sampler = Sampler(request)
    yield sampler.sample(_PATIENCE_SECONDS)
    due = time.monotonic()
    while True:
        due = max(due + request["every"], time.monotonic())
        time.sleep(max(due - time.monotonic(), 0))
        yield sampler.sample(min(request["every"] / 2, _PATIENCE_SECONDS))


class _Server:
    """One container, for as long as it runs. So no rate spans a restart."""

    def __init__(self, container: Container, release: Release | None) -> None:
        self.identity = _identity(container, release)
        self.memory = Errand(partial(memory_use.of_container, container["pid"]), _MEMORY_REST_SECONDS)
        # Any other container may have another port, and must not be sent this release's key.
        own = release if release and release["id"] == container["release"] else None
        meter = throughput.Meter(own["checks"]) if own else None
        self.load = Errand(lambda: meter.measure(_GAUGE_SECONDS) if meter else None)
        # A MIG instance's address is its card's, with a number after it.
        self.cards = {gpu["pci"].partition("/")[0] for gpu in own["gpus"]} if own else set()


def _identity(container: Container, release: Release | None) -> tuple[object, ...]:
    return container["pid"], container["release"], release and release["id"]


class Sampler:
    def __init__(self, request: SampleRequest) -> None:
        self._request = request
        self._names: list[str] = []
        self._containers: dict[str, Container] = {}
        self._servers: dict[str, _Server] = {}
        self._overviews = Errand(lambda: overview.summarise(self._names, self._containers))
        self._gpus = {"nvidia-smi": Errand(gpu_load.of_nvidia), "The GPUs' driver": Errand(gpu_load.of_others)}

    def sample(self, seconds: float) -> Sample:
        """Waits that long for new figures. One that is still to come is given as it last was."""
        for cards in self._gpus.values():
            cards.start()
        self._find_servers()
        errands: list[Errand[Any]] = [self._overviews]
        errands += [errand for server in self._servers.values() for errand in (server.load, server.memory)]
        for errand in errands:
            errand.start()
        deadline = time.monotonic() + seconds
        for errand in [*errands, *self._gpus.values()]:
            errand.wait(deadline)
        services = self._states()
        servers = {name: server for name, server in self._servers.items() if name in services and services[name]["pid"]}
        missing = [name for name in self._request["declared"] if name not in services]
        return {
            "services": services,
            "loads": {name: load for name, server in servers.items() if (load := _recent(server.load))},
            "memory": {name: size for name, server in servers.items() if (size := server.memory.answer)},
            "accounts": {name: account for name in missing if (account := accounts.other_with(name))},
            "gpus": self._cards(servers),
            "gpu_error": self._gpu_error(),
        }

    def _find_servers(self) -> None:
        self._names = overview.deployed_names(self._request["only"])
        self._containers = podman.inspect(self._names, [])[0]
        known, self._servers = self._servers, {}
        for name, container in self._containers.items():
            if container["running"]:
                release = deployed.current_release(name, deployed.record(name))
                is_known = name in known and known[name].identity == _identity(container, release)
                self._servers[name] = known[name] if is_known else _Server(container, release)

    def _states(self) -> dict[str, Overview]:
        """Unlike a figure, these are never left out."""
        if self._overviews.answer is None or self._overviews.is_late(2 * _PATIENCE_SECONDS):
            self._overviews.wait()
        if self._overviews.failure:
            raise self._overviews.failure
        return self._overviews.answer or {}

    def _cards(self, servers: dict[str, _Server]) -> list[GpuLoad]:
        cards = [card for errand in self._gpus.values() for card in _recent(errand) or []]
        for card in cards:
            card["services"] = [name for name, server in servers.items() if card["pci"] in server.cards]
        return cards

    def _gpu_error(self) -> str | None:
        for source, errand in self._gpus.items():
            if errand.failure:
                return " ".join([errand.failure.message, *errand.failure.log[:1]])
            if errand.is_late(_PATIENCE_SECONDS):
                return f"{source} gave no answer within {_PATIENCE_SECONDS:g} s."
        return None


def _recent(errand: Errand[T]) -> T | None:
    return None if errand.is_late(_PATIENCE_SECONDS) else errand.answer
