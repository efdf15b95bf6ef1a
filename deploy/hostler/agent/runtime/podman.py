"""What podman says about itself, its containers and its images."""

from __future__ import annotations

import json
import os
import re
import time
from contextlib import suppress
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from ...shared import commands, disk
from ...shared.failure import Failure
from ...shared.gateway_terms import LIVE, LIVE_INSIDE
from ...shared.versions import version_numbers
from ..state import layout, ledgers
from ..system import environment, processes

if TYPE_CHECKING:
    from ...shared.types.hosts import Container, Podman
    from ...shared.types.images import ImageFacts

RELEASE_LABEL = "io.hostler.release"
_NOT_FOUND = 125
_GENERATOR_TOPS = ("/run", "/etc", "/usr/local/lib", "/usr/lib")
# A quarter of a brief podman command's time goes on collecting garbage that its exit would free anyway.
_BRIEF = {"GOGC": "1000"}


def _generator_entry() -> str | None:
    """The file that systemd takes: the first that is a program or a mask."""
    scope = "system" if layout.ROOTFUL else "user"
    paths = [f"{top}/systemd/{scope}-generators/podman-{scope}-generator" for top in _GENERATOR_TOPS]
    return next((path for path in paths if _is_mask(path) or os.access(path, os.X_OK)), None)


def _is_mask(path: str) -> bool:
    """An empty file, or a link to /dev/null."""
    return os.path.exists(path) and not os.path.getsize(path)


def generator() -> str | None:
    path = _generator_entry()
    return None if path and _is_mask(path) else path


def generator_mask() -> str | None:
    path = _generator_entry()
    return path if path and _is_mask(path) else None


def describe() -> Podman | None:
    binary = commands.which("podman")
    if binary is None:
        return None
    info = os.stat(binary)
    stamp = f"{info.st_size}-{info.st_mtime_ns}"
    # Starting podman is the slowest part of a snapshot, so an apply notes the version of this binary.
    noted = ledgers.read("host").get("podman", {})
    version = noted["version"] if noted.get("stamp") == stamp else commands.run([binary, "--version"]).split()[2]
    return {"version": version, "stamp": stamp, "quadlet": generator() is not None}


def version() -> tuple[int, ...]:
    installed = describe()
    return version_numbers(installed["version"]) if installed else ()


def storage_folder() -> str:
    """Where images' and containers' files go."""
    return commands.run(["podman", "info", "--format={{.Store.GraphRoot}}"], env=_BRIEF).strip()


def cgroups() -> tuple[str, str, list[str]]:
    """Its cgroup manager, their version, and the controllers with which it can limit a container."""
    fields = "{{.Host.CgroupManager}} {{.Host.CgroupsVersion}} {{range .Host.CgroupControllers}}{{.}} {{end}}"
    manager, version, *controllers = commands.run(["podman", "info", f"--format={fields}"], env=_BRIEF).split()
    return manager, version, controllers


def inspect(containers: list[str], images: list[str]) -> tuple[dict[str, Container], dict[str, ImageFacts]]:
    """Containers by name, and images by ID and by every full tag, in one call. Absent ones are left out."""
    try:
        return _inspect_together(containers, images)
    except commands.Overdue:
        raise  # A second wait for a hung podman would outlast the time that a host has to answer.
    except Failure:
        if not (damaged := _damaged(containers)):
            raise
    sound, found_images = _inspect_together([name for name in containers if name not in damaged], images)
    return {**sound, **damaged}, found_images


def _inspect_together(containers: list[str], images: list[str]) -> tuple[dict[str, Container], dict[str, ImageFacts]]:
    found_containers: dict[str, Container] = {}
    found_images: dict[str, ImageFacts] = {}
    kind = "all" if containers and images else "container" if containers else "image"
    for item in _inspect(kind, containers + images):
        if "State" in item:
            found_containers[item["Name"]] = _container(item)
        else:
            found_images.update(dict.fromkeys([item["Id"], *(item.get("RepoTags") or [])], _image(item)))
    return found_containers, found_images


def _damaged(names: list[str]) -> dict[str, Container]:
    """A power cut empties a new container's layer. Podman can list and replace it, but fails any inspect with it."""
    listing = commands.attempt(["podman", "ps", "--all", "--format=json"], timeout=20, env=_BRIEF)
    if listing.returncode:
        return {}
    return {
        name: _as_listed(item)
        for item in json.loads(listing.stdout)
        if (name := item["Names"][0]) in names
        and item["State"] != "running"
        and commands.attempt(["podman", "container", "inspect", item["Id"]], timeout=20, env=_BRIEF).returncode
    }


def _as_listed(item: dict[str, Any]) -> Container:
    """A container as `podman ps` lists it. How it ran is missing, and does not matter as it cannot start."""
    labels = item.get("Labels") or {}
    return {
        "id": item["Id"],
        "name": item["Names"][0],
        "running": False,
        "pid": 0,
        "image_id": item["ImageID"],
        "image_name": item["Image"],
        "release": labels.get(RELEASE_LABEL),
        "unit": labels.get("PODMAN_SYSTEMD_UNIT"),
        "command": "",
        "started": 0.0,
        "auto_remove": item["AutoRemove"],
        "host_network": False,
        "ports": {},
        "mounts": [],
        "storage": "",
        "health": None,
    }


def container(name: str) -> Container | None:
    return inspect([name], [])[0].get(name)


def image(reference: str) -> ImageFacts | None:
    return next(iter(inspect([], [reference])[1].values()), None)


def hidden_by_login(reference: str) -> list[str]:
    """If the user's login shell finds this image, which services do not: the variables that make the difference."""
    names = environment.differences()
    argv = environment.as_in_login(["podman", "image", "exists", "--", reference])
    with suppress(Failure):
        if names and not commands.attempt(argv, timeout=10, env=environment.LOGIN).returncode:
            return names
    return []


def container_of(unit: str) -> Container | None:
    names = commands.run(["podman", "ps", f"--filter=label=PODMAN_SYSTEMD_UNIT={unit}", "--format={{.Names}}"]).split()
    return container(names[0]) if names else None


def _inspect(kind: str, names: list[str]) -> list[dict[str, Any]]:
    if not names:
        return []
    done = commands.attempt(["podman", "inspect", f"--type={kind}", "--", *names], timeout=20, env=_BRIEF)
    if done.returncode in (0, _NOT_FOUND) and done.stdout.lstrip().startswith("["):
        items: list[dict[str, Any]] = json.loads(done.stdout)
        return [item for item in items if "Config" in item]  # A network or a volume can have the same name.
    message = "podman does not work for this user."
    if not layout.ROOTFUL and not (commands.which("newuidmap") and commands.which("newgidmap")):
        message += " Rootless podman needs newuidmap and newgidmap. Install uidmap, or shadow-utils with dnf."
    raise Failure(message, done.stderr.splitlines()[-commands.LOG_TAIL :])


def _container(item: dict[str, Any]) -> Container:
    labels = item["Config"].get("Labels") or {}
    bindings = item["HostConfig"].get("PortBindings") or {}
    started = _start_time(item["State"])
    return {
        "id": item["Id"],
        "name": item["Name"],
        # For a moment, podman goes on calling a container running whose process has ended.
        "running": (item["State"]["Running"] or item["State"]["Paused"]) and started is not None,
        "pid": item["State"]["Pid"],
        "image_id": item["Image"],
        "image_name": item["ImageName"],
        "release": _reloaded_release(item) or labels.get(RELEASE_LABEL),
        "unit": labels.get("PODMAN_SYSTEMD_UNIT"),
        # A digest, because a hand-written command line can hold credentials.
        # Sorted, because Quadlet puts some options in another order at each reload.
        "command": sha256(json.dumps(sorted((item["Config"].get("CreateCommand") or [])[1:])).encode()).hexdigest(),
        "started": started or 0.0,
        "auto_remove": bool(item["HostConfig"].get("AutoRemove")),
        "host_network": item["HostConfig"].get("NetworkMode") == "host",
        "ports": {bound["HostPort"]: bound["HostIp"] for each in bindings.values() for bound in each or []},
        "mounts": [mount["Source"] for mount in item.get("Mounts") or [] if mount["Type"] == "bind"],
        # StaticDir is STORAGE/DRIVER-containers/ID/userdata.
        "storage": (item.get("StaticDir") or "").rsplit("/", 3)[0],
        "health": (item["State"].get("Health") or {}).get("Status") or None,
    }


def _reloaded_release(item: dict[str, Any]) -> str | None:
    """A label cannot change, so a gateway's files say which release it was last given."""
    is_gateway = any(mount.get("Destination") == LIVE_INSIDE for mount in item.get("Mounts") or [])
    return disk.peek(f"{layout.RUNTIME}/{LIVE}/release") if is_gateway and item["State"]["Running"] else None


def _start_time(found: dict[str, Any]) -> float | None:
    """None if the process has ended. The kernel's time is preferred, as it holds when the clock is set after a boot."""
    fields = processes.stat_of(found["Pid"])
    if fields:
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + int(fields[19]) / os.sysconf("SC_CLK_TCK")
    if not (found["Pid"] and _exists(found["Pid"])):
        return None
    # /proc can be mounted so that it hides a container's other users.
    from datetime import datetime

    return datetime.strptime(re.sub(r"\.\d+", "", found["StartedAt"]), "%Y-%m-%dT%H:%M:%S%z").timestamp()


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _image(item: dict[str, Any]) -> ImageFacts:
    config = item["Config"]
    return {
        "id": item["Id"],
        "architecture": item.get("Architecture") or "",
        "env": dict(pair.partition("=")[::2] for pair in config.get("Env") or []),
        "command": (config.get("Entrypoint") or []) + (config.get("Cmd") or []),
    }
