"""Asks a folder's own git what is in its working tree. Nothing here writes."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..shared import git_shipments
from ..shared.git_commands import AS_USER, Git, settings

GITLINK = "160000"
# How the files on this disk stand for those of a commit.
_DISK_SETTINGS = ("core.autocrlf", "core.filemode", "core.symlinks", "core.precomposeunicode")


class Entry(NamedTuple):
    mode: str
    object: str


class History(NamedTuple):
    head: str
    shallow: list[str]
    tags: dict[str, str]


@dataclass
class Listing:
    """Paths start from the folder."""

    # What the index has.
    tracked: dict[str, Entry] = field(default_factory=dict)
    # New files, and tracked ones that may differ from the index or be gone.
    unsettled: set[str] = field(default_factory=set)
    # The index has what a filter such as LFS made of these.
    filtered: set[str] = field(default_factory=set)
    # Submodules, and repositories that only lie in the tree.
    repositories: set[str] = field(default_factory=set)
    # Those of them that git is told not to check out.
    unwanted: set[str] = field(default_factory=set)
    disk_settings: dict[str, str] = field(default_factory=dict)


class Repository:
    """The one that a folder belongs to."""

    def __init__(self, folder: Path, top: Path) -> None:
        self._folder, self.top = folder, top
        # A file system monitor would start a daemon, and a partial clone would fetch.
        self.git = Git("-C", str(folder), *settings({"core.fsmonitor": "false"}), env=AS_USER).having(
            GIT_NO_LAZY_FETCH="1"
        )
        self.object_format = self.git.line("rev-parse", "--show-object-format")
        self.objects = (folder / self.git.line("rev-parse", "--git-path", "objects")).resolve()
        self._config = self.git.config()

    def history(self) -> History | None:
        """None before the first commit, and for a subfolder, which commits elsewhere must not change."""
        head = self.git.answer("rev-parse", "--verify", "--quiet", "HEAD") if self._folder == self.top else None
        if head is None:
            return None
        if any(key == "extensions.partialclone" or key.endswith(".promisor") for key in self._config):
            # The files of earlier commits are not here.
            return History(head, [head], git_shipments.tags_of(self.git, f"--points-at={head}"))
        shallow = git_shipments.shallow_of(str(self._folder / self.git.line("rev-parse", "--git-common-dir")))
        return History(head, shallow, git_shipments.tags_of(self.git, f"--merged={head}"))

    def listing(self) -> Listing:
        found = Listing(disk_settings={key: self._config[key] for key in _DISK_SETTINGS if key in self._config})
        for record in self.git.records("ls-files", "-z", "--stage", "-v"):
            about, _, path = record.partition("\t")
            mark, mode, object_id, _ = about.split()
            found.tracked[path] = Entry(mode, object_id)
            is_sparse = mark in "Ss" and not os.path.lexists(self._folder / path)
            if mode == GITLINK:
                is_there = os.path.isdir(self._folder / path) and not os.path.islink(self._folder / path)
                (found.repositories if is_there or is_sparse else found.unsettled).add(path)
            elif mark != "H" and not is_sparse:  # In conflict, or git was told not to look at it.
                found.unsettled.add(path)
        # To compare a file, git would run its filter, and that of LFS writes to the repository.
        filters = {key.rpartition(".")[0] for key in self._config if key.startswith("filter.")}
        off = {f"{name}.{key}": "" for name in filters for key in ("clean", "process", "required")}
        add_untracked(found, self.git.having(*settings(off)), "--modified")
        found.filtered = self._filtered(list(found.tracked))
        found.unwanted = self._unwanted_submodules()
        return found

    def ignored(self, paths: Collection[Path]) -> set[Path]:
        """Also for files of another repository that lies in this one."""
        asked = "\0".join(map(str, paths))
        # It exits 1 to say that there are none.
        return set(map(Path, self.git.records("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, ok=(0, 1))))

    def _filtered(self, paths: list[str]) -> set[str]:
        answers = self.git.records("check-attr", "-z", "--stdin", "filter", stdin="\0".join(paths))
        return {
            path
            for path, name in zip(answers[::3], answers[2::3], strict=True)
            if name not in ("unspecified", "unset") and os.path.isfile(self._folder / path)
        }

    def _unwanted_submodules(self) -> set[str]:
        declared = self.top / ".gitmodules"
        config = {**(self.git.config(f"--file={declared}") if declared.is_file() else {}), **self._config}
        return {
            os.path.relpath(self.top / path, self._folder)
            for key, path in config.items()
            if key.startswith("submodule.") and key.endswith(".path")
            if config.get(key.removesuffix("path") + "update") == "none"
        }


def repository_of(folder: Path) -> Repository | None:
    """None if it is in none, or in one that ignores it."""
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    if top is None:
        return None
    found = Repository(folder, top)
    is_ignored = folder != top and found.git.run("check-ignore", "--", str(folder), ok=(0, 1))
    return None if is_ignored else found


def add_untracked(found: Listing, git: Git, *also: str) -> None:
    for path in git.records("ls-files", "-z", "--others", "--exclude-standard", *also):
        if path.endswith("/"):
            found.repositories.add(path.rstrip("/"))
        elif path not in found.repositories:
            found.unsettled.add(path)
