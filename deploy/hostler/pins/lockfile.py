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
        return Ref("hub", origin.hub, origin.revision) if origin.hub else None
    if origin and origin.git:
        return Ref("git", origin.git, origin.ref)
    return Ref("pull", origin.pull) if origin and origin.pull else None


def refs_of(service: Service) -> dict[tuple[str, ...], Ref]:
    if service.state == "absent":
        return {}
    origins: dict[tuple[str, ...], Image | Source | None] = {("image",): service.image, **service.sources()}
    return {key: ref for key, origin in origins.items() if (ref := ref_of(origin))}


class Lockfile:
    def __init__(self, root: Path) -> None:
        self.path = root / NAME
        self._pins = self._read()
        self._new: dict[tuple[str, str], Pin] = {}

    def get(self, service: str, ref: Ref) -> Pin | None:
        return ref.own_pin or self._new.get((service, str(ref))) or self._pins.get(service, {}).get(str(ref))

    def set(self, service: str, ref: Ref, pin: Pin) -> None:
        if pin != self.get(service, ref):
            self._new[service, str(ref)] = pin

    @property
    def unsaved(self) -> bool:
        return bool(self._new)

    def save(self) -> None:
        """Adds to the file as it is now, so that two runs in one project keep each other's pins."""
        if not self._new:
            return
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            pins = self._read()
            for (service, key), pin in self._new.items():
                pins.setdefault(service, {})[key] = pin
            text = json.dumps({"format": FORMAT, "pins": pins}, indent=2, sort_keys=True) + "\n"
            disk.write(os.path.realpath(self.path), text)
        except Failure as failure:
            raise HostlerError(f"{failure.message} Pins must be kept, so nothing was changed.") from None
        finally:
            os.close(folder)
        self._pins, self._new = pins, {}

    def _read(self) -> dict[str, dict[str, Pin]]:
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
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise Invalid(f"{self.path} cannot be read: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise Invalid(
                f"{self.path} is damaged ({error}). Finish any merge in it, or restore it from version control."
            ) from None
        return pins


def _validate(key: str, pin: Pin) -> None:
    if not (DIGEST if key.startswith("pull ") else COMMIT).fullmatch(pin["id"]):
        raise ValueError(f"the pin of {key} is no commit or digest")
    if not key.startswith("hub "):
        return
    for name, file in pin["files"].items():
        if not (is_inner_path(name) and DIGEST.fullmatch(file["digest"]) and file["size"] >= 0):
            raise ValueError(f"the file {name!r} of {key} has an unsafe name or no hash")
