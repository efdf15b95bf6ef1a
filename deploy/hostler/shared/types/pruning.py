"""What a prune has to keep, and what it may free."""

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
