"""Maps paths in the container back to the host, and decides which volumes the service still needs."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import Invalid
from . import unit_file, unit_syntax, words
from .container import Container
from .proposal import Proposal
from .words import HOME, Word

_MOUNTED_BY_HOSTLER = re.compile(r"/models|/(hostler|models/(main|draft|adapters))(/.*)?")
_PATH = re.compile(r"""(?<![^=,:"'\s])/[^,:"'\s]*""")


@dataclass
class Volume:
    source: str
    destination: str
    is_read_only: bool
    key: str
    word: Word
    holds_weights: bool = False

    @property
    def shown(self) -> str:
        return words.unmarked(self.destination)

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self.destination}/")


class Volumes:
    def __init__(self, container: Container, neighbours: Path, working_folder: Word | None, proposal: Proposal) -> None:
        self.container, self.neighbours, self.proposal = container, neighbours, proposal
        self.working_folder = working_folder.text if working_folder else ""
        self.all = [*map(self._volume, container.all("volume")), *map(self._mount, container.all("mount"))]
        self.weights: list[str] = []
        proposal.secrecy.paths += [volume.word.text for volume in self.all]

    def _volume(self, word: Word) -> Volume:
        fields = word.text.split(":", 2)
        if len(fields) > 1 and fields[0].startswith("."):
            fields[0] = in_unit_folder(fields[0], self.container, self.proposal)
        if len(fields) == 1:
            source, destination, options = "", fields[0], ""  # An anonymous volume.
        else:
            source, destination, options = [*fields, ""][:3]
        is_read_only = "ro" in options.split(",")
        return Volume(source, posixpath.normpath(destination), is_read_only, "Volume", word.saying(":".join(fields)))

    def _mount(self, word: Word) -> Volume:
        fields = dict(field.partition("=")[::2] for field in word.text.split(","))
        source = fields.get("source", fields.get("src", "")) if fields.get("type") in ("bind", "volume") else ""
        if source.startswith("."):
            word = word.saying(
                word.text.replace(f"={source}", f"={in_unit_folder(source, self.container, self.proposal)}")
            )
            source = in_unit_folder(source, self.container, self.proposal)
        destination = next((fields[key] for key in ("destination", "dest", "dst", "target") if key in fields), "")
        is_read_only = fields.get("ro", fields.get("readonly")) in ("", "true")
        return Volume(source, posixpath.normpath(destination), is_read_only, "Mount", word)

    def _holder(self, path: str) -> Volume | None:
        holders = [volume for volume in self.all if volume.holds(path)]
        return max(holders, key=lambda volume: len(volume.destination), default=None)

    def absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.working_folder, path)) if self.working_folder else path

    def require_known(self, model: Word) -> None:
        """A Quadlet's variables are left to systemd. Any other's would be missing, and the server with them."""
        volume = self._holder(self.absolute(model.text))
        for word in [model, *([volume.word] if volume else [])]:
            if "\0?" in word.text and self.container.runtime != "quadlet":
                raise Invalid(f"{word.places[0].name}: the model {word.why_unknown()}")

    def is_mounted_below(self, relative: str) -> bool:
        """Whether a volume below the working folder holds this path. If so, it is a path and not a Hub id."""
        volume = self._holder(self.absolute(relative))
        return volume is not None and not volume.holds(self.working_folder.rstrip("/"))

    def on_host(self, path: str, key: tuple[str, ...]) -> str | None:
        path = posixpath.normpath(path)
        if not ((volume := self._holder(path)) and volume.source):
            return None
        source = re.sub(f"^({HOME}|(/var)?/home/\0%u\0)", "~", volume.source)
        if re.fullmatch(r"\w[\w.-]*", source):
            source = self._folder_of(source, key)
        found = posixpath.normpath(source + path[len(volume.destination) :])
        return None if "\0" in found else found

    def _folder_of(self, name: str, key: tuple[str, ...]) -> str:
        if name.endswith(".volume"):
            file = self.neighbours / name
            entries = (
                unit_file.parse(words.read(file, may_be_empty=True), str(file), Proposal()) if file.is_file() else []
            )
            keys = {entry.key: entry.value.strip('"') for entry in entries if entry.section == "Volume"}
            if "Device" in keys and "bind" in f"{keys.get('Type')} {keys.get('Options')}":
                return re.sub(f"^{HOME}", "~", unit_syntax.specify(keys["Device"], file.stem))
            name = keys.get("VolumeName") or f"systemd-{file.stem}"
        self.proposal.doubt(key, f"This is where podman keeps a volume by default. See `podman volume inspect {name}`.")
        return f"{'/var/lib' if self.proposal.rootful else '~/.local/share'}/containers/storage/volumes/{name}/_data"

    def weights_on_host(self, path: str, key: tuple[str, ...]) -> str | None:
        path = posixpath.normpath(self.absolute(path))
        if (found := self.on_host(path, key)) and (volume := self._holder(path)):
            volume.holds_weights = True
            self.weights.append(path)
        return found

    def carry_over(self, script: str | None) -> None:
        """Drops the volumes that Hostler's own mounts replace. Other files that the engine used there go to `files`."""
        service, proposal = self.proposal.service, self.proposal
        named = [
            path for text in _texts([service.get(key) for key in ("args", "env", "binary")]) for path in _paths(text)
        ]
        for volume in self.all:
            is_in_the_way = "model" in service and _MOUNTED_BY_HOSTLER.fullmatch(volume.destination)
            is_worked_in = self._holder(self.working_folder) is volume
            if is_in_the_way and is_worked_in:
                why = "Its files are no longer mounted here. Put those that flags name by a relative path in `files`."
                proposal.doubt(("unit", "Container", "WorkingDir"), why)
            if "\0?" in volume.word.text:
                proposal.leave(volume.word.places, f"the volume at {volume.shown}", volume.word.why_unknown())
                proposal.doubt((), f"{volume.shown} is not mounted. It {volume.word.why_unknown()}")
            elif volume.destination == script:
                proposal.places_by_key.setdefault(("engine",), []).extend(volume.word.places)
            elif is_in_the_way or (volume.holds_weights and volume.is_read_only and not is_worked_in):
                proposal.places_by_key.setdefault(("model",), []).extend(volume.word.places)
                if not volume.holds_weights:
                    proposal.leave(
                        volume.word.places, f"the volume at {volume.shown}", "Hostler mounts its own files there."
                    )
                for path in named:
                    if self._holder(path) is volume:
                        self._as_file(path, volume)
            else:
                write = unit_syntax.as_line if volume.key == "Volume" else unit_syntax.as_word
                proposal.keep("Container", volume.key, write(volume.word.text), volume.word.places)

    def _as_file(self, path: str, volume: Volume) -> None:
        is_the_old_way_to_the_weights = any(f"{weights}/".startswith(f"{path}/") for weights in self.weights)
        if is_the_old_way_to_the_weights and not any(
            path in _paths(text) for text in _texts(self.proposal.service.get("args"))
        ):
            self.proposal.doubt(("env",), f"{path} is no longer mounted. Remove a variable that only the script read.")
        elif _MOUNTED_BY_HOSTLER.fullmatch(path) or not (found := self.on_host(path, ("files", path))):
            self.proposal.doubt(("args",), f"{path} is no longer mounted. Put it elsewhere with `files`.")
        else:
            self.proposal.put(("files", path), {"path": found})
            if not volume.is_read_only:
                self.proposal.doubt(("files", path), "This is now read-only. If the engine writes there, use a Volume.")


def in_unit_folder(path: str, container: Container, proposal: Proposal) -> str:
    """Makes a path absolute. Quadlet resolves it from the unit's folder, and Hostler tests new units in another."""
    if path.startswith(("/", "\0")):
        return path
    folder = container.folder or ("/etc" if proposal.rootful else f"{HOME}/.config") + "/containers/systemd"
    if not container.folder:
        proposal.doubt((), f"Relative paths are taken from {folder.replace(HOME, '~')}, Quadlet's usual folder.")
    return posixpath.normpath(f"{folder}/{path}")


def _paths(text: str) -> list[str]:
    whole = text.startswith("/") and not re.search("[,:]/", text)
    return [posixpath.normpath(path) for path in ([text] if whole else _PATH.findall(text))]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
