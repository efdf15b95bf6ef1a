"""The file to adopt, and what the user has said about its surroundings on the host."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .proposal import Proposal
from .words import HOME, Word, unmarked

_IN_A_HOME = re.compile(r"^(?:~|\$HOME)(?=/|:|$)")


@dataclass(frozen=True)
class LaunchFile:
    path: Path
    # Further Compose files, or a script's arguments.
    more: Sequence[str] = ()
    entrypoint: Path | None = None
    services: Sequence[str] = ()
    folder: str | None = None
    home: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    env_files: Sequence[Path] = ()

    @property
    def host_folder(self) -> str:
        """Unless the user says otherwise, the file is where it is on the host."""
        return posixpath.normpath(with_home(self.folder) if self.folder else self.path.absolute().parent)

    @property
    def likely_home(self) -> str | None:
        found = re.match(r"/home/[^/]+", self.host_folder)
        return self.home or (found[0] if found else None)

    def copy_of(self, host_path: Word, folder: str, proposal: Proposal) -> Path | None:
        """This machine's copy of a file of the host. `folder` is where the adopted file is there."""
        name, beside = posixpath.basename(host_path.text), self.path.parent
        if folder and (host_path.text[:1] == folder[:1]):
            relative = posixpath.relpath(f"/{host_path.text}".replace("\0", ""), f"/{folder}".replace("\0", ""))
            if not relative.startswith("../../") and "\0?" not in host_path.text and is_file(beside / relative):
                return beside / relative
        if "\0" in name or not is_file(beside / name):
            return None
        shown = unmarked(host_path.text.replace(HOME, "~"))
        proposal.doubt((), f"{beside / name} is taken to be a copy of the host's {shown}.")
        return beside / name


def is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # The name is too long, or its folder is closed.
        return False


def with_home(path: str) -> str:
    return _IN_A_HOME.sub(HOME, path)


def absolute(path: str, folder: str) -> str:
    path = with_home(path)
    return path if path.startswith(("/", "\0")) else posixpath.normpath(f"{folder}/{path}")
