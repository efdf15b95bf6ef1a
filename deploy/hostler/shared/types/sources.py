"""Commits that come to a host's mirror from the controller."""

from __future__ import annotations

from typing import TypedDict

from .files import WantedFile
from .images import ImageParts


class MirrorAddress(TypedDict):
    store: str
    url: str
    commit: str
    # The URL of the build, which differs for a submodule.
    main_url: str


class MirrorQuestion(TypedDict):
    mirror: MirrorAddress
    objects: list[str]


class Holdings(TypedDict):
    is_pinned: bool
    # Commits that it has with their history, as far as `shallow` lets that reach.
    commits: list[str]
    shallow: list[str]
    tags_digest: str
    # Of those that were asked about.
    objects: list[str]


class Shipment(TypedDict):
    mirror: MirrorAddress
    # The commits whose parents the controller lacks.
    shallow: list[str]
    # By the name of the ref. None if the mirror has the same.
    tags: dict[str, str] | None


class SourceParts(ImageParts):
    shipment: Shipment
    pack: WantedFile
    lfs: WantedFile | None
