"""The JSON that is stored on a host or passes between it and the controller. Types only."""

from __future__ import annotations

from typing import Any, Callable, Literal, TypedDict

State = Literal["running", "stopped", "absent"]

# Takes the step's name and a line of detail.
Progress = Callable[[str, str], None]


class FileState(TypedDict, total=False):
    """A small file's text and mode, or a symbolic link's target."""

    text: str
    mode: int
    link: str


class Gpu(TypedDict):
    backend: Literal["rocm", "cuda"]
    index: int
    pci: str
    uuid: str
    target: str
    vram: int
    integrated: bool
    device: str


class Node(TypedDict):
    """A host's place in a service that spans several."""

    hosts: list[str]
    rank: int
    interface: str
    address: str
    head_address: str
    port: int
    # What the nodes of one release have in common. They join only their like.
    edition: str


class Checks(TypedDict):
    """How a server is reached and proved, and how long it may take. None of it is part of a release's name."""

    address: str
    port: int
    model: str | None
    adapters: list[str]
    adapter_listing: str
    key_secret: str | None
    kind: Literal["chat", "base", "embedding", "rerank"]
    reasons: bool
    prompt: str
    expect: str | None
    max_tokens: int
    timeout: float
    load_timeout: float
    stop_timeout: float
    min_tokens_per_second: float | None
    max_slowdown: float | None
    node: Node | None


class Figures(TypedDict):
    answer: str
    ready_seconds: float | None
    first_token_seconds: float
    tokens_per_second: float | None


class Release(TypedDict):
    id: str
    # Names the config and the pins. Unlike `id`, it is the same on every host that shares them.
    edition: str
    service: str
    unit: str
    entrypoint: str
    image: str
    origins: dict[str, str]
    trees: dict[str, dict[str, str]]
    paths: dict[str, str | None]
    secrets: dict[str, str]
    gpus: list[Gpu]
    checks: Checks


class Proof(TypedDict):
    """What was true of a server when it passed its smoke check."""

    container: str | None
    command: str | None
    podman: str | None
    figures: Figures | None
    vram: dict[str, int]


class Record(TypedDict):
    """What Hostler last committed for a service."""

    generation: int
    store: str
    state: State
    release: str | None
    proof: Proof | None
    inputs: dict[str, str]
    passed: list[str]
    rejected: dict[str, str]
    used_secrets: list[str]
    undo: str | None
    takeover: str | None
    # For a node, the request in which its group last started.
    joint: str | None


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


class ImageFacts(TypedDict):
    id: str
    architecture: str
    env: dict[str, str]
    command: list[str]


class Probe(TypedDict):
    """A question for an image: which of these binaries is there, and which flags does its help name?

    With no binaries, it is about the image's own command.
    """

    key: str
    binaries: list[str]
    help: list[str] | None
    # Python that asks the engine's own parser. The help is read only if this fails.
    script: str | None


class ProbeDetails(TypedDict, total=False):
    # Where `options` came from. Both are missing if neither could be read.
    listing: Literal["parser", "help"]
    # By spellings, joined with spaces: argparse's nargs, the type, then any choices. The type is int, float,
    # size (such as 32k), number (a guess from the help), removed, or "".
    options: dict[str, list[str]]
    architectures: list[str]
    # Whichever of the packages and programs that the script looked for are there.
    features: list[str]


class ProbeAnswer(ProbeDetails):
    binary: str | None
    flags: list[str]


class ImageRecord(TypedDict):
    facts: ImageFacts
    probes: dict[str, ProbeAnswer]


class ImageStatus(TypedDict):
    record: ImageRecord
    tagged: str | None
    present: bool


class Build(TypedDict):
    git: str
    commit: str
    patches: list[list[str]]
    files: list[str]
    target: str | None
    build_args: dict[str, str]
    default_args: dict[str, str]
    contexts: dict[str, str]


class ImageOrder(TypedDict):
    tag: str
    build: Build | None
    pull: str | None
    local: str | None
    probes: list[Probe]


class WantedFile(TypedDict):
    digest: str
    size: int | None
    url: str | None


class FileProblem(TypedDict):
    kind: Literal["missing", "truncated", "touched", "corrupt"]
    size: int | None
    stored: bool
    # A file in a Hub cache or a `reuse` folder that may be this one.
    nearby: str | None


class TreeStatus(TypedDict):
    problems: dict[str, FileProblem]
    fingerprint: str
    # The files that are links to a user's own. None until the tree has been staged once.
    borrowed: list[str] | None
    partly_fetched: int


class WantedTree(TypedDict):
    digests: dict[str, str]
    sizes: dict[str, int | None]
    reuse: list[str]


class Peer(TypedDict):
    """A host that shares files during this run."""

    name: str
    addresses: list[str]
    port: int
    token: str
    certificate: str


class Needs(TypedDict):
    """What must not be pruned."""

    releases: list[str]
    trees: list[str]
    digests: list[str]
    images: list[str]
    sources: list[str]
    paths: list[str]


class PathStatus(TypedDict):
    fingerprint: str | None
    digest: str | None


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
    uptime: float | None
    # In the last hour.
    crashes: int
    genuine: bool
    other_scope: str | None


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


class _OutcomeExtras(TypedDict, total=False):
    # What keeps the host from finishing its files. The servers are as `result` says.
    unfinished: str


class Outcome(_OutcomeExtras):
    """How one switch ended."""

    switch: str
    who: str
    services: dict[str, str | None]
    result: Literal["committed", "refused", "restored", "down"]
    error: str | None
    log: list[str]
    restore_error: str | None
    restored: list[str]
    figures: dict[str, Figures]
    aside: dict[str, str]


class StoreStatus(TypedDict):
    # Each of these two is a sentence on what is wrong, and what to do.
    missing: str | None
    taken: str | None
    sharers: list[str]


class SnapshotRequest(TypedDict):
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
    evidence: dict[str, Any]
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
    holder: Holder | None
    unfinished: bool
    unreported: list[Outcome]


class Change(TypedDict):
    """What a switch is to do with one service."""

    service: str
    generation: int
    state: State
    release: Release | None
    restart: bool
    # Whether a server that keeps running has to pass the smoke check again.
    recheck: bool
    replaces: list[str]
    waived: list[str]
    reasons: list[str]


class SwitchRequest(TypedDict):
    id: str
    who: str
    action: str
    store: str | None
    groups: list[list[Change]]
    undo: list[str]
    secrets: dict[str, str]
    soak: float


class Server(TypedDict):
    """All that it takes to start one server again exactly as it was, or a candidate as it will be."""

    unit: str
    container: str | None
    container_id: str | None
    # Set for a container that was started by hand, which has no unit to start it.
    parked_as: str | None
    release: str | None
    # None when the unit's own files say how it runs.
    fragment: str | None
    dropins: dict[str, str]
    files: dict[str, FileState]
    checks: Checks
    standard: Literal["generates", "listens", "runs"]
    serving: bool
    gpus: list[Gpu]
    proof: Proof | None
    secrets: list[str]
    obstacle: str | None


class Rename(TypedDict):
    """Of somebody's container, which a unit's start would delete for having its name."""

    id: str
    name: str
    new_name: str


class _SwitchExtras(TypedDict, total=False):
    renames: list[Rename]
    # podman's folder, if a server is started.
    storage: str


class Switch(_SwitchExtras):
    """One all-or-nothing change of a host. It is the journal while it runs, and its own undo afterwards."""

    id: str
    who: str
    action: str
    committing: bool
    stop: list[Server]
    quiet: list[str]
    # Those of `quiet` that systemd was about to start, and that a restore therefore starts.
    waking: list[str]
    start: list[Server]
    recheck: list[Server]
    files: dict[str, FileState | None]
    files_before: dict[str, FileState | None]
    aside: dict[str, str]
    records: dict[str, Record]
    records_before: dict[str, Record | None]
    releases: list[Release]
    reasons: dict[str, list[str]]
    failure: list[str] | None
    # The unit that was on trial when the switch failed.
    culprit: str | None


class HistoryEntry(TypedDict):
    switch: str
    time: float
    who: str
    action: str
    state: State
    release: str | None
    previous: str | None
    reasons: list[str]
    outcome: str
    error: str | None
    figures: Figures | None
