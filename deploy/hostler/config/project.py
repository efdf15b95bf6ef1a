"""A project: its folder, and the merged and validated config of each host."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import Invalid
from ..shared.gateway_terms import GATEWAY
from . import gateway_service, layers, renames, rules
from .layers import Layer
from .problems import BadConfig, KeyPath, Problem, did_you_mean
from .schema import Gateway, HostConfig, Service
from .validation import KeyProblem, validate

# What must hold for every service, given the project's folder. The layers above supply it, since it needs the engines.
ServiceRules = Callable[[Service, Path], Iterable[KeyProblem]]
Demands = Callable[[Service], Iterable[KeyProblem]]

_MOST_FILES_NAMED = 8


@dataclass(frozen=True)
class Member:
    """What the inventory says about one host."""

    name: str
    groups: Sequence[str] = ()
    # pyinfra's data for it, weakest first, each with a name for messages.
    data: Sequence[tuple[str, Mapping[str, Any]]] = ()


@dataclass(frozen=True)
class Rotation:
    """The socket on which a host answers gateways."""

    # As systemd's ListenStream takes it. None if the host is to have none.
    listen: str | None


@dataclass(frozen=True)
class Declared:
    """One host's config. `services` holds the selected ones; `config.services` holds all."""

    name: str
    config: HostConfig
    services: dict[str, Service]
    layers: Sequence[Layer]
    # None leaves the host as it is: the gateway that it answers may be in another inventory.
    rotation: Rotation | None = None

    def builder_of(self, service: str) -> str | None:
        """Another host that makes the service's image."""
        image = self.services[service].image
        name = (image and image.builder) or self.config.builder
        return name if name != self.name and image and not image.local else None

    def former_names(self, service: str) -> list[str]:
        return renames.former_names(self.config.services, service)

    def as_written(self, service: str) -> dict[str, Any]:
        """The service's keys with all layers merged, and no default filled in."""
        keys: dict[str, Any] = layers.merge(self.layers)["services"][service]
        return keys

    def without_overrides(self, service: str) -> Service:
        """The service as it is without `--data`, less any key that is not valid by itself."""
        path = self._written_as(("services", service))
        if not any(layer.is_override and layer.has(path) for layer in self.layers):
            return self.config.services[service]
        in_files = layers.merge([layer for layer in self.layers if not layer.is_override])
        if path == (GATEWAY,):
            gateway = validate(Gateway, in_files.get(GATEWAY))[0]
            return gateway_service.of(gateway) if gateway else Service()
        services = in_files.get("services")
        data = services.get(service) if isinstance(services, dict) else None
        keys = data.items() if isinstance(data, dict) else ()
        return (
            validate(Service, {key: value for key, value in keys if validate(Service, {key: value})[0]})[0] or Service()
        )

    def problem(self, path: KeyPath, message: str) -> Problem:
        path = self._written_as(path)
        return Problem(layers.locate(self.layers, path), path, message)

    def _written_as(self, path: KeyPath) -> KeyPath:
        return gateway_service.written_as(path, self.config.services.get(GATEWAY))


@dataclass
class Project:
    root: Path
    hosts: dict[str, Declared] = field(default_factory=dict)
    whole_hosts: bool = True
    # Where the inventory has a gateway: all of its hosts, selected or not.
    everyone: dict[str, Declared] = field(default_factory=dict)


def root_of(inventory: str) -> Path:
    folder = Path(os.path.abspath(inventory)).parent
    if not Path(inventory).is_file():
        return Path.cwd()
    if folder.name == "inventories":
        return folder.parent
    return next((each for each in (folder, folder.parent) if (each / "group_data").is_dir()), Path.cwd())


def load(
    root: Path,
    members: Iterable[Member],
    service_rules: ServiceRules,
    overrides: Sequence[str] = (),
    only: Sequence[str] = (),
    demands: Demands = lambda service: (),
    inventory: Iterable[Member] = (),
    variant: Sequence[Layer] = (),
    may_be_empty: bool = False,
) -> Project:
    """Raises for all the problems of all these hosts at once. `demands` is a further rule for selected services.

    The rest of the `inventory` is read only if it has a gateway, whose config follows from all hosts. The
    `overrides` are not for those, nor is a sweep's `variant`, which goes over them.
    """
    loader = _Loader(
        root,
        service_rules,
        [*map(layers.from_command_line, overrides), *variant],
        lambda name, service: demands(service) if not only or name in only else (),
    )
    project = Project(root, whole_hosts=not only)
    for member in members:
        stack = loader.stack(member)
        if config := loader.config(stack):
            config = _less_other_hosts_services(config, member.name)
            selected = {name: service for name, service in config.services.items() if not only or name in only}
            project.hosts[member.name] = Declared(member.name, config, selected, stack)
    if loader.problems:
        raise BadConfig(loader.problems)
    project.everyone = _behind_gateways(_Loader(root, service_rules, []), project, list(inventory))
    known = {name for host in project.hosts.values() for name in host.config.services}
    for name in only:
        if name not in known:
            hint = _new_name_hint(project, name) or did_you_mean(name, known)
            raise Invalid(f"No selected host declares a service {name}.{hint} Nothing was changed.")
    if not (known or may_be_empty):
        files = sorted({f"{name}.yaml" for name in loader.asked})
        raise Invalid(
            f"No selected host declares a service. Put `services:` in one of these files in {root / 'group_data'}: "
            f"{', '.join(files[:_MOST_FILES_NAMED])}. Nothing was changed."
        )
    if only:
        project.hosts = {name: host for name, host in project.hosts.items() if host.services}
    return project


def _behind_gateways(loader: "_Loader", project: Project, inventory: Sequence[Member]) -> dict[str, Declared]:
    others = {member.name: loader.stack(member) for member in inventory if member.name not in project.hosts}
    stacks = {*others.values(), *(tuple(host.layers) for host in project.hosts.values())}
    if not any(layer.data.get(GATEWAY) is not None for stack in stacks for layer in stack):
        return {}
    found = dict(project.hosts)
    for name, stack in others.items():
        if config := loader.config(stack):
            found[name] = Declared(name, _less_other_hosts_services(config, name), {}, stack)
    if loader.problems:
        raise BadConfig(loader.problems)
    return {name: found[name] for name in [*(member.name for member in inventory), *found]}


def _new_name_hint(project: Project, old: str) -> str:
    services = (each for host in project.hosts.values() for each in host.config.services.items())
    return next((f" It is now called {name}." for name, service in services if service.renamed_from == old), "")


def _less_other_hosts_services(config: HostConfig, host: str) -> HostConfig:
    """A host that is not among a service's `nodes` does not get it, and can be told that it is absent."""
    foreign = [name for name, each in config.services.items() if each.nodes and host not in each.nodes]
    own = {
        name: each.model_copy(update={"nodes": []}) if name in foreign else each
        for name, each in config.services.items()
        if name not in foreign or each.state == "absent"
    }
    return config.model_copy(update={"services": own}) if foreign else config


def load_helper(root: Path, member: Member, service_rules: ServiceRules, overrides: Sequence[str]) -> Declared:
    """A host outside the selection that only builds. None of its services is selected."""
    loader = _Loader(root, service_rules, [layers.from_command_line(pair) for pair in overrides])
    stack = loader.stack(member)
    config = loader.config(stack)
    if config is None or loader.problems:
        raise BadConfig(loader.problems)
    return Declared(member.name, config, {}, stack)


class _Loader:
    """Reads each file once, and validates each distinct stack of layers once."""

    def __init__(
        self,
        root: Path,
        service_rules: ServiceRules,
        overrides: list[Layer],
        demands: Callable[[str, Service], Iterable[KeyProblem]] = lambda name, service: (),
    ) -> None:
        self.root = root
        self.service_rules = service_rules
        self.demands = demands
        self.overrides = overrides
        self.problems: list[Problem] = []
        self.asked: dict[str, Layer | None] = {}
        self._python: dict[int, tuple[Mapping[str, Any], Layer]] = {}
        self._configs: dict[tuple[Layer, ...], HostConfig | None] = {}
        self._services: dict[tuple[str, tuple[Layer, ...]], Service | None] = {}
        folder = root / "group_data"
        self._files: dict[str, list[str]] = {}
        if folder.is_dir():
            for path in sorted(folder.iterdir()):
                if path.suffix.lower() in (".yaml", ".yml"):
                    self._files.setdefault(path.stem, []).append(path.name)

    def stack(self, member: Member) -> tuple[Layer, ...]:
        groups = [group for group in member.groups if group not in ("all", member.name)]
        files = [self._file(name) for name in dict.fromkeys(["all", *groups, member.name])]
        for name, data in member.data:
            if id(data) not in self._python:
                self._python[id(data)] = data, layers.from_python(data, name)
        found = [*filter(None, files), *(self._python[id(data)][1] for _, data in member.data), *self.overrides]
        return tuple(layer for layer in found if layer.data or layer.problems)

    def _file(self, stem: str) -> Layer | None:
        if stem not in self.asked:
            names = self._files.get(stem, [])
            paths = [self.root / "group_data" / name for name in names]
            if len(paths) > 1:
                self.problems.append(Problem(_shown(paths[1]), (), f"{names[0]} exists as well. Merge the two."))
            self.asked[stem] = layers.from_file(paths[0], _shown(paths[0])) if paths else None
        return self.asked[stem]

    def config(self, stack: tuple[Layer, ...]) -> HostConfig | None:
        if stack not in self._configs:
            self.problems += [problem for layer in stack for problem in layer.problems]
            # What a file that cannot be read would have set must not be reported as missing.
            self._configs[stack] = None if any(layer.unreadable for layer in stack) else self._validate(stack)
        return self._configs[stack]

    def _validate(self, stack: tuple[Layer, ...]) -> HostConfig | None:
        data = layers.merge(stack)
        services: dict[str, Service] = {}
        if isinstance(data.get("services"), dict):
            found = {name: self._service(name, each, stack) for name, each in data["services"].items()}
            services = {name: service for name, service in found.items() if service}
            # Those that failed stay in by name, so that the name is checked too.
            data["services"] = {name: service or Service() for name, service in found.items()}
        config, key_problems = validate(HostConfig, data)
        self._note(stack, (), [*key_problems, *rules.of_host(services), *(rules.of_account(config) if config else ())])
        if config and config.gateway:
            gateway = gateway_service.of(config.gateway)
            self._note(stack, (), rules.of_gateway(gateway, config))
            self._note(stack, (GATEWAY,), self.service_rules(gateway, self.root))
            return config.model_copy(update={"services": {**config.services, GATEWAY: gateway}})
        return config

    def _service(self, name: str, data: Any, stack: tuple[Layer, ...]) -> Service | None:
        path = ("services", name)
        key = name, tuple(layer for layer in stack if layer.has(path) or layer.data.get("services", {}) is None)
        if key not in self._services:
            service, key_problems = validate(Service, data)
            if service:
                key_problems += self.service_rules(service, self.root)
            else:
                service = self._sound_part(data, key_problems)
            self._note(stack, path, [*key_problems, *(self.demands(name, service) if service else ())])
            self._services[key] = service
        return self._services[key]

    def _sound_part(self, data: Any, key_problems: list[KeyProblem]) -> Service | None:
        """The service less its faulty keys, so that what is wrong with the rest is reported in the same run."""
        faulty = {path[0] for path, _ in key_problems if path}
        if not isinstance(data, dict) or "state" in faulty:
            return None
        service, _ = validate(Service, {key: value for key, value in data.items() if key not in faulty})
        # An unknown key may be the missing one, misspelt.
        has_unknown_key = not faulty <= Service.model_fields.keys()
        if service is None:
            return None
        for path, message in self.service_rules(service, self.root):
            related = {path[0], *(["model", "draft"] if path[0] == "command" else [])}
            is_missing = getattr(service, str(path[0])) is None
            if not related & faulty and not (has_unknown_key and is_missing):
                key_problems.append((path, message))
        # With the default in place of a faulty port, it would seem to clash with other services.
        return None if faulty & {"port", "listen"} else service

    def _note(self, stack: Sequence[Layer], prefix: KeyPath, key_problems: Iterable[KeyProblem]) -> None:
        for path, message in key_problems:
            self.problems.append(Problem(layers.locate(stack, (*prefix, *path)), (*prefix, *path), message))


def _shown(path: Path) -> str:
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative
