"""What has befallen each service between switches. It is kept apart from them, which it must not crowd out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...shared import disk, documents, file_locks
from ...shared.failure import Failure
from . import ledgers, watchdogs

if TYPE_CHECKING:
    from ...shared.types.watchdogs import Incidents

_MOST_ENTRIES = 100


def _paths(service: str) -> tuple[str, str]:
    """On disk, and in RAM for as long as the disk cannot be written."""
    return ledgers.path_of(f"incidents/{service}"), f"{watchdogs.FOLDER}/incidents/{service}.json"


def read(service: str) -> Incidents:
    lasting, held_over = _paths(service)
    found: Incidents | None = documents.load(held_over) or documents.load(lasting)
    return found or {"open": None, "restarts": 0, "restarted_at": None, "entries": []}


@contextmanager
def editing(service: str) -> Iterator[Incidents]:
    lasting, held_over = _paths(service)
    with file_locks.exclusive(f"{watchdogs.FOLDER}/incidents.lock"):
        found = read(service)
        yield found
        found["entries"] = found["entries"][-_MOST_ENTRIES:]
        try:
            documents.save(lasting, found)
        except (Failure, OSError):
            documents.save(held_over, found)
        else:
            disk.remove(held_over)
