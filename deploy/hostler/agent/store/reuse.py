"""Finds files that the host may have already, in a Hub cache or a `reuse` folder. They are only ever read."""

from __future__ import annotations

import os
import pwd
from contextlib import suppress

from ...shared import disk
from ..state import layout

_MOST_FILES = 200_000


def _hub_caches() -> list[str]:
    homes = [layout.HOME]
    # A team's account must not come to depend on the home of one of its members.
    if layout.ROOTFUL:
        with suppress(KeyError):
            homes.append(pwd.getpwnam(os.environ["SUDO_USER"]).pw_dir)
    named = [os.environ.get("HF_HUB_CACHE"), os.environ.get("HF_HOME") and f"{os.environ['HF_HOME']}/hub"]
    return [*filter(None, named), *(f"{home}/.cache/huggingface/hub" for home in homes)]


class Finder:
    def __init__(self, folders: list[str], store: str) -> None:
        self._folders = [layout.expand(folder) for folder in folders]
        # The store may be a `reuse` folder too. What Hostler put there is not for borrowing, since prune removes it.
        self._own = tuple(f"{os.path.realpath(f'{store}/{name}')}/" for name in ("blobs", "files", "sources"))
        self._by_size: dict[int, list[str]] | None = None
        self._repos = [
            f"{cache}/{repo}" for cache in _hub_caches() for repo in disk.names(cache) if repo.startswith("models--")
        ]

    def candidates(self, name: str, digest: str, size: int | None) -> list[str]:
        """The likeliest first. Only a hash can tell."""
        hexadecimal, base = digest.partition(":")[2], os.path.basename(name)
        cached = [path for repo in self._repos if os.path.isfile(path := f"{repo}/blobs/{hexadecimal}")]
        listed = self._listing()
        sized = listed.get(size, []) if size is not None else [path for paths in listed.values() for path in paths]
        named = [path for path in sized if os.path.basename(path) == base or path.endswith(hexadecimal)]
        # Many small files share a size, and a file of unknown size could be any.
        renamed = sized if size and digest.startswith("sha256:") else []
        found = dict.fromkeys(map(os.path.realpath, [*cached, *named, *renamed]))
        return [path for path in found if os.access(path, os.R_OK) and not path.startswith(self._own)]

    def _listing(self) -> dict[int, list[str]]:
        if self._by_size is None:
            self._by_size, seen = {}, 0
            for folder, folders, names in (each for top in self._folders for each in os.walk(top)):
                if f"{os.path.realpath(folder)}/" in self._own or seen > _MOST_FILES:
                    folders.clear()
                    continue
                seen += len(names)
                for path in (f"{folder}/{name}" for name in names):
                    with suppress(OSError):
                        if os.path.isfile(path):
                            self._by_size.setdefault(os.path.getsize(path), []).append(path)
        return self._by_size
