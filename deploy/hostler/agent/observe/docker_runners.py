"""Finds the systemd unit that runs a Docker container, and so would start it again."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ...shared import commands, disk
from ..state import layout
from ..system import processes

if TYPE_CHECKING:
    from ...shared.types.docker import DockerContainer

# Not that of a unit in a system container, which has a Docker of its own.
_CGROUP_OF_A_UNIT = r"(?:/[^/]+\.slice|/user@\d+\.service)+/([^/]+\.service)"


class Command(NamedTuple):
    unit: str
    argv: list[str]
    folder: str


def runner_of(container: DockerContainer) -> str | None:
    if container["state"] == "stopped":
        return None
    return next((each.unit for each in [*_of_units(), *_of_processes()] if starts(each, container)), None)


def starts(command: Command, container: DockerContainer) -> bool:
    argv, name, project = command.argv, container["name"], container["compose_folder"]
    programs = set(map(os.path.basename, argv))
    if programs & {"docker", "docker-compose"} and programs & {"compose", "docker-compose"}:
        paths = [word.rpartition("=")[2] for word in argv if "/" in word]
        return bool({"up", "start"} & set(argv)) and project in (command.folder, *paths, *map(os.path.dirname, paths))
    if "docker" in programs and "run" in argv:
        return f"--name={name}" in argv or ("--name", name) in zip(argv, argv[1:])
    return "docker" in programs and "start" in argv and name in argv


def _of_units() -> Iterator[Command]:
    """These include a command that has ended, as `docker compose up -d` does."""
    for scope in [[]] if layout.ROOTFUL else [[], ["--user"]]:
        asked = ["--state=active,activating", "--property=Id,ExecStart,WorkingDirectory", "*.service"]
        for block in commands.attempt(["systemctl", *scope, "show", *asked]).stdout.split("\n\n"):
            values = dict(line.partition("=")[::2] for line in block.splitlines())
            for line in re.findall(r"argv\[\]=(.*?) ; ignore_errors=", block):
                yield Command(values["Id"], line.split(), os.path.normpath(values.get("WorkingDirectory", "")))


def _of_processes() -> Iterator[Command]:
    """These include what a unit's script has started and waits for."""
    for pid in filter(str.isdigit, disk.names("/proc")):
        is_docker = disk.peek(f"/proc/{pid}/comm").startswith("docker")
        if is_docker and (found := re.fullmatch(_CGROUP_OF_A_UNIT, processes.cgroup_of(int(pid)))):
            yield Command(found[1], disk.peek(f"/proc/{pid}/cmdline").split("\0"), _folder_of(pid))


def _folder_of(pid: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/cwd")
    except OSError:
        return ""
