"""Weights and other large files: what is wanted, what a host has, and how they get there."""

from __future__ import annotations

from typing import Literal, TypedDict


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


class PathStatus(TypedDict):
    fingerprint: str | None
    digest: str | None


class Delivery(TypedDict):
    store: str
    files: list[WantedFile]
    # Where each file's bytes start, for one that has partly come.
    offsets: list[int]


class TreeJob(TypedDict):
    store: str
    tree: str
    files: dict[str, WantedFile]
    reuse: list[str]
    token: str | None
    peer: Peer | None
    # Files that a deep check found corrupt, although their metadata is unchanged.
    suspects: list[str]


class FolderQuestion(TypedDict):
    """About a folder of the user's choice, which is to hold these files."""

    folder: str
    files: dict[str, WantedFile]
    may_hash: bool


class FolderStatus(TypedDict):
    # The files that are not there, or are not known to be right.
    lacking: list[str]
    is_writable: bool


class Placement(TypedDict):
    folder: str
    # A store in that folder, and the tree in it that holds the files.
    store: str
    tree: str
    digests: dict[str, str]


class Offer(TypedDict):
    job: str
    # The path of each, by digest.
    files: dict[str, str]
    port: int
    token: str
    # The certificate and its key.
    identity: str


class Listening(TypedDict):
    """Where an offer is served. As JSON, it is the detail of the step `listening`."""

    addresses: list[str]
    port: int


class FileTail(TypedDict):
    """A file from an offset on. `place` is a path or a URL."""

    place: str
    start: int


class FilePiece(TypedDict):
    path: str
    start: int
    length: int
