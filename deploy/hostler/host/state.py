"""Hostler's memory on a host: JSON documents that carry a format version."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from . import disk, layout
from .failure import Failure

if TYPE_CHECKING:
    from .shapes import FileState, Record, Release

FORMAT = 1


def path_of(name: str) -> str:
    return f"{layout.STATE}/{name}.json"


def load(path: str) -> Any:
    text = disk.read(path)
    if text is None:
        return None
    try:
        document = json.loads(text)
        if document["format"] > FORMAT:
            raise Failure(
                f"{path} has format {document['format']}, and this Hostler reads up to {FORMAT}. Upgrade Hostler."
            )
        return document["data"]
    except (ValueError, KeyError, TypeError):
        raise Failure(f"{path} is damaged. Restore it from a backup, or move it away and apply again.") from None


def as_file(data: Any) -> FileState:
    return {"text": json.dumps({"format": FORMAT, "data": data}, indent=1) + "\n", "mode": 0o600}


def save(path: str, data: Any) -> None:
    file = as_file(data)
    disk.write(path, file["text"], file["mode"])


def ledger(name: str) -> dict[str, Any]:
    return load(path_of(name)) or {}


@contextmanager
def editing(name: str) -> Iterator[dict[str, Any]]:
    """A ledger, locked against the jobs that run beside this one and saved at the end."""
    with exclusive(f"{layout.STATE}/{name}.lock"):
        entries = ledger(name)
        yield entries
        save(path_of(name), entries)


def create_folder() -> None:
    disk.make_folder(layout.STATE)
    os.chmod(layout.STATE, 0o700)


@contextmanager
def exclusive(path: str) -> Iterator[None]:
    disk.make_folder(os.path.dirname(path))
    with open(path, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_locked(path: str) -> bool:
    try:
        with open(path) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def services() -> list[str]:
    return [name[: -len(".json")] for name in disk.own_names(f"{layout.STATE}/services") if name.endswith(".json")]


def record(service: str) -> Record | None:
    found: Record | None = load(path_of(f"services/{service}"))
    return found


def releases_made(service: str) -> set[str]:
    """The releases that this host's own records show it to have put in a store."""
    found = record(service)
    made = {found["release"], *found["passed"], *found["rejected"]} if found else set()
    for entry in load(path_of(f"history/{service}")) or []:
        made |= {entry["release"], entry["previous"]}
    return {release for release in made if release}


def release_file(store: str, service: str, release_id: str) -> str:
    return f"{layout.release_folder(store, service, release_id)}/release.json"


def release(store: str, service: str, release_id: str) -> Release | None:
    found: Release | None = load(release_file(store, service, release_id))
    return found


def current_release(service: str, record: Record | None) -> Release | None:
    return release(record["store"], service, record["release"]) if record and record["release"] else None
