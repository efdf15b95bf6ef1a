"""Docker's containers and images, through its daemon's socket. Nothing here deletes any.

The `docker` command is not used: it may be podman under that name, or point to another machine.
"""

from __future__ import annotations

import grp
import http.client
import json
import os
import re
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from ...shared import commands
from ...shared.docker_terms import NEVER
from ...shared.failure import Failure
from ..state import layout
from ..system import ports

if TYPE_CHECKING:
    from ...shared.types.docker import ContainerState, DockerContainer, DockerImage

T = TypeVar("T")

_ANSWER_SECONDS = 10
_START_SECONDS = 120
# Docker gathers a whole image before it sends the first byte.
_EXPORT_SECONDS = 3600
_STATES: dict[str, ContainerState] = {
    "running": "running",
    "paused": "paused",
    "restarting": "restarting",
    "removing": "removing",
}
# Docker's own networks, in which it resolves no names.
_NAMELESS = ("bridge", "host", "none")
_NOT_RUNNING = "Docker's daemon does not answer at {}. Start it, as with `sudo systemctl start docker`."


class Unavailable(Failure):
    """The daemon cannot be asked, so nothing is known of what it has."""


class _NotRunning(Unavailable):
    """Nothing listens at its socket."""


class _Missing(Failure):
    """The daemon has no such container or image."""


def sockets() -> list[str]:
    """The system's daemon, and the account's rootless one. The package podman-docker links these to podman's."""
    found = [path for path in dict.fromkeys(layout.DOCKER_SOCKETS) if os.path.exists(path)]
    own = [path for path in found if os.path.basename(os.path.realpath(path)) != "podman.sock"]
    return own or (layout.DOCKER_SOCKETS[:1] if _is_installed() and not found else [])


def _is_installed() -> bool:
    return any(map(os.path.exists, layout.DOCKER_DAEMONS))


def find(look: Callable[[str], T | None]) -> T | None:
    """The first answer of any daemon. It is None only if all of them could be asked."""
    problems = []
    for path in sockets():
        try:
            if found := look(path):
                return found
        except Unavailable as problem:
            # A socket stays until the next boot when Docker is uninstalled.
            if _is_installed() or not isinstance(problem, _NotRunning):
                problems.append(problem)
    if problems:
        raise problems[0]
    return None


def require_awake(path: str) -> None:
    """A call would make systemd start a daemon that somebody has stopped, and its containers with it."""
    if path == layout.DOCKER_SOCKETS[0]:
        shown = commands.attempt(["systemctl", "show", "--property=ActiveState", "docker.socket", "docker.service"])
        if re.findall(r"(?m)^ActiveState=(\w+)", shown.stdout) in (["active", "inactive"], ["active", "failed"]):
            raise Unavailable(_NOT_RUNNING.format(path))


def container(path: str, name_or_id: str) -> DockerContainer | None:
    with suppress(_Missing):
        found = _container(path, _ask(path, "GET", f"/containers/{name_or_id}/json"))
        # Docker also takes the first digits of an ID, which a name such as `db` could be.
        return found if name_or_id in (found["name"], found["id"]) else None
    return None


def neighbours(found: DockerContainer) -> list[str]:
    if found["state"] == "stopped" or not found["networks"]:
        return []
    return sorted(
        item["Names"][0].removeprefix("/")
        for item in _ask(found["socket"], "GET", "/containers/json")
        if item["Id"] != found["id"] and set(found["networks"]) & set(item["NetworkSettings"]["Networks"])
    )


def image(path: str, reference: str) -> DockerImage | None:
    with suppress(_Missing):
        item = _ask(path, "GET", f"/images/{reference}/json")
        return {"socket": path, "id": item["Id"].removeprefix("sha256:"), "size": item["Size"]}
    return None


def unpacked_size(source: DockerImage) -> int:
    """With containerd, an image's own `Size` is that of its packed layers, or that of both forms."""
    layers = _ask(source["socket"], "GET", f"/images/sha256:{source['id']}/history", _START_SECONDS)
    return sum(layer["Size"] for layer in layers) or source["size"]


def listening_ports(found: DockerContainer) -> dict[int, str]:
    if found["host_network"]:
        return ports.of_process(found["pid"]) if found["pid"] else {}
    # Docker lists a port that is published on every address for IPv4 first, and then for IPv6.
    return {each["port"]: each["address"] for each in reversed(found["ports"])}


def data_folder(path: str) -> str:
    return str(_ask(path, "GET", "/info")["DockerRootDir"])


def export(source: DockerImage) -> Iterator[bytes]:
    """What `docker save` writes. By its ID, so that the archive gives the image no name."""
    with _response(source["socket"], "GET", f"/images/sha256:{source['id']}/get", _EXPORT_SECONDS) as response:
        while chunk := response.read(1 << 20):
            yield chunk


def stop(found: DockerContainer, seconds: int, grace: float) -> None:
    """Docker sends the container's own stop signal, and kills it after `seconds`."""
    with suppress(_Missing):
        _ask(found["socket"], "POST", f"/containers/{found['id']}/stop?t={seconds}", seconds + grace)


def start(found: DockerContainer) -> None:
    _ask(found["socket"], "POST", f"/containers/{found['id']}/start", _START_SECONDS)


def set_restart(found: DockerContainer, policy: str) -> None:
    name, _, tries = policy.partition(":")
    body = {"RestartPolicy": {"Name": name, "MaximumRetryCount": int(tries or 0)}}
    _ask(found["socket"], "POST", f"/containers/{found['id']}/update", body=body)


def _container(path: str, item: dict[str, Any]) -> DockerContainer:
    state, settings = item["State"], item["HostConfig"]
    policy = settings.get("RestartPolicy") or {}
    tries = policy.get("MaximumRetryCount")
    # Only while it runs does it say which ports Docker has chosen for it.
    bindings = item["NetworkSettings"].get("Ports") or settings.get("PortBindings") or {}
    return {
        "socket": path,
        "id": item["Id"],
        "name": item["Name"].removeprefix("/"),
        "state": _STATES.get(state["Status"], "stopped"),
        "pid": state["Pid"],
        "started": state["StartedAt"],
        "exit_code": state["ExitCode"],
        "image_id": item["Image"],
        "image_name": item["Config"]["Image"],
        "restart": (policy.get("Name") or NEVER) + (f":{tries}" if tries else ""),
        "auto_remove": bool(settings.get("AutoRemove")),
        "stop_timeout": item["Config"].get("StopTimeout"),
        "host_network": settings.get("NetworkMode") == "host",
        "networks": [name for name in item["NetworkSettings"].get("Networks") or {} if name not in _NAMELESS],
        "ports": [
            {"address": bound["HostIp"], "port": int(bound["HostPort"]), "inside": int(inside.removesuffix("/tcp"))}
            for inside, each in bindings.items()
            for bound in each or []
            if inside.endswith("/tcp") and bound["HostPort"].isdigit()
        ],
        "mounts": [mount["Source"] for mount in item.get("Mounts") or [] if mount["Type"] == "bind"],
        "compose_folder": (item["Config"].get("Labels") or {}).get("com.docker.compose.project.working_dir"),
    }


def _ask(path: str, method: str, route: str, seconds: float = _ANSWER_SECONDS, body: object = None) -> Any:
    with _response(path, method, route, seconds, body) as response:
        return json.loads(response.read() or "null")


@contextmanager
def _response(
    path: str, method: str, route: str, seconds: float, body: object = None
) -> Iterator[http.client.HTTPResponse]:
    """A route with no version gets the daemon's own, and what is read here is the same in all."""
    with closing(http.client.HTTPConnection("docker")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(seconds)
        try:
            connection.sock.connect(path)
            connection.request(method, route, json.dumps(body) if body else None, {"Content-Type": "application/json"})
            response = connection.getresponse()
            if response.status >= http.client.BAD_REQUEST:
                kind = _Missing if response.status == http.client.NOT_FOUND else Failure
                raise kind(f"Docker says: {_message(response.read())}")
            yield response
        except PermissionError:
            raise Unavailable(_denial(path)) from None
        except (FileNotFoundError, ConnectionRefusedError):
            raise _NotRunning(_NOT_RUNNING.format(path)) from None
        except (OSError, http.client.HTTPException) as error:
            raise Unavailable(f"Docker's daemon gave no whole answer ({error}). See `journalctl -u docker`.") from None


def _message(body: bytes) -> str:
    with suppress(ValueError, KeyError):
        return str(json.loads(body)["message"])
    return body.decode(errors="replace")


def _denial(path: str) -> str:
    user = layout.user()
    with suppress(KeyError, OSError):
        group = grp.getgrgid(os.stat(path).st_gid)
        if user in group.gr_mem and group.gr_gid not in os.getgroups():
            return (
                f"{user} joined the group {group.gr_name} after its systemd or this login began, so it cannot use "
                f"{path} yet. Run `sudo systemctl restart user@{layout.UID}`, which restarts that account's "
                "services, and log in again."
            )
    return f"{user} may not use Docker's socket, {path}. Set `rootful: true`, or add {user} to the group docker."
