"""What a service is made of before any host is known. Worked out once for all hosts that share the service."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from .. import engines
from ..config.problems import BadConfig, Problem
from ..config.project import Declared, Project
from ..config.rules import local_path
from ..config.schema import Image, Service
from ..engines.api.engine import Engine
from ..engines.api.launch import DIALECT
from ..errors import HostlerError, Invalid
from ..pins import working_trees
from ..pins.lockfile import Lockfile, Pin, Ref, refs_of
from . import mounts, naming, uploads
from .mounts import Key, Mount
from .secret_values import references


@dataclass(frozen=True, eq=False)
class Inputs:
    name: str
    service: Service
    image_pin: Pin | None
    # The name and the base64 content of each.
    patches: list[list[str]]
    # In today's dialect.
    described: dict[Key, Mount]
    unpinned: dict[Key, Ref]
    dialect: int = DIALECT
    # For `image.path`: what was read, or why it could not be.
    working_tree: working_trees.WorkingTree | HostlerError | None = None
    # For a gateway: the address at which SSH reaches each of its hosts, if that is known.
    addresses: Mapping[str, str | None] = field(default_factory=dict)

    @cached_property
    def mounts(self) -> dict[Key, Mount]:
        return {key: each if self.dialect > 4 else each.without_projector for key, each in self.described.items()}

    @property
    def mounts_of_any_dialect(self) -> list[Mount]:
        """A host is asked about all of these, before it is known which dialect its release is in."""
        return [mount for each in self.described.values() for mount in (each, each.without_projector)]

    @cached_property
    def edition(self) -> str:
        trees = [mount.tree for mount in self.mounts.values()]
        config = self.service.model_dump(mode="json", exclude_unset=True, exclude={"renamed_from", "watchdog"})
        return naming.digest(config, self.image_pin, self.patches, trees)

    @property
    def engine(self) -> Engine:
        return engines.named(self.service.engine)


def gather(project: Project, lockfile: Lockfile, hashes: uploads.Hashes) -> dict[str, dict[str, Inputs]]:
    """By host and service."""
    problems: list[Problem] = []
    shared: dict[tuple[str, int], Inputs] = {}
    for host in project.hosts.values():
        for name, service in host.services.items():
            if (name, id(service)) not in shared:
                shared[name, id(service)] = _of_service(project, host, name, lockfile, hashes, problems)
    if problems:
        raise BadConfig(problems)
    return {
        host.name: {name: shared[name, id(service)] for name, service in host.services.items()}
        for host in project.hosts.values()
    }


def _of_service(
    project: Project, host: Declared, name: str, lockfile: Lockfile, hashes: uploads.Hashes, problems: list[Problem]
) -> Inputs:
    service = host.services[name]
    if service.state == "absent" or service.image is None:
        return Inputs(name, service, None, [], {}, {})
    refs = refs_of(service)
    pins = {key: lockfile.get(name, ref) for key, ref in refs.items()}
    engine, found = engines.named(service.engine), {}
    for key, source in service.sources().items():
        projector = engine.own_projector(service) if key == ("model",) else ""
        try:
            found[key] = mounts.describe(key, source, pins.get(key), engine.weights, project.root, hashes, projector)
        except Invalid as error:
            problems.append(host.problem(("services", name, *key), error.message))
    unpinned = {key: ref for key, ref in refs.items() if pins[key] is None}
    made_of = of_image(project.root, name, service, pins.get(("image",)))
    if secret := _secret_in(made_of.working_tree, project):
        why = f"image.path: {service.image.path} holds the secret {secret}, which the build would get."
        made_of = replace(made_of, working_tree=HostlerError(f"{why} Have git ignore that file, or move it out."))
    return replace(made_of, described=found, unpinned=unpinned)


def _secret_in(tree: working_trees.WorkingTree | HostlerError | None, project: Project) -> str | None:
    """A file that any service of the selected hosts reads a secret from."""
    if not isinstance(tree, working_trees.WorkingTree):
        return None
    services = (service for host in project.hosts.values() for service in host.config.services.values())
    named = sorted({each.file for service in services for _, each in references(service).values() if each.file})
    return next((name for name in named if local_path(project.root, name).resolve() in tree.files), None)


def of_image(root: Path, name: str, service: Service, pin: Pin | None) -> Inputs:
    """With no files. A working tree is its own pin."""
    assert service.image is not None
    tree = working_trees.of(root, service.image.path) if service.image.path else None
    if isinstance(tree, working_trees.WorkingTree):
        pin = {"id": tree.commit}
    return Inputs(name, service, pin, _read_patches(root, service.image), {}, {}, working_tree=tree)


def _read_patches(root: Path, image: Image) -> list[list[str]]:
    return [[patch, base64.b64encode(local_path(root, patch).read_bytes()).decode()] for patch in image.patches]
