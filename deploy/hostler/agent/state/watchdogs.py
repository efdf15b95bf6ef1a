"""The watchdogs' settings, and the notes that each keeps from one round to the next."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...shared import disk, documents
from . import layout, ledgers

if TYPE_CHECKING:
    from ...shared.types.watchdogs import InstalledWatch, Notes

PROGRAM = f"{layout.STATE}/watchdog.py"
SETTINGS = ledgers.path_of("watchdog")
# In RAM, so that a round writes to no disk and works on a full one.
FOLDER = f"{layout.RUNTIME}/hostler/watchdog"


def installed() -> InstalledWatch | None:
    found: InstalledWatch | None = documents.load(SETTINGS)
    return found


def units_of(service: str) -> tuple[str, str]:
    """Its timer, and the unit of a round."""
    return f"hostler-watchdog-{service}.timer", f"hostler-watchdog-{service}.service"


def link_of(service: str) -> str:
    """What starts its timer at boot."""
    return f"{layout.UNITS}/timers.target.wants/{units_of(service)[0]}"


def notes(service: str, generation: int) -> Notes | None:
    """None if there are none since the service's last switch."""
    found: Notes | None = documents.load(_path(service))
    return found if found and found["generation"] == generation else None


def save(service: str, noted: Notes) -> None:
    documents.save(_path(service), noted)


def forget(service: str) -> None:
    disk.remove(_path(service))


def _path(service: str) -> str:
    return f"{FOLDER}/notes/{service}.json"
