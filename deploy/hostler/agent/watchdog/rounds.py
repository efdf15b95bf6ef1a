"""One round of a watchdog: decides whether the server is wedged, and whether to restart it now."""

from __future__ import annotations

import time
from contextlib import closing
from typing import TYPE_CHECKING

from ...shared.failure import Failure
from ...shared.switch_terms import is_headless
from ..observe import last_lines, life_signs, services
from ..runtime import outbox, podman, rotation
from ..state import deployed, measurements, watchdogs
from ..system import systemd
from . import crashes, events, looking, pausing, restarting
from .ward import Ward

if TYPE_CHECKING:
    from ...shared.types.watchdogs import Schedule


def make(declared_name: str) -> None:
    settings, name = watchdogs.installed(), deployed.present_name(declared_name)
    schedules = settings["services"] if settings else {}
    record = deployed.record(name)
    is_its_own = declared_name in schedules and (name == declared_name or name not in schedules)
    if not (is_its_own and record and (release := deployed.current_release(name, record))):
        return
    outbox.send_leftovers()
    ward = Ward(declared_name, record, release)
    try:
        Round(ward, schedules[declared_name]).run()
    except (Failure, OSError) as error:
        ward.note("blind", Failure.of(error).message)


class Round:
    def __init__(self, ward: Ward, schedule: Schedule) -> None:
        self.ward, self.notes, self.schedule = ward, ward.notes, schedule
        self.checks = ward.release["checks"]

    def run(self) -> None:
        ward = self.ward
        if ward.record["state"] != "running":
            ward.note("waiting", "It is meant to be stopped.")
        elif ward.is_switching():
            ward.note("waiting", "A switch is under way.")
        elif measurements.is_under_way():
            # Its long prompts can keep a sound server silent, and a probe would be in its figures.
            ward.note("waiting", "`hostler bench` is measuring.")
        else:
            self._tend()

    def _tend(self) -> None:
        ward = self.ward
        restarting.resume(ward)
        unit = systemd.status(ward.unit)
        service = services.observe(ward.name, unit, podman.container(ward.name))
        container = service["container"]
        crashes.notice(ward, unit, service, self.schedule["every"])
        is_up = unit["active"] == "active" and container is not None and container["running"]
        ward.turn_to(container if is_up else None)
        if not is_up:
            ward.note("waiting", "It does not run.")
        elif not service["genuine"]:
            ward.give_up_judging("What runs is not the installed release. Run `hostler apply`.")
        elif looking.awaits_its_nodes(ward):
            self._note_gathering(service["uptime"] or 0)
        else:
            with closing(life_signs.Vigil(self.checks)) as vigil:
                is_wedged = self._is_wedged(service["uptime"] or 0, vigil)
            if is_wedged:
                self._heal()

    def _note_gathering(self, uptime: float) -> None:
        self.notes["gathered_at"] = time.monotonic()
        self.ward.note("waiting", "It waits for its other nodes.")
        if uptime > self.checks["load_timeout"]:
            events.failing(self.ward.release, "One of its other nodes stays away; `hostler status` names it.", [])

    def _is_wedged(self, uptime: float, vigil: life_signs.Vigil) -> bool:
        ward, notes, failures = self.ward, self.notes, self.schedule["failures"]
        due, spacing = time.monotonic(), pausing.between_probes(self.schedule, notes["was_spared"])
        loading_for = uptime if notes["gathered_at"] is None else due - notes["gathered_at"]
        may_be_loading = loading_for < self.checks["load_timeout"]
        while True:
            failure = looking.find_fault(ward, may_be_loading, pausing.can_catch_up(self.schedule))
            if ward.has_moved_on():
                return False
            if failure is None or vigil.outweighs(failure):
                break
            if may_be_loading and not notes["has_loaded"]:
                ward.note("waiting", "It is loading.")
                return False
            if life_signs.is_refusal(failure):
                ward.give_up_judging(ward.concealed(failure.message))
                return False
            notes["misses"], notes["passes"] = notes["misses"] + 1, 0
            tally = f"{notes['misses']} of {failures}" if notes["misses"] < failures else notes["misses"]
            ward.note("missed", f"Misses in a row: {tally}. {ward.concealed(failure.message)}")
            if notes["misses"] >= failures:
                return True
            due += spacing
            if is_headless(self.checks) or notes["owes_proof"]:
                time.sleep(max(due - time.monotonic(), 0))
            elif vigil.sees_work_by(due):
                break
            if ward.has_moved_on():
                return False
        ward.note_well()
        return False

    def _heal(self) -> None:
        ward, notes = self.ward, self.notes
        if (left := pausing.left(notes, self.schedule, time.monotonic())) > 0:
            rotation.keep_out(ward.name)
            why = f"It is wedged again after {notes['strikes']} restarts in a row. {notes['detail']}"
            events.failing(ward.release, why, last_lines.of_wedged(ward.unit, ward.name, 0))
            ward.note("failing", f"Restarts have not helped, so the next is in {left:.0f} s. {notes['detail']}")
        else:
            restarting.restart(ward)
