"""What a server has to prove beyond its smoke check, and what it was found to do."""

from __future__ import annotations

from typing import Literal, TypedDict

Ability = Literal["gpu", "key", "draft", "vision", "tools", "context"]


class Standing(TypedDict):
    # `offered` is the engine's word, which has not been tried.
    state: Literal["works", "offered", "lacking", "unknown"]
    detail: str


class Abilities(TypedDict):
    # The tokens that one request gets, and how many requests are served at once.
    context: int | None
    slots: int | None
    found: dict[Ability, Standing]


class Implied(TypedDict):
    """What follows from a release's config."""

    abilities: list[Ability]
    # What to do about each ability if it is lacking, in the engine's own flags.
    fixes: dict[Ability, str]
    # From a flag, for an engine that does not say.
    slots: int | None


class Unmet(TypedDict):
    id: str
    evidence: str
    fix: str
    # Whether this release has had the ability on this host.
    had_passed: bool
