"""Each service's measurements with the releases that they are of, and whether one is being taken."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ...shared import disk, documents, file_locks
from ...shared.failure import Failure
from . import layout, ledgers

if TYPE_CHECKING:
    from ...shared.types.measurements import KeptMeasurement, Measurement
    from ...shared.types.switches import Switch

_MOST_ENTRIES, _MOST_CHARACTERS = 100, 500_000
# In RAM, so that a full disk does not keep a server from being measured.
_LOCKS = f"{layout.RUNTIME}/hostler/measuring"


def _path(service: str) -> str:
    return ledgers.path_of(f"measurements/{service}")


def read(service: str) -> list[KeptMeasurement]:
    """Oldest first."""
    return documents.load(_path(service)) or []


def readable(service: str) -> list[KeptMeasurement]:
    """A damaged file must not stand in the way of a rollback. The next measurement reports it."""
    try:
        return read(service)
    except Failure:
        return []


def keep(service: str, release: str, measurement: Measurement) -> None:
    _add(service, [{**measurement, "release": release}])


def _add(service: str, added: list[KeptMeasurement]) -> None:
    with file_locks.exclusive(f"{_LOCKS}/editing"):
        entries = [*(each for each in read(service) if each not in added), *added][-_MOST_ENTRIES:]
        while len(entries) > 1 and len(json.dumps(entries)) > _MOST_CHARACTERS:
            del entries[0]
        documents.save(_path(service), entries)


def follow(switch: Switch) -> None:
    """For a committed switch: they move with a renamed service, and go with a removed one. It can be repeated."""
    with suppress(Failure, OSError):  # They are not worth holding up a commit.
        for name, former in switch.get("renamed_services", {}).items():
            if entries := read(former):
                _add(name, entries)
                disk.remove(_path(former))
        for name, record in switch["records"].items():
            if record["release"] is None and switch["action"] == "apply":
                disk.remove(_path(name))


def is_under_way() -> bool:
    return file_locks.is_locked(f"{_LOCKS}/under-way")


@contextmanager
def under_way() -> Iterator[None]:
    """One at a time on a host, as its servers may share a GPU."""
    if is_under_way():
        raise Failure("Another `hostler bench` is measuring on this host. Run again when that has ended.")
    with file_locks.exclusive(f"{_LOCKS}/under-way"):
        yield
