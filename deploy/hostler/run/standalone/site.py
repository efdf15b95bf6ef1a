"""What an image and a model that belong to no service both need: their keys checked, their pin, and their host."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import gevent.lock
from pydantic import BaseModel

from ... import engines
from ...config import layers, rules
from ...config.problems import BadConfig, Problem, did_you_mean
from ...config.project import Declared
from ...config.schema import HostConfig, Service
from ...config.validation import KeyProblem, validate
from ...console import terminal
from ...errors import HostlerError
from ...pins import pinning
from ...pins.lockfile import Lockfile, Pin, Ref
from ...plan.host import HostPlan
from ...remote.link import Link
from ...shared import actions
from ...shared.types.files import WantedTree
from ...shared.types.hosts import SnapshotRequest
from ..fleet.host import Host

Model = TypeVar("Model", bound=BaseModel)
_SNAPSHOT_SECONDS = 30
_PINNING = gevent.lock.RLock()
_lockfile = cache(Lockfile)


@dataclass(frozen=True)
class Site:
    # For messages.
    operation: str
    # The project's folder.
    root: Path
    host_name: str
    link_to: Callable[[str], Link]
    # The values of `--data`. A deploy hands them on as plain text, so a trial can only be told by its value.
    overrides: Collection[str] = ()

    def checked(self, model: type[Model], data: Mapping[str, Any]) -> Model:
        found, problems = validate(model, layers.as_typed(data))
        self._refuse(problems)
        assert found is not None
        return found

    def service(self, **keys: Any) -> Service:
        """One that is never run, so that the keys mean just what they do in group data."""
        service = self.checked(Service, {key: value for key, value in keys.items() if value is not None})
        problems = list(rules.of_sources(service, self.root))
        if engine := engines.find(service.engine or ""):
            problems += engine.backend_problems(service)
        else:
            problems.append((("engine",), f"is not an engine.{did_you_mean(service.engine or '', engines.NAMES)}"))
        self._refuse(problems)
        return service

    def _refuse(self, problems: Sequence[KeyProblem]) -> None:
        if problems:
            # The keys of `image` and `model` are the operation's own.
            raise BadConfig(
                Problem(self.operation, path[1:] if path[:1] in (("image",), ("model",)) else path, message)
                for path, message in problems
            )

    def pin(self, entry: str, ref: Ref | None, may_resolve: bool) -> Pin | None:
        """`entry` takes the place of a service's name in the lock file."""
        with _PINNING:
            lockfile = _lockfile(self.root)
            if ref and may_resolve and not lockfile.get(entry, ref):
                pin, is_trial = pinning.ask_origin(ref), ref.name in self.overrides or ref.source in self.overrides
                lockfile.set(entry, ref, pin, is_trial)
                kept = f"{entry}: pinned {ref} at {pinning.short(pin)}"
                terminal.tell(pinning.describe_trial(entry, ref, pin) if is_trial else kept)
            if may_resolve:
                lockfile.save()
            return lockfile.get(entry, ref) if ref else None

    def survey(
        self, store: str | None, images: Sequence[str] = (), trees: dict[str, WantedTree] | None = None, name: str = ""
    ) -> Host:
        name = name or self.host_name
        link = self.link_to(name)
        request: SnapshotRequest = {
            "store": store,
            "services": [],
            "replaces": [],
            "local_images": list(images),
            "trees": trees or {},
            "paths": {},
            "naming_key": False,
            "deep": False,
            "patience": 0,
        }
        snapshot = link.call(actions.TAKE_SNAPSHOT, request, limit=_SNAPSHOT_SECONDS)
        if why := snapshot["store_status"]["missing"] or snapshot["store_status"]["taken"]:
            raise HostlerError(why)
        return Host(Declared(name, HostConfig(store=store), {}, ()), {}, link, HostPlan(snapshot))
