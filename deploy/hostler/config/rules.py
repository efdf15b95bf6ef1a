"""What must hold between keys, between services, and between the config and the controller's files."""

import ipaddress
import os
from collections.abc import Iterator, Mapping
from itertools import combinations
from pathlib import Path

from ..shared.gateway_terms import GATEWAY
from . import renames
from .schema import HostConfig, Service, Smoke
from .validation import KeyProblem

_SECTIONS = ["Unit", "Container", "Service", "Install", "Quadlet"]
_OWNED = {
    ("Container", "Image"): "Use `image`.",
    ("Container", "Rootfs"): "Use `image`.",
    ("Container", "Pull"): "Use `image.pull`.",
    ("Container", "AutoUpdate"): "Move a pin with `hostler lock --update`.",
    ("Container", "ContainerName"): "The container has the service's name.",
    ("Container", "ServiceName"): "The unit has the service's name.",
    ("Container", "Exec"): "Use `args`, or `command` with `engine: custom`.",
    ("Container", "Entrypoint"): "Use `binary`, or `command` with `engine: custom`.",
    ("Container", "StopTimeout"): "Use `stop_timeout`.",
    ("Container", "Pod"): "A service has a network of its own, or `network: host`.",
    ("Service", "ExecStart"): "Quadlet writes it.",
    ("Service", "Type"): "Quadlet writes it.",
    ("Service", "TimeoutStopSec"): "Use `stop_timeout`.",
}
_ADDED_TO = ("Volume", "Label", "PodmanArgs", "PublishPort", "Secret", "AddDevice", "Network")
_OWN_MOUNTS = ("/hostler", "/models/main", "/models/draft", "/models/adapters")


def of_keys(service: Service) -> Iterator[KeyProblem]:
    if service.backend == "cpu" and isinstance(service.gpus, list):
        yield ("backend",), "is cpu, and `gpus` names GPUs. Remove one of the two."
    for name in sorted(set(service.secrets) & set(service.env)):
        yield ("env", name), "is in `secrets` as well. Keep one."
    yield from _of_smoke(service.smoke)


def _of_smoke(smoke: Smoke) -> Iterator[KeyProblem]:
    if smoke.path and smoke.kind != "http":
        yield ("smoke", "path"), "is for `kind: http`. Add that, or remove it."
    if smoke.context and smoke.kind in ("http", "transcription"):
        yield ("smoke", "context"), f"cannot be tried with `kind: {smoke.kind}`. Remove it."
    if smoke.prompt and smoke.kind in ("http", "transcription"):
        yield ("smoke", "prompt"), f"is not sent with `kind: {smoke.kind}`. Remove it."
    for ability in smoke.require:
        kinds = {"tools": ["chat"], "vision": ["chat"], "draft": ["chat", "base"]}.get(ability)
        if kinds and smoke.kind not in (None, *kinds):
            yield ("smoke", "require"), f"has {ability}, which cannot be tried with `kind: {smoke.kind}`. Remove it."


def of_sources(service: Service, root: Path) -> Iterator[KeyProblem]:
    for index, patch in enumerate(service.image.patches if service.image else []):
        if not os.path.isfile(local_path(root, patch)):
            yield ("image", "patches", index), f"there is no file {patch}. Paths start from the project's folder."
    for key, source in service.sources().items():
        if source.url and not source.sha256:
            yield (*key, "url"), "needs a `sha256` beside it, so that the download can be verified."
        if source.upload and not os.path.exists(local_path(root, source.upload)):
            yield (*key, "upload"), f"there is no {source.upload}. Paths start from the project's folder."
    for path in service.files:
        if path == "/models" or any(f"{path}/".startswith(f"{mount}/") for mount in _OWN_MOUNTS):
            yield ("files", path), "is where Hostler mounts its own files. Choose another path."


def of_nodes(service: Service) -> Iterator[KeyProblem]:
    if service.nodes and len(set(service.nodes)) < max(len(service.nodes), 2):
        yield ("nodes",), "must name two or more hosts, each once."
    if service.nodes and service.network != "host":
        yield ("network",), "must be host, since the service has `nodes`. Remove it."


def of_unit(service: Service) -> Iterator[KeyProblem]:
    for section, keys in service.unit.items():
        if section not in _SECTIONS and not section.startswith("X-"):
            yield ("unit", section), f"is not a section of a unit. Choose from {', '.join(_SECTIONS)}."
        for key, lines in keys.items():
            if (section, key) in _OWNED:
                yield ("unit", section, key), f"is Hostler's to set. {_OWNED[section, key]}"
            elif (section, key) == ("Container", "Network") and "host" in lines:
                yield ("unit", section, key), "is Hostler's to set. Use `network: host`."
            elif section == "Container" and key in _ADDED_TO and "" in lines:
                yield ("unit", section, key), "is empty, which would drop Hostler's own lines too. Remove it."


def _clash(one: Service, other: Service) -> bool:
    everywhere = any(ipaddress.ip_address(each.listen).is_unspecified for each in (one, other))
    return one.port == other.port and (everywhere or one.listen == other.listen)


def of_gateway(gateway: Service, config: HostConfig) -> Iterator[KeyProblem]:
    if GATEWAY in config.services:
        yield ("services", GATEWAY), "is the name of this host's gateway. Give the service another name."
    for name, service in config.services.items():
        if gateway.state == service.state == "running" and _clash(gateway, service):
            yield (GATEWAY, "port"), f"{name} runs on port {service.port} too. Choose another port."


def of_host(services: Mapping[str, Service]) -> Iterator[KeyProblem]:
    running = [
        (name, service) for name, service in services.items() if service.state == "running" and not service.nodes
    ]
    for (first, one), (second, other) in combinations(running, 2):
        if _clash(one, other):
            message = f"{first} runs on port {one.port} too. Choose another port, or give one `state: stopped`."
            yield ("services", second, "port"), message
    for name, service in services.items():
        for index, unit in enumerate(service.replaces):
            other_name = unit.removesuffix(".service")
            if other_name != name and other_name in services:
                message = f"{other_name} is declared here. Give it `state: absent` instead; both change in one switch."
                yield ("services", name, "replaces", index), message
    yield from renames.problems(services)


def of_account(config: HostConfig) -> Iterator[KeyProblem]:
    if config.rootful and config.run_as:
        yield ("run_as",), "is for rootless services, and `rootful` is true. Remove one, or set `run_as: null` here."


def local_path(root: Path, name: str) -> Path:
    return root / os.path.expanduser(name)
