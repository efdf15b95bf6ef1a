"""What a gateway routes, what it says about itself, and a host's part in that."""

from __future__ import annotations

from typing import Literal, TypedDict


class Replica(TypedDict):
    """One service of one host, behind a gateway."""

    host: str
    service: str
    former_names: list[str]
    # Where the gateway reaches that host. The host itself names the server's port.
    address: str
    rotation_port: int
    is_local: bool
    # The served name first.
    models: list[str]
    # The gateway's variables that hold its key: today's first, and then earlier ones.
    keys: list[str]
    # False for a service that is declared stopped or absent. It gets requests for as long as it still runs.
    is_expected: bool


class Routing(TypedDict):
    """All that a reload can change, but for the secrets' values."""

    replicas: list[Replica]
    # The variable that holds each key's hash, by the key's name.
    clients: dict[str, str]
    hold: float
    most_bytes: int


class GatewayPart(TypedDict):
    routing: Routing
    # Names what only a restart can change. Two releases with the same frame are a reload apart.
    frame: str


ReplicaState = Literal[
    # Its host has not been asked yet, or its server has not.
    "unknown", "checking",
    "ready",
    # Its host says so: it is being switched, is stopped, or was never deployed.
    "out",
    # Its host does not answer on `rotation_port`.
    "unreachable",
    # Its host has it in rotation, and the gateway cannot use it.
    "loopback", "silent", "loading", "key-refused",
]  # fmt: skip


class ReplicaStatus(TypedDict):
    host: str
    service: str
    address: str
    rotation_port: int
    is_expected: bool
    state: ReplicaState
    # As its host last named them.
    models: list[str]
    in_flight: int


class GatewayStatus(TypedDict):
    release: str
    held: int
    replicas: list[ReplicaStatus]


class RotationStatus(TypedDict):
    """The socket on which a host tells gateways which of its servers are in rotation."""

    listen: str
    # Whether it is whole, enabled and listening, and its list is up to date.
    is_sound: bool
