"""The service that a watchdog looks after, as one round has found it, and the notes that it keeps on it."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from ..runtime import podman, rotation
from ..state import deployed, ledgers, lock, measurements, watchdogs
from ..switch import journal
from ..system import systemd
from . import events, pausing

if TYPE_CHECKING:
    from ...shared.types.hosts import Container
    from ...shared.types.releases import Figures, Record, Release
    from ...shared.types.watchdogs import Notes, WatchdogState


class Ward:
    def __init__(self, declared_name: str, record: Record, release: Release) -> None:
        self._declared_name, self.record, self.release = declared_name, record, release
        self.name = release["service"]
        self.unit = f"{self.name}.service"
        self.container: Container | None = None
        self.notes = watchdogs.notes(self.name, record["generation"]) or _fresh(record["generation"])

    def turn_to(self, container: Container | None) -> None:
        """What was noted of another container no longer holds."""
        self.container, notes, proof = container, self.notes, self.record["proof"]
        if (found := container["id"] if container else None) != notes["container"]:
            notes["container"], notes["misses"], notes["tokens"], notes["was_spared"] = found, 0, None, False
            notes["has_loaded"], notes["gathered_at"] = bool(found and proof and proof["container"] == found), None

    def note(self, state: WatchdogState, detail: str) -> None:
        self.notes["state"], self.notes["detail"], self.notes["looked_at"] = state, detail, time.monotonic()
        watchdogs.save(self.name, self.notes)

    def note_well(self, figures: Figures | None = None, lost: str = "") -> None:
        notes = self.notes
        notes["has_loaded"], notes["owes_proof"], notes["misses"] = True, False, 0
        notes["passes"] += 1
        if notes["passes"] >= pausing.WELL_ROUNDS:
            notes["strikes"] = 0
        rotation.let_in(self.name)
        self.note("ok", "")
        events.recovered(self.release, figures, lost)

    def give_up_judging(self, why: str) -> None:
        """With no verdict, it is not kept from its clients either."""
        self.notes["misses"] = 0
        rotation.let_in(self.name)
        self.note("blind", why)

    def concealed(self, text: str) -> str:
        return events.concealed(self.release, [text])[0]

    def is_switching(self) -> bool:
        """Whichever service it is for: a load beside this server may be what slows it."""
        if lock.holder():
            return True
        # On a full disk the journal stays for as long as it takes, though the servers are settled.
        held = journal.held_over()
        return bool(held[1]["restore_error"]) if held else os.path.exists(ledgers.path_of("journal"))

    def is_out_of_its_hands(self) -> bool:
        """Since the round began, a switch has come or the watchdog has been turned off."""
        record, settings = deployed.record(self.name), watchdogs.installed()
        is_watched = settings is not None and self._declared_name in settings["services"]
        return self.is_switching() or not (is_watched and record and record["generation"] == self.record["generation"])

    def has_moved_on(self) -> bool:
        """Whether what the round has found out is void, also because the server has stopped or is stopping."""
        if measurements.is_under_way():
            return True
        if self.is_out_of_its_hands() or systemd.status(self.unit)["active"] != "active":
            return True
        now = podman.container(self.name)
        return not (now and now["running"] and now["id"] == self.notes["container"])


def _fresh(generation: int) -> Notes:
    return {
        "generation": generation,
        "state": "waiting",
        "detail": "",
        "looked_at": 0,
        "crashes": None,
        "strikes": 0,
        "passes": 0,
        "restarted_at": 0,
        "owes_start": False,
        "owes_proof": False,
        "container": None,
        "has_loaded": False,
        "gathered_at": None,
        "misses": 0,
        "tokens": None,
        "was_spared": False,
    }
