"""What Hostler knows of a host's Docker. A container's variables and command are left out, as they hold secrets."""

from __future__ import annotations

from typing import Literal, TypedDict

ContainerState = Literal["running", "paused", "restarting", "removing", "stopped"]


class DockerPort(TypedDict):
    address: str
    port: int
    inside: int


class DockerContainer(TypedDict):
    # That of the daemon which has it.
    socket: str
    id: str
    name: str
    state: ContainerState
    pid: int
    started: str
    exit_code: int
    image_id: str
    # As it was written when the container was made.
    image_name: str
    # Its restart policy, as `docker update --restart` takes it.
    restart: str
    auto_remove: bool
    # None if it has none of its own, and negative for no limit.
    stop_timeout: int | None
    host_network: bool
    # Those in which other containers find it by its name.
    networks: list[str]
    ports: list[DockerPort]
    mounts: list[str]
    compose_folder: str | None


class DockerImage(TypedDict):
    socket: str
    id: str
    size: int


class CopiedImage(TypedDict):
    source: DockerImage
    # Podman's ID, which differs from Docker's where Docker keeps its images in containerd.
    id: str


class DockerSurvey(TypedDict):
    has_daemon: bool
    # Why Docker could not be asked, and the fix. What is missing below may then be there all the same.
    problem: str | None
    # These four are by the name in `replaces`.
    containers: dict[str, DockerContainer]
    # The systemd unit that runs a container.
    runners: dict[str, str]
    # The running containers that can call one by its name.
    neighbours: dict[str, list[str]]
    # A container's ports on the host, each with its address.
    listening: dict[str, list[tuple[int, str]]]
    # By the name in `local`, or the pinned one of `pull`.
    images: dict[str, DockerImage]
    # Those of `images` that podman has, and that Docker was therefore not asked for.
    copied: list[str]
    # Whether the firewall keeps other machines from a rootful podman container's published port.
    drops_forwarding: bool


class Predecessor(TypedDict):
    """A Docker container as a switch found it."""

    socket: str
    id: str
    state: ContainerState
    restart: str
    # Whether a hand-written unit stops with it, which may delete it and make it anew.
    has_unit: bool
