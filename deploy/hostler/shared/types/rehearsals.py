"""A release's container, tried with no GPU and no network while the old server serves."""

from __future__ import annotations

from typing import Literal, TypedDict


class RehearsalOrder(TypedDict):
    service: str
    unit: str
    # As the unit names it, and its ID. For `doctor`, the image may not have that name yet.
    tag: str
    image: str
    # It runs in the place of the entrypoint.
    script: str
    # Folders of the container that start empty, whatever the unit mounts there.
    scratch: list[str]
    # Whether a mount whose source is missing is left out, as something will bring it before the real start.
    expects_more: bool
    # Whether podman is also shown the options that a rehearsal cannot run with.
    shows_all: bool
    seconds: int
    memory: int


class RehearsalReport(TypedDict):
    # With "none", the lines say why there was no rehearsal, or no end of it.
    ending: Literal["script", "podman", "none"]
    lines: list[str]


class HeldRehearsal(TypedDict):
    # Names the order, and the state of the user's own files.
    of: str
    report: RehearsalReport
    is_from_this_run: bool
