"""What a service's `model`, `draft`, `adapters` and `files` are on the host and in the container."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from ..config.rules import local_path
from ..config.schema import Source
from ..config.values import is_inner_path
from ..errors import Invalid
from ..pins import file_selection, hub
from ..pins.lockfile import Pin
from ..pins.quantisations import SPLIT_GGUF
from ..shared import store_paths
from ..shared.types.files import WantedFile, WantedTree
from ..shared.types.hosts import Snapshot
from . import naming, uploads

Key = tuple[str, ...]
_MAIN = "/models/main"


class Projector(NamedTuple):
    """What follows for a model from the projectors beside it. Each is a name among its files."""

    # What is staged only because it is the projector.
    added: tuple[str, ...] = ()
    # The one that Hostler passes. Or else those that it could not choose.
    chosen: str | None = None
    spare: tuple[str, ...] = ()


@dataclass(frozen=True)
class Mount:
    key: Key
    source: Source
    origin: str
    # The file that the engine is given, if it is not given the whole.
    entry: str | None
    files: dict[str, WantedFile] = field(default_factory=dict)
    uploads: dict[str, Path] = field(default_factory=dict)
    # Tells its tree from one with the same files in another store of the host.
    tree_suffix: str = ""
    projector: Projector = field(default_factory=Projector)

    @cached_property
    def without_projector(self) -> "Mount":
        """As it was before dialect 5."""
        files = {name: file for name, file in self.files.items() if name not in self.projector.added}
        uploaded = {name: path for name, path in self.uploads.items() if name in files}
        return replace(self, files=files, uploads=uploaded, projector=Projector())

    @property
    def label(self) -> str:
        return ".".join(self.key)

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: file["digest"] for name, file in self.files.items()}

    @cached_property
    def wanted(self) -> WantedTree:
        sizes = {name: file["size"] for name, file in self.files.items()}
        return {"digests": self.digests, "sizes": sizes, "reuse": self.source.reuse}

    @cached_property
    def tree(self) -> str | None:
        """The folder in the store. None for a user's own path, and while a pin is missing."""
        name = self.source.repo or self.source.upload or self.entry or ""
        return f"{naming.slug(name)}-{naming.digest(self.digests)}{self.tree_suffix}" if self.files else None

    @property
    def path_digest(self) -> str | None:
        return f"sha256:{self.source.sha256}" if self.source.sha256 else None

    @property
    def watched_path(self) -> str | None:
        """The user's own file or folder."""
        path, file = self.source.path, self.source.file
        return f"{path}/{file}" if path and file else path

    @property
    def inside(self) -> str:
        """The path that the engine is given."""
        if self.key[0] == "files":
            return self.key[1]
        return f"{self._folder}/{self.entry}" if self.entry else self._folder

    def path_of(self, name: str) -> str:
        """Where the container sees one of `files`."""
        if self.key[0] == "files":
            return self.key[1] if name == self.entry else f"{self.key[1]}/{name}"
        return f"{self._folder}/{name}"

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {self.path_of(name): file["size"] or 0 for name, file in self.files.items()}

    @property
    def _folder(self) -> str:
        return _MAIN if self.key == ("model",) else "/models/" + "/".join(self.key)

    def borrowed_volumes(self, snapshot: Snapshot) -> list[tuple[str, str]]:
        """A file that is used where it is has a link in the tree, whose target the container needs as well."""
        status = snapshot["trees"].get(self.tree or "")
        names = (status["borrowed"] or []) if status and not (self.key[0] == "files" and self.entry) else []
        return [(blob := store_paths.blob_file(snapshot["store"], self.digests[name]), blob) for name in sorted(names)]

    def volume(self, store: str, home: str) -> tuple[str, str]:
        """The path on the host, and the one in the container."""
        if self.source.path:
            path = store_paths.expand_home(self.source.path, home)
            if self.key[0] == "files":
                return store_paths.expand_home(self.watched_path or path, home), self.inside
            if self.source.file:
                return path, self._folder
            is_split = SPLIT_GGUF.fullmatch(path)
            return (path.rpartition("/")[0] or "/", self._folder) if is_split else (path, self.inside)
        folder = store_paths.tree_folder(store, self.tree or "(not pinned)")
        if self.key[0] == "files":
            return (f"{folder}/{self.entry}" if self.entry else folder), self.inside
        return folder, self._folder


def describe(
    key: Key,
    source: Source,
    pin: Pin | None,
    weights: str,
    root: Path,
    hashes: uploads.Hashes,
    own_projector: str | None = "",
) -> Mount:
    """`own_projector` is as `Engine.own_projector` gives it."""
    kind = None if key[0] == "files" else weights
    if source.path:
        return Mount(key, source, f"path {source.path}", _first_part(source.file or source.path.rpartition("/")[2]))
    if source.url:
        shown = source.url.partition("?")[0]
        name = source.file or unquote(urlsplit(source.url).path.rpartition("/")[2])
        if not is_inner_path(name):
            raise Invalid("The URL does not end in a file name. Give one with `file`.")
        return Mount(
            key, source, shown, name, {name: {"digest": f"sha256:{source.sha256}", "size": None, "url": source.url}}
        )
    if source.upload:
        return _upload(key, source, local_path(root, source.upload), kind, hashes, own_projector)
    if pin is None:
        return Mount(key, source, f"{source.repo} {source.revision}", _first_part(source.file))
    names, entry = file_selection.select(pin["files"], source, kind, is_draft=key == ("draft",))
    projector = _projector(pin["files"], source, names, entry, own_projector)
    files: dict[str, WantedFile] = {
        name: {
            "digest": pin["files"][name]["digest"],
            "size": pin["files"][name]["size"],
            "url": hub.file_url(source.repo or "", pin["id"], name),
        }
        for name in sorted([*names, *projector.added])
    }
    return Mount(key, source, f"{source.repo} at {pin['id'][:12]}", entry, files, projector=projector)


def _projector(
    listed: Collection[str], source: Source, staged: list[str], entry: str | None, own: str | None
) -> Projector:
    if entry is None or own == "":
        return Projector()
    if own is None:
        chosen, spare = file_selection.projector(listed, source, entry)
        return Projector((chosen,) if chosen and chosen not in staged else (), chosen, tuple(spare))
    named = file_selection.unless_excluded(own.removeprefix(f"{_MAIN}/"), source)
    return Projector((named,) if named and named in listed and named not in staged else ())


def _first_part(name: str | None) -> str | None:
    split = SPLIT_GGUF.fullmatch(name or "")
    return f"{split['stem']}-00001-of-{split['parts']}.gguf" if split else name


def _upload(
    key: Key, source: Source, top: Path, weights: str | None, hashes: uploads.Hashes, own_projector: str | None
) -> Mount:
    projector = Projector()
    if top.is_file():
        found = uploads.listing(top.parent if SPLIT_GGUF.fullmatch(top.name) else top)
        names, entry = file_selection.select(found, source.model_copy(update={"file": top.name}), weights)
    else:
        found = uploads.listing(top)
        names, entry = file_selection.select(found, source, weights)
        projector = _projector(found, source, names, entry, own_projector)
        names = sorted([*names, *projector.added])
    if unsafe := [name for name in names if not is_inner_path(name)]:
        raise Invalid(f"The file name {unsafe[0]!r} holds a control character. Rename the file.")
    files: dict[str, WantedFile] = {
        name: {"digest": hashes.of(found[name]), "size": found[name].stat().st_size, "url": None} for name in names
    }
    if source.sha256 and (entry is None or files[entry]["digest"] != f"sha256:{source.sha256}"):
        actual = f"has {files[entry]['digest']}" if entry else "is a folder, which has no hash"
        raise Invalid(f"{source.upload} {actual}. Correct `sha256`, or remove it.")
    paths = {name: found[name] for name in names}
    return Mount(key, source, f"upload {source.upload}", entry, files, paths, projector=projector)
