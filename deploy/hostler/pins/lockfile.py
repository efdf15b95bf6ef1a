"""`hostler.lock`: pins by service, source and ref."""

import fcntl
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from ..config.schema import Image, Service, Source
from ..config.values import is_inner_path
from ..errors import HostlerError, Invalid
from ..shared import disk
from ..shared.failure import Failure

FORMAT = 1
NAME = "hostler.lock"
COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
DIGEST = re.compile(r"sha256:[0-9a-f]{64}|git-sha1:[0-9a-f]{40}")


class PinnedFile(TypedDict):
    size: int
    digest: str


class Pin(TypedDict):
    """`id` is a commit, or an image's digest."""

    id: str
    files: NotRequired[dict[str, PinnedFile]]


@dataclass(frozen=True)
class Ref:
    """Something that can move, and so has to be pinned."""

    kind: Literal["git", "pull", "hub"]
    source: str
    name: str = ""

    def __str__(self) -> str:
        """Also the pin's key in the lock file, so the format must not change."""
        return f"{self.kind} {self.source} {self.name}".rstrip()

    @property
    def own_pin(self) -> Pin | None:
        """A full commit or a digest needs no entry."""
        if self.kind == "git" and COMMIT.fullmatch(self.name):
            return {"id": self.name}
        return {"id": self.source.partition("@")[2]} if self.kind == "pull" and "@" in self.source else None


def ref_of(origin: Image | Source | None) -> Ref | None:
    if isinstance(origin, Source):
        return Ref("hub", origin.repo, origin.revision) if origin.repo else None
    if origin and origin.git:
        return Ref("git", origin.git, origin.ref)
    return Ref("pull", origin.pull) if origin and origin.pull else None


def refs_of(service: Service) -> dict[tuple[str, ...], Ref]:
    return {} if service.state == "absent" else named_refs(service)


def named_refs(service: Service) -> dict[tuple[str, ...], Ref]:
    origins: dict[tuple[str, ...], Image | Source | None] = {("image",): service.image, **service.sources()}
    return {key: ref for key, origin in origins.items() if (ref := ref_of(origin))}


class Lockfile:
    def __init__(self, root: Path) -> None:
        self.path = root / NAME
        self._pins, self._heirs = self._read()
        self._new: dict[tuple[str, str], Pin] = {}
        self._trials: dict[tuple[str, str], Pin] = {}
        # Each as the old name and the new one.
        self._new_renames: list[tuple[str, str]] = []

    def get(self, service: str, ref: Ref) -> Pin | None:
        return ref.own_pin or self._trials.get((service, str(ref))) or self._kept(service).get(str(ref))

    def _kept(self, service: str) -> dict[str, Pin]:
        return {
            **self._pins.get(service, {}),
            **{key: pin for (name, key), pin in self._new.items() if name == service},
        }

    def set(self, service: str, ref: Ref, pin: Pin, is_trial: bool = False) -> None:
        """A trial's pin lasts for this run."""
        if pin != self.get(service, ref):
            (self._trials if is_trial else self._new)[service, str(ref)] = pin

    def hand_over(self, old: str, new: str, is_trial: bool = False) -> None:
        """Gives the new name the old one's pins, in the place of any that it has.

        That is done only once, so that the pins can move on afterwards. The old name keeps its own, since hosts
        outside the selection may still declare it.
        """
        if new in self._heirs.get(old, []) or (old, new) in self._new_renames:
            return
        (self._trials if is_trial else self._new).update({(new, key): pin for key, pin in self._kept(old).items()})
        if not is_trial:
            self._new_renames.append((old, new))

    def holders(self, ref: Ref) -> dict[str, Pin]:
        """The names under which the file has this ref, less those that have been renamed."""
        renamed = {*self._heirs, *(old for old, _ in self._new_renames)}
        return {name: pins[str(ref)] for name, pins in self._pins.items() if str(ref) in pins and name not in renamed}

    @property
    def unsaved(self) -> bool:
        return bool(self._new or self._new_renames)

    def save(self) -> None:
        """Adds to the file as it is now, so that two runs in one project keep each other's pins."""
        if not self.unsaved:
            return
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            pins, heirs = self._read()
            for (service, key), pin in self._new.items():
                pins.setdefault(service, {})[key] = pin
            for old, new in self._new_renames:
                heirs[old] = sorted({*heirs.get(old, []), new})
                heirs.pop(new, None)  # That name is in use again, so it may be handed over again.
            document = {"format": FORMAT, "pins": pins, **({"renamed": heirs} if heirs else {})}
            text = json.dumps(document, indent=2, sort_keys=True) + "\n"
            disk.write(os.path.realpath(self.path), text)
        except Failure as failure:
            raise HostlerError(f"{failure.message} Pins must be kept, so nothing was changed.") from None
        finally:
            os.close(folder)
        self._pins, self._heirs = pins, heirs
        self._new, self._new_renames = {}, []

    def _read(self) -> tuple[dict[str, dict[str, Pin]], dict[str, list[str]]]:
        """The pins, and the names to which each former name has handed its pins."""
        try:
            document = json.loads(self.path.read_bytes())
            if document["format"] > FORMAT:
                raise Invalid(
                    f"{self.path} has format {document['format']}, and this Hostler reads up to {FORMAT}. "
                    "Upgrade Hostler."
                )
            pins: dict[str, dict[str, Pin]] = document["pins"]
            for entries in pins.values():
                for key, pin in entries.items():
                    _validate(key, pin)
            heirs: dict[str, list[str]] = document.get("renamed", {})
            if not all(isinstance(names, list) and all(map(str.strip, names)) for names in heirs.values()):
                raise ValueError("`renamed` must hold lists of names")
        except FileNotFoundError:
            return {}, {}
        except OSError as error:
            raise Invalid(f"{self.path} cannot be read: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise Invalid(
                f"{self.path} is damaged ({error}). Finish any merge in it, or restore it from version control."
            ) from None
        return pins, heirs


def _validate(key: str, pin: Pin) -> None:
    if not (DIGEST if key.startswith("pull ") else COMMIT).fullmatch(pin["id"]):
        raise ValueError(f"the pin of {key} is no commit or digest")
    if not key.startswith("hub "):
        return
    for name, file in pin["files"].items():
        if not (is_inner_path(name) and DIGEST.fullmatch(file["digest"]) and file["size"] >= 0):
            raise ValueError(f"the file {name!r} of {key} has an unsafe name or no hash")
