"""What a snapshot says of Docker. It is asked only for a container in `replaces`, or an image that podman lacks."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Callable, TypeVar

from ...shared import commands
from ...shared.docker_terms import full_name, is_live
from ...shared.failure import Failure
from ...shared.switch_terms import DOCKER
from ..runtime import docker, podman
from ..state import layout, ledgers
from . import docker_runners

if TYPE_CHECKING:
    from ...shared.types.docker import CopiedImage, DockerContainer, DockerImage, DockerSurvey

T = TypeVar("T")


def take(replaces: list[str], images: list[str], has_podman: bool) -> DockerSurvey:
    copied = _copied(images) if has_podman else {}
    survey: DockerSurvey = {
        "has_daemon": bool(docker.sockets()),
        "problem": None,
        "containers": {},
        "runners": {},
        "neighbours": {},
        "listening": {},
        "images": dict(copied),
        "copied": list(copied),
        "drops_forwarding": False,
    }
    for name in replaces:
        if found := _find(survey, partial(docker.container, name_or_id=name.removeprefix(DOCKER))):
            survey["containers"][name] = found
            survey["listening"][name] = list(docker.listening_ports(found).items())
            if unit := docker_runners.runner_of(found):
                survey["runners"][name] = unit
            with suppress(Failure):
                survey["neighbours"][name] = docker.neighbours(found)
    containers = list(survey["containers"].values())
    for name in (name for name in images if name not in survey["images"]):
        if image := _find(survey, partial(docker.image, reference=_as_run(name, containers))):
            survey["images"][name] = image
    survey["drops_forwarding"] = layout.ROOTFUL and any(map(is_live, containers)) and _drops_forwarding()
    return survey


def _find(survey: DockerSurvey, look: Callable[[str], T | None]) -> T | None:
    def look_if_awake(path: str) -> T | None:
        docker.require_awake(path)
        return look(path)

    try:
        # A daemon that hangs is waited for once.
        return None if survey["problem"] else docker.find(look_if_awake)
    except Failure as failure:
        survey["problem"] = failure.message
        return None


def _copied(names: list[str]) -> dict[str, DockerImage]:
    """A name goes on meaning the image that was copied, whatever becomes of Docker."""
    copies: dict[str, CopiedImage] = {name: each for name, each in ledgers.read("copied").items() if name in names}
    present = podman.inspect([], [each["id"] for each in copies.values()])[1]
    return {name: each["source"] for name, each in copies.items() if each["id"] in present}


def _as_run(name: str, containers: list[DockerContainer]) -> str:
    """The ID of the image that a container has by this name, since the tag may have moved. Else the name."""
    alike = [each for each in containers if full_name(each["image_name"]) == full_name(name)]
    return min(alike, key=lambda each: each["state"] != "running")["image_id"] if alike else name


def _drops_forwarding() -> bool:
    program = commands.which("iptables") or "/usr/sbin/iptables"
    try:
        return drops_podman(commands.run([program, "--wait=5", "--list-rules"], timeout=10))
    except Failure:
        return False  # Then Docker has no rules there either.


def drops_podman(rules: str) -> bool:
    """Docker makes DROP the policy for forwarded packets, and lets only its own through."""
    lets_in = re.search(r"(?m)^-A .*(-o podman|--ctstate \S*DNAT).* -j ACCEPT$", rules)
    return "-P FORWARD DROP" in rules and not lets_in
