"""Images: how they are made and handed on, and what they and their sources say about themselves."""

from __future__ import annotations

from typing import Literal, TypedDict

from .docker import DockerImage
from .files import Peer, WantedFile


class ImageFacts(TypedDict):
    id: str
    architecture: str
    env: dict[str, str]
    command: list[str]


class Probe(TypedDict):
    """A question for an image: which of these binaries is there, and which flags does its help name?

    With no binaries, it is about the image's own command.
    """

    key: str
    binaries: list[str]
    help: list[str] | None
    # Python that asks the engine's own parser. The help is read only if this fails.
    script: str | None


class ProbeDetails(TypedDict, total=False):
    # Where `options` came from. Both are missing if neither could be read.
    listing: Literal["parser", "help"]
    # By spellings, joined with spaces: "0" if it takes no value, then "removed" if it is listed only to say so, then
    # any choices. Anything else in the first two places means no.
    options: dict[str, list[str]]
    architectures: list[str]
    # Whichever of the packages and programs that the script looked for are there.
    features: list[str]


class ProbeAnswer(ProbeDetails):
    binary: str | None
    flags: list[str]


class ImageRecord(TypedDict):
    facts: ImageFacts
    probes: dict[str, ProbeAnswer]


class ImageStatus(TypedDict):
    record: ImageRecord
    tagged: str | None
    present: bool


class _BuildExtras(TypedDict, total=False):
    # For `podman build`. Missing where there are none, as it is from the names of earlier images.
    options: list[str]


class Build(_BuildExtras):
    git: str
    commit: str
    patches: list[list[str]]
    files: list[str]
    target: str | None
    build_args: dict[str, str]
    default_args: dict[str, str]
    contexts: dict[str, str]


class _ImageOrderExtras(TypedDict, total=False):
    # The same image in the host's Docker, from where it is copied.
    docker: DockerImage
    # The name in `local` that only Docker knows, until the host has noted which image it means.
    docker_name: str


class ImageOrder(_ImageOrderExtras):
    tag: str
    build: Build | None
    pull: str | None
    local: str | None
    probes: list[Probe]


class ImageJob(TypedDict):
    store: str
    image: ImageOrder
    # Whether it has just come from another host.
    was_loaded: bool


class Search(TypedDict):
    """Collects the first group of each match, in the files that these git pathspecs name."""

    pattern: str
    paths: list[str]


class _StageExtras(TypedDict, total=False):
    runs_cmake: bool
    # Whether a step mounts a compiler cache of the file's own.
    keeps_ccache: bool


class Stage(_StageExtras):
    name: str
    # The stages and images that it starts from, copies from or mounts, with variables as they were written.
    needs: list[str]
    # Those of `needs` that the file's comments call a named build context.
    contexts: list[str]
    arguments: list[str]
    syntax: list[str]


class SourceFacts(TypedDict):
    file: str
    # With their defaults.
    arguments: dict[str, str]
    stages: list[Stage]
    found: dict[str, list[str]]


class SourceQuestion(TypedDict):
    # None to keep nothing.
    store: str | None
    build: Build
    searches: dict[str, Search]


class ImageInStore(TypedDict):
    store: str
    tag: str


class ImageName(TypedDict):
    tag: str
    # The user's own name for it.
    name: str


class ImageArchive(TypedDict):
    store: str
    tag: str
    file: WantedFile
    peer: Peer | None


class ImageParts(ImageInStore):
    files: list[WantedFile]


class ImageLayers(ImageParts):
    """The first file is the image's config."""

    manifest: str
