"""Ports, and what is seen at them."""

from __future__ import annotations

from typing import TypedDict

from .releases import Checks


class Endpoint(TypedDict):
    address: str
    port: int


class PortsToHold(TypedDict):
    address: str
    # 0 means any.
    ports: list[int]


class HeldPorts(TypedDict):
    held: list[int]
    taken: list[int]


class WatchRequest(TypedDict):
    checks: Checks
    # How many of the server's connections are the watcher's.
    own: int
    # For how long the watcher would wait for a sign.
    patience: float


class Look(TypedDict):
    """One observation of a server that has not answered yet."""

    # Whether it has worked for a client since the previous look.
    moved: bool
    # Whether a client waits for an answer.
    awaited: bool
