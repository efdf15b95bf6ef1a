"""What a host says about itself and its services."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from .docker import DockerSurvey
from .files import PathStatus, TreeStatus, WantedTree
from .gateways import RotationStatus
from .images import ImageFacts, ImageStatus
from .releases import Checks, FileState, Gpu, Interim, PinnedSource, Record, Release
from .switches import Outcome
from .watchdogs import WatchdogStatus, Watching


class UnitStatus(TypedDict):
    load: str
    active: str
    sub: str
    restarts: int
    result: str
    fragment: str
    source: str
    dropins: list[str]
    enabled: str
    invocation: str
    cgroup: str


class Container(TypedDict):
    id: str
    name: str
    running: bool
    pid: int
    image_id: str
    image_name: str
    release: str | None
    unit: str | None
    command: str
    started: float
    auto_remove: bool
    host_network: bool
    ports: dict[str, str]
    mounts: list[str]
    storage: str
    # Only a unit with its own `HealthCmd` has any.
    health: str | None


class Foreign(TypedDict):
    """A file that Hostler did not write and that changes what one of its units means."""

    path: str
    kind: Literal["mask", "override", "quadlet-dropin", "systemd-dropin"]
    text: str
    movable: bool


class ServiceStatus(TypedDict):
    record: Record | None
    release: Release | None
    unit_file: FileState | None
    entrypoint_file: FileState | None
    foreign: list[Foreign]
    unit: UnitStatus | None
    reloaded: bool
    container: Container | None
    answers: bool | None
    # It answers, and its own gauges show requests that have not moved for some seconds.
    stalled: bool
    uptime: float | None
    # In the last hour.
    crashes: int
    # Whether the container that runs is the recorded release.
    genuine: bool
    other_scope: str | None
    # Another account that has a service of this name, while this one has none.
    other_account: str | None
    # The unit and the entrypoint that wait for a switch.
    prepared: list[str] | None
    # None if it has none.
    watchdog: WatchdogStatus | None
    # Its stop for a time should have ended a while ago.
    is_overdue: bool


class Machine(TypedDict):
    architecture: str
    cpu_features: list[str]
    cores: int
    ram: int
    store_free: int
    # IPv4 address and prefix by interface, that of the default route first.
    interfaces: dict[str, str]
    rdma: bool


class Podman(TypedDict):
    version: str
    stamp: str
    quadlet: bool


class Holder(TypedDict):
    who: str
    since: float
    watched: bool


class StoreStatus(TypedDict):
    # Each of these two is a sentence on what is wrong, and what to do.
    missing: str | None
    taken: str | None
    sharers: list[str]


class _SnapshotRequestExtras(TypedDict, total=False):
    # The pinned `pull` images of the services that replace a Docker container. Docker may have them.
    pulled_images: list[str]


class SnapshotRequest(_SnapshotRequestExtras):
    store: str | None
    services: list[str]
    replaces: list[str]
    local_images: list[str]
    trees: dict[str, WantedTree]
    paths: dict[str, str | None]
    naming_key: bool
    deep: bool
    # How long a port has to answer.
    patience: float


class Snapshot(TypedDict):
    user: str
    # Who has logged in, before any sudo.
    login: str
    # Whether the account has neither a session nor linger, so that its podman cannot be asked yet.
    is_asleep: bool
    home: str
    rootful: bool
    set_up: bool
    store: str
    store_status: StoreStatus
    quadlet_folder: str
    podman: Podman | None
    generator_mask: str | None
    missing_init: str | None
    # Why podman has only one user ID, and the fix.
    id_problem: list[str] | None
    installer_problem: str | None
    pasta: bool
    wsl: bool
    git: bool
    linger: bool
    selinux: bool
    # Whether the kernel has the pids controller.
    counts_threads: bool
    ram_available: int
    default_route: bool
    machine: Machine
    preflight_facts: dict[str, Any]
    gpus: list[Gpu]
    gpu_error: str | None
    cdi_problem: str | None
    cdi_folders: list[str]
    naming_key: str | None
    images: dict[str, ImageStatus]
    local_images: dict[str, ImageFacts]
    # Those that only the login shell's podman finds, each with the variables that make the difference.
    login_images: dict[str, list[str]]
    trees: dict[str, TreeStatus]
    paths: dict[str, PathStatus]
    secrets: dict[str, Literal["intact", "changed"]]
    services: dict[str, ServiceStatus]
    replaced: dict[str, UnitStatus]
    # None if there was nothing to ask it.
    docker: DockerSurvey | None
    rotation: RotationStatus | None
    # None if it has neither a watchdog nor a hook.
    watching: Watching | None
    holder: Holder | None
    unfinished: bool
    unreported: list[Outcome]


class DeviceAccess(TypedDict):
    uid: int
    # Each device that a service cannot open, with its group, or None if it does not exist.
    denied: dict[str, str | None]
    through_groups: list[str]
    configured_groups: list[str]
    # Asked only where a device is reached through a group.
    runtime: str | None
    selinux_blocks: bool
    cdi_version: str | None
    nvidia_driver: str | None


class RootWork(TypedDict):
    packages: list[str]
    linger: str | None
    store: str | None
    owner: str
    # The folders from which the user's podman reads CDI specs, if a new one is needed.
    cdi: list[str] | None


ServerState = Literal[
    "running", "not answering", "stalled", "wedged", "switching", "replaced", "stopped", "failed", "restarting", "down",
]  # fmt: skip


class Overview(TypedDict):
    state: ServerState
    release: str
    origins: dict[str, str]
    source: PinnedSource | None
    edition: str
    checks: Checks
    answers: bool
    restarts: int | None
    # The later names that a rollback has left. The config may still use one.
    rolled_back_from: list[str]
    interim: Interim | None
    watchdog: WatchdogStatus | None
    # These three are None unless a container runs.
    uptime: float | None
    pid: int | None
    health: str | None


class LogRequest(TypedDict):
    # How many past lines of each service.
    services: dict[str, int]
    follow: bool


class LogLine(TypedDict):
    service: str
    text: str


class ShellRequest(TypedDict):
    # The declared name, and then the former ones.
    names: list[str]
    # Empty for a shell.
    command: list[str]
    # None for pipes.
    terminal: TerminalKind | None


class TerminalKind(TypedDict):
    term: str
    lines: int
    columns: int


class LeftForRoot(TypedDict):
    linger: bool
    store: bool
