"""A switch: as it is asked for, as it is journalled, and how it ended."""

from __future__ import annotations

from typing import Literal, TypedDict

from .docker import Predecessor
from .measurements import KeptMeasurement
from .messages import FailureKind
from .proofs import Implied
from .releases import Checks, Figures, FileState, Gpu, PinnedSource, Proof, Record, Release, State

# Where the nodes of a group wait for each other.
Gate = Literal["gate-stop", "gate-commit"]
# What the controller tells them: the gate that they may pass, or to restore.
Signal = Literal[Gate, "abort"]
SwitchResult = Literal["committed", "refused", "restored", "down"]
# The command that asked for a switch. A `revert` takes back a switch of the same run.
# A `resume` is the host's own, at the end of a stop for a time.
Purpose = Literal["apply", "rollback", "restart", "try", "revert", "stop", "start", "swap", "resume", "uninstall"]


class _OutcomeExtras(TypedDict, total=False):
    # What keeps the host from finishing its files. The servers are as `result` says.
    unfinished: str
    error_kind: FailureKind
    reloaded: list[str]
    is_sweep: bool


class Outcome(_OutcomeExtras):
    """How one switch ended."""

    switch: str
    who: str
    services: dict[str, str | None]
    result: SwitchResult
    error: str | None
    log: list[str]
    restore_error: str | None
    restored: list[str]
    figures: dict[str, Figures]
    aside: dict[str, str]


class InterimOrder(TypedDict):
    # How long a stop lasts. The host's own clock makes a deadline of it.
    seconds: float | None
    instead_of: list[str]


class _ChangeExtras(TypedDict, total=False):
    # None ends the service's interim. Without this, one lasts for as long as the state stays.
    interim: InterimOrder | None
    # A service that an earlier change of the same switch removes. This one carries on its record and its history.
    renamed_from: str


class Change(_ChangeExtras):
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
    action: Purpose
    store: str | None
    # The changes of each switch.
    switches: list[list[Change]]
    # Earlier switches to take back first.
    undo: list[str]
    secrets: dict[str, str]
    soak: float
    # By service, the longest wait for requests in flight. Without it, only a host that answers gateways waits.
    drain: dict[str, float]
    # Whether the controller keeps the nodes of a group in step.
    is_joint: bool


class _ServerExtras(TypedDict, total=False):
    # For a gateway whose container stays. A reload takes the place of its start, and nothing that of its stop.
    reloads: bool
    # For a gateway: the names of its secrets by their variables.
    variables: dict[str, str]
    # A release's image, and where its model came from.
    image: str
    model: str | None
    implied: Implied
    waived: list[str]
    # Which proofs it fails by: all, or those that `smoke` asks for. Without this, they are only reported.
    binding: Literal["all", "asked"]
    # For a Docker container. Its `unit` is then `docker:NAME`.
    docker: Predecessor


class Server(_ServerExtras):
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
    # What it has to do to pass: the smoke check, answer at its port, or only stay alive.
    standard: Literal["generates", "listens", "runs"]
    serving: bool
    gpus: list[Gpu]
    proof: Proof | None
    secrets: list[str]
    # Why it could not be started again.
    obstacle: str | None


class Rename(TypedDict):
    """Renames somebody else's container, since starting a unit deletes any container with its name."""

    id: str
    name: str
    new_name: str


class _SwitchExtras(TypedDict, total=False):
    renames: list[Rename]
    # The former name of each service that gets another.
    renamed_services: dict[str, str]
    failure_kind: FailureKind
    # podman's folder, if a server is started.
    storage: str
    # The longest wait for the requests of the servers that it stops.
    drain: float


class Switch(_SwitchExtras):
    """One all-or-nothing change of a host. It is the journal while it runs, and its own undo afterwards."""

    id: str
    who: str
    action: Purpose
    committing: bool
    stop: list[Server]
    # Units to stop that run no server, such as one in a restart loop.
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


class _HistoryExtras(TypedDict, total=False):
    # The name that the entry was made for, in the history of a service that has had several.
    service: str
    # That of `release`, which a prune may remove. None unless its image was built.
    source: PinnedSource | None
    # Likewise.
    edition: str | None
    # In a watchdog's entry, the server's last lines.
    log: list[str]


class HistoryEntry(_HistoryExtras):
    switch: str
    time: float
    who: str
    action: Literal[Purpose, "watchdog"]
    state: State
    release: str | None
    previous: str | None
    reasons: list[str]
    outcome: Literal[SwitchResult, "restarted", "failing", "recovered"]
    error: str | None
    figures: Figures | None


class Past(TypedDict):
    entries: list[HistoryEntry]
    # The watchdog's entries.
    incidents: list[HistoryEntry]
    measurements: list[KeptMeasurement]
    releases: dict[str, Release]
    installed: str | None
    # The units and containers that the service's first release took over from, and that a rollback can bring back.
    predecessors: list[str]


class GateSignal(TypedDict):
    job: str
    signal: Signal
