"""What a prune or an uninstall has to keep, and what it may free."""

from __future__ import annotations

from typing import Literal, TypedDict

ItemKind = Literal["release", "files", "weights", "source", "image", "build stage", "build cache", "cache", "secret"]


class Needs(TypedDict):
    """What must not be pruned."""

    releases: list[str]
    trees: list[str]
    digests: list[str]
    images: list[str]
    sources: list[str]
    paths: list[str]


class Claim(TypedDict):
    run: str
    store: str | None
    # None when the run has ended.
    needs: Needs | None


class PruneWishes(TypedDict):
    store: str | None
    keep: int
    # Only these services lose releases. Empty for all.
    services: list[str]
    declared: Needs
    # The kinds of item of which the controller cannot tell what the config needs.
    spared: list[ItemKind]


class PruneItem(TypedDict):
    kind: ItemKind
    name: str
    size: int
    # Whether `hostler rollback` could have gone there.
    rollback: bool


class PruneRequest(PruneWishes):
    who: str
    dry: bool
    # What was shown and agreed to. None to list only.
    only: list[PruneItem] | None


class PruneAnswer(TypedDict):
    items: list[PruneItem]
    # With any, the store is left alone.
    sharers: list[str]
    # Whether an apply that is under way, or was cut off, keeps things.
    is_claimed: bool


class FootprintRequest(TypedDict):
    store: str | None
    # The user's own files that the config names.
    paths: list[str]


class StoreFootprint(TypedDict):
    folder: str
    items: list[PruneItem]
    # With any, there are no items.
    sharers: list[str]
    # The size of the files among the items.
    weights: int


class Footprint(TypedDict):
    """What Hostler has made on a host, beside its services' own units."""

    # Timers and sockets, with the units that they start.
    units: list[str]
    # What is in no store.
    items: list[PruneItem]
    stores: list[StoreFootprint]
    # The images, secrets and folders of weights that stay, since a hand-written unit names them.
    lent: list[str]
    # The state folder, if it holds more than the list of the weights.
    state: str | None
    # The folder of the user's files that applies moved away, if there is one.
    aside: str | None
    # By service, the hand-written servers that it took over from.
    predecessors: dict[str, list[str]]
    # The Docker containers that were stopped for good, each with the restart policy that it had.
    retired: dict[str, str]
    # The runs of applies that are under way, or were cut off lately.
    claims: list[str]


class UninstallRequest(FootprintRequest):
    who: str
    with_weights: bool
    # What was shown and agreed to.
    agreed: Footprint
