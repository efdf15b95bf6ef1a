"""A release, and what a host records about the one that it runs."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from .gateways import GatewayPart
from .models import DraftHead
from .proofs import Abilities, Ability, Implied, Unmet

SmokeKind = Literal["chat", "base", "embedding", "rerank", "classification", "transcription", "http"]
State = Literal["running", "stopped", "absent"]
# Why a host has given a release up. It reads as part of a sentence, and is stored in that spelling.
Rejection = Literal["failed", "was rolled back"]


class FileState(TypedDict, total=False):
    """A small file's text and mode, or where a symbolic link points."""

    text: str
    mode: int
    link: str


class Gpu(TypedDict):
    backend: Literal["rocm", "cuda", "vulkan"]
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
    # What the nodes of one release have in common. A node joins only those with the same value.
    edition: str


class _ChecksExtras(TypedDict, total=False):
    # Only a gateway may have it.
    tls: bool
    # These three are there only if `smoke` sets them.
    path: str
    require: list[Ability]
    context: int
    # `key_secret` holds several keys, as `key_lists` joins them.
    key_list: bool
    # The names in the API after `model`.
    other_names: list[str]


class Checks(_ChecksExtras):
    """How a server is reached and proved, and how long it may take. None of it is part of a release's name."""

    address: str
    port: int
    model: str | None
    adapters: list[str]
    adapter_listing: str
    key_secret: str | None
    kind: Literal[SmokeKind, "gateway"]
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


class _FiguresExtras(TypedDict, total=False):
    # The one that answered, where the config names none.
    model: str
    # Missing for a server that had no proofs.
    abilities: Abilities


class Figures(_FiguresExtras):
    answer: str
    ready_seconds: float | None
    first_token_seconds: float
    tokens_per_second: float | None


class _SourceExtras(TypedDict, total=False):
    # How what was built differs from the commit, as in "2 patches". Missing for the plain commit.
    changes: str


class PinnedSource(_SourceExtras):
    git: str
    # Its first twelve digits. None while the pin is missing.
    commit: str | None


class ReadDraft(TypedDict):
    """What a draft's header said. `source` is a hash of where the draft comes from."""

    source: str
    head: DraftHead | None


class Settings(TypedDict):
    """Only for wording a change. The config may have been reworded since, to no effect on the release."""

    # The keys that are not at their defaults, with whatever looks like a credential hidden.
    config: dict[str, Any]
    # A hash of each by its name, as pairs, since their order counts.
    patches: list[list[str]]
    # The key of the config that each secret variable comes from.
    secrets: dict[str, str]
    # A hash of each template that the project overrides.
    templates: dict[str, str]


class _ReleaseExtras(TypedDict, total=False):
    # The wording that it was made in. Earlier than 3, it may be missing.
    dialect: int
    # None unless the image was built. Reading a release from a store fills it in for one that predates it.
    source: PinnedSource | None
    gateway: GatewayPart
    draft: ReadDraft
    # Missing for a gateway, and for a release from before there were proofs.
    implied: Implied
    settings: Settings


class Release(_ReleaseExtras):
    id: str
    # Names the config and the pins. Unlike `id`, it is the same on every host that shares them.
    edition: str
    service: str
    unit: str
    entrypoint: str
    image: str
    # For people: where the image and each model came from.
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


class ProofRequest(TypedDict):
    """For a server that runs."""

    service: str
    # By today's config. It counts for a release that does not have its own.
    implied: Implied | None
    waived: list[str]
    # Those of a smoke check that it has just passed.
    figures: Figures | None


class ProofReport(TypedDict):
    abilities: Abilities
    unmet: list[Unmet]


class _InterimExtras(TypedDict, total=False):
    # How often the timer has begun to start it.
    starts: int


class Interim(_InterimExtras):
    """Says that `stop`, `start` or `swap` has set a service's state, against its config."""

    state: State
    who: str
    since: float
    # When the host starts a stopped service by itself.
    until: float | None
    # Why that did not work.
    error: str | None
    # For one that runs: the stopped services whose place it has taken.
    instead_of: list[str]


class _RecordExtras(TypedDict, total=False):
    interim: Interim
    # The other names that the service has had here. The store has each release under the name that it was made for.
    other_names: list[str]
    # Those of them that a rollback has left, until an apply does more than stop it. The config may still use one.
    rolled_back_from: list[str]
    # The Docker containers that it has stopped for good, as `docker:NAME`, each with the restart policy that it had.
    retired: dict[str, str]


class Record(_RecordExtras):
    """What Hostler last committed for a service."""

    generation: int
    store: str
    state: State
    release: str | None
    proof: Proof | None
    inputs: dict[str, str]
    passed: list[str]
    rejected: dict[str, Rejection]
    used_secrets: list[str]
    undo: str | None
    takeover: str | None
    # For a node, the request in which its group last started.
    joint: str | None
