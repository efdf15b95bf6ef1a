"""Saves what really runs now, in a form that can be started again with no download."""

from __future__ import annotations

import os
import re
import time
from typing import TYPE_CHECKING

from ...shared import disk, installed_files, store_paths
from ...shared.failure import Failure
from ...shared.smoke.patience import Busy
from ...shared.switch_terms import DOCKER, is_headless
from ..observe import answering, local_http, services
from ..runtime import docker, generator, podman, secrets
from ..state import layout, ledgers
from ..store import weights
from ..system import ports
from . import docker_servers, records

if TYPE_CHECKING:
    from ...shared.types.docker import DockerContainer
    from ...shared.types.hosts import Container, ServiceStatus, UnitStatus
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Checks, Release
    from ...shared.types.switches import Server

# For a server that Hostler did not start. The limits are generous, since its model may be very large.
_UNKNOWN: Checks = {
    "address": "127.0.0.1",
    "port": 0,
    "model": None,
    "adapters": [],
    "adapter_listing": "/v1/models",
    "key_secret": None,
    "kind": "chat",
    "reasons": False,
    "prompt": "What is the capital of France?",
    "expect": None,
    "max_tokens": 16,
    "timeout": 300,
    "load_timeout": 1800,
    "stop_timeout": 150,
    "min_tokens_per_second": None,
    "max_slowdown": None,
    "node": None,
}
# What Docker gives a container that has no stop timeout of its own.
_DOCKER_STOP_SECONDS = 10


def server_of(store: str, release: Release, fragment: str | None) -> Server:
    name = release["service"]
    server: Server = {
        **_blank(f"{name}.service", name, release["checks"]),
        "release": release["id"],
        "fragment": fragment,
        "files": {
            store_paths.entrypoint_file(store, name, release["id"]): installed_files.installed_entrypoint(release)
        },
        "standard": "runs" if is_headless(release["checks"]) else "generates",
        "gpus": release["gpus"],
        "secrets": list(release["secrets"].values()),
        "image": release["image"],
        "model": release["origins"].get("model"),
    }
    if "implied" in release:
        server["implied"] = release["implied"]
    if "gateway" in release:
        server["variables"] = release["secrets"]
    return server


def _blank(unit: str, container: str | None, checks: Checks) -> Server:
    return {
        "unit": unit,
        "container": container,
        "container_id": None,
        "parked_as": None,
        "release": None,
        "fragment": None,
        "dropins": {},
        "files": {},
        "checks": checks,
        "standard": "runs",
        "serving": False,
        "gpus": [],
        "proof": None,
        "secrets": [],
        "obstacle": None,
    }


def lack(store: str, release: Release, coming: list[str]) -> str | None:
    """Why a release could not start. `coming` names the secrets that this switch brings."""
    present = secrets.survey() if release["secrets"] else {}
    for variable, name in release["secrets"].items():
        if present.get(name) != "intact" and name not in coming:
            return f"its version of the secret {variable} is no longer on the host"
    return weights.lack(store, release)


def of_service(name: str, service: ServiceStatus, coming: list[str]) -> Server | None:
    record, release, container, unit = service["record"], service["release"], service["container"], service["unit"]
    if service["genuine"] and record and release and container:
        tagged = podman.image(release["image"])
        fragment = None
        if services.tampered(name, service) or not tagged or tagged["id"] != container["image_id"]:
            fragment = _pin(generator.convert(name, release["unit"]), container)
        return {
            **server_of(record["store"], release, fragment),
            "container_id": container["id"],
            "serving": answering.serves(release["checks"]),
            "proof": record["proof"],
            "obstacle": lack(record["store"], release, coming),
        }
    if container and container["running"] and container["unit"] is None and not (unit and unit["active"] == "active"):
        return {**_as_found(f"{name}.service", container, None), "parked_as": parked_name(name)}
    if unit is None or (container and container["running"] and container["unit"] not in (None, f"{name}.service")):
        return None
    found = of_unit(f"{name}.service", unit, container)
    if found and release and record and container and container["release"] == release["id"]:
        path = store_paths.entrypoint_file(record["store"], name, release["id"])
        found["files"] = {path: service["entrypoint_file"] or installed_files.installed_entrypoint(release)}
        found["checks"] = {**found["checks"], "key_secret": release["checks"]["key_secret"]}
        if release["checks"].get("key_list"):
            found["checks"]["key_list"] = True
        found["secrets"] = list(release["secrets"].values())
    return found


def parked_name(name: str) -> str:
    return f"{name}-before-{time.strftime('%Y%m%d-%H%M%S')}"


def of_unit(unit: str, status: UnitStatus, container: Container | None = None) -> Server | None:
    """A unit that somebody wrote or changed by hand, as systemd has loaded it."""
    if status["active"] != "active" and status["sub"] not in ("start", "start-post"):
        return None
    container = container if container and container["running"] else podman.container_of(unit)
    server = _as_found(unit, container, status)
    fragment = disk.peek(status["fragment"]) if status["load"] == "loaded" else ""
    if not fragment:
        server["obstacle"] = f"the definition of {unit} is gone"
    server["fragment"] = _pin(fragment, container)
    own = [path for path in status["dropins"] if os.path.dirname(path).endswith(f"/{unit}.d")]
    server["dropins"] = {os.path.basename(path): _pin(disk.peek(path), container) for path in own}
    return server


def _as_found(unit: str, container: Container | None, status: UnitStatus | None) -> Server:
    server = _blank(unit, container["name"] if container else None, _UNKNOWN.copy())
    if container and not container["running"]:
        return server
    if container:
        server["container_id"] = container["id"]
        gone = [path for path in container["mounts"] if not os.path.exists(path)]
        server["obstacle"] = f"{gone[0]}, which it mounts, is gone" if gone else None
    _find_port(server, sorted(listening_ports(container, status).items()))
    return server


def _find_port(server: Server, listening: list[tuple[int, str]]) -> None:
    for port, address in listening:
        server["checks"].update({"address": address, "port": port})
        if answering.serves(server["checks"]):
            server["standard"] = "listens"
            break
    server["serving"] = server["standard"] == "listens" or not listening


def of_docker(found: DockerContainer, successors_port: int | None) -> Server:
    """Docker keeps all that it takes to start it again, but for its restart policy."""
    server = _blank(DOCKER + found["name"], None, _UNKNOWN.copy())
    server["docker"] = {
        "socket": found["socket"],
        "id": found["id"],
        "state": found["state"],
        "restart": found["restart"],
        "has_unit": False,
    }
    seconds = _DOCKER_STOP_SECONDS if found["stop_timeout"] is None else found["stop_timeout"]
    if seconds >= 0:
        server["checks"]["stop_timeout"] = seconds
    if found["state"] == "running":
        server["obstacle"] = docker_servers.lost_mount(found)
        listening = docker.listening_ports(found)
        if found["host_network"] and not layout.ROOTFUL:
            # This account cannot tell its sockets from the others that root has.
            listening = {port: address for port, address in listening.items() if port == successors_port}
        _find_port(server, sorted(listening.items(), key=lambda each: (each[0] != successors_port, each)))
    return server


def listening_ports(container: Container | None, status: UnitStatus | None) -> dict[int, str]:
    if container and container["running"] and container["host_network"]:
        return ports.of_process(container["pid"])
    if container and container["running"]:
        return {int(port): address for port, address in container["ports"].items() if port}
    return ports.of_cgroup(status["cgroup"]) if status else {}


def take_baseline(server: Server, progress: Progress) -> None:
    """A hand-written server that generates now has to generate when it is restored, too."""
    if server["standard"] == "listens":
        try:
            figures = local_http.SmokeClient(server["checks"], server["unit"], progress).smoke_check()
        except (Failure, Busy):
            return
        server["standard"] = "generates"
        server["proof"] = {**records.blank_proof(), "figures": figures}


def _names_of(container: Container) -> list[str]:
    """Every name that this unit's image has had. They are stored, since a container started by image ID has none."""
    with ledgers.editing("image_names") as noted:
        key = container["unit"] or container["name"]
        names = noted[key] = sorted({*noted.get(key, []), container["image_name"]})
    return names


def _pin(text: str, container: Container | None) -> str:
    """Names the running image by its ID, since its tag may have moved or gone."""
    if container is None:
        return text
    full = {each for name in _names_of(container) for each in (name, name.removesuffix(":latest"))}
    spellings = {
        each.removeprefix(top) for each in full for top in ("", "localhost/", "docker.io/", "docker.io/library/")
    }
    # A name without a tag or a slash could as well be the container's name or one of its arguments.
    pattern = "|".join(re.escape(each) for each in spellings if "/" in each or ":" in each)
    lines = text.split("\n")
    return "\n".join(
        line
        if re.match(r"\s*ExecStartPre", line)
        else re.sub(rf"(?<=\s)(?:{pattern})(?=\s|$)", container["image_id"], line)
        for line in lines
    )
