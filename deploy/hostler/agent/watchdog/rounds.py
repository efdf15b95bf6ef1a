"""One round of a watchdog: decides whether the server is wedged, and whether to restart it now."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared.failure import Failure
from ...shared.smoke.exchanges import Loading
from ...shared.smoke.patience import Busy
from ...shared.switch_terms import is_headless
from ..observe import last_lines, life_signs, load, local_http, services
from ..runtime import outbox, podman, rotation
from ..state import deployed, watchdogs
from ..system import ports, processes, systemd
from . import events, pausing, restarting
from .ward import Ward

if TYPE_CHECKING:
    from ...shared.types.hosts import ServiceStatus, UnitStatus
    from ...shared.types.watchdogs import Schedule

_GAUGE_SECONDS = 1.0
# For a sign of work for clients, before the server is asked.
_GLANCE_SECONDS = 2.0
_CRASHES_OF_A_LOOP = 3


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
        else:
            self._tend()

    def _tend(self) -> None:
        ward = self.ward
        restarting.resume(ward)
        unit = systemd.status(ward.unit)
        service = services.observe(ward.name, unit, podman.container(ward.name))
        container = service["container"]
        self._notice_crashes(unit, service)
        is_up = unit["active"] == "active" and container is not None and container["running"]
        ward.turn_to(container if is_up else None)
        if not is_up:
            ward.note("waiting", "It does not run.")
        elif not service["genuine"]:
            ward.give_up_judging("What runs is not the installed release. Run `hostler apply`.")
        elif self._awaits_its_nodes():
            self._note_gathering(service["uptime"] or 0)
        elif self._is_wedged(service["uptime"] or 0):
            self._heal()

    def _awaits_its_nodes(self) -> bool:
        """A head's entrypoint listens for them on the port after the group's, and loads only when all have come."""
        node = self.checks["node"]
        if node is None or node["rank"] or self.notes["has_loaded"]:
            return False
        return any(port == node["port"] + 1 for _, port, _, _ in ports.listeners())

    def _note_gathering(self, uptime: float) -> None:
        self.notes["gathered_at"] = time.monotonic()
        self.ward.note("waiting", "It waits for its other nodes.")
        if uptime > self.checks["load_timeout"]:
            events.failing(self.ward.release, "One of its other nodes stays away; `hostler status` names it.", [])

    def _notice_crashes(self, unit: UnitStatus, service: ServiceStatus) -> None:
        """systemd deals with these, so they are only told of. A group's head speaks for all of its nodes."""
        ward = self.ward
        seen, self.notes["crashes"] = self.notes["crashes"], unit["restarts"]
        # With no earlier count, only a server that has just come back is news.
        is_new = unit["restarts"] > (seen or 0) and (
            seen is not None or (service["uptime"] or 0) < self.schedule["every"]
        )
        if not (is_new or unit["active"] == "failed") or is_headless(self.checks) or events.is_failing(ward.name):
            return
        if unit["active"] == "failed":
            # A stop by hand that had to kill the server leaves its unit failed too.
            if unit["result"] == "start-limit-hit":
                events.failing(ward.release, "systemd has given up on it.", last_lines.of(ward.unit, None, 0))
        elif events.is_open(ward.name) or service["crashes"] >= _CRASHES_OF_A_LOOP:
            events.failing(ward.release, "It crashes again and again.", last_lines.of(ward.unit, None, 0))
        else:
            events.crashed(ward.release)

    def _is_wedged(self, uptime: float) -> bool:
        ward, notes, failures = self.ward, self.notes, self.schedule["failures"]
        due, spacing = time.monotonic(), pausing.between_probes(self.schedule, notes["was_spared"])
        loading_for = uptime if notes["gathered_at"] is None else due - notes["gathered_at"]
        may_be_loading = loading_for < self.checks["load_timeout"]
        while True:
            failure = self._look(may_be_loading and not notes["has_loaded"])
            if ward.has_moved_on():
                return False
            if failure is None:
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
            if self._serves_clients_until(due):
                break
            if ward.has_moved_on():
                return False
        ward.note_well()
        return False

    def _serves_clients_until(self, due: float) -> bool:
        """The wait between two misses is watched too, since one finished answer may be the only sign in minutes."""
        seconds = max(due - time.monotonic(), 0)
        if is_headless(self.checks) or self.notes["owes_proof"]:
            time.sleep(seconds)
            return False
        return seconds > 0 and life_signs.serves_clients(self.checks, seconds)

    def _look(self, is_starting: bool) -> Failure | None:
        notes, container = self.notes, self.ward.container
        notes["was_spared"] = False
        if is_headless(self.checks):
            # It has no port. Its head's watchdog judges the group, but cannot end a node that takes no notice.
            notes["has_loaded"] = True
            return (
                Failure("Its processes are frozen.") if container and processes.are_frozen(container["pid"]) else None
            )
        if is_starting and not life_signs.is_loaded(self.checks):
            return Failure("It does not list its models.")
        try:
            self._require_life()
        except Failure as failure:
            notes["has_loaded"] |= not isinstance(failure, Loading)
            return failure
        return None

    def _require_life(self) -> None:
        notes, checks = self.notes, self.checks
        if notes["owes_proof"]:
            with suppress(Busy):
                local_http.SmokeClient(checks, self.ward.name, lambda step, detail: None).smoke_check()
            return
        gauges, earlier = load.Reader(checks), notes["tokens"]
        reading = gauges.read(_GAUGE_SECONDS)
        notes["tokens"] = reading["tokens"] if reading else None
        if reading and reading["is_asleep"]:
            return
        if not notes["misses"]:
            # Asking would cost a client's cached prompt its place, on a server with one slot.
            has_worked = None not in (earlier, notes["tokens"]) and earlier != notes["tokens"]
            notes["was_spared"] = has_worked and pausing.can_catch_up(self.schedule)
            is_idle = reading is not None and reading["running"] == 0
            if notes["was_spared"] or (not is_idle and life_signs.serves_clients(checks, _GLANCE_SECONDS)):
                return
        life_signs.require(checks)
        reading = gauges.read(_GAUGE_SECONDS)  # Its own token is no work for a client.
        notes["tokens"] = reading["tokens"] if reading else None

    def _heal(self) -> None:
        ward, notes = self.ward, self.notes
        if (left := pausing.left(notes, self.schedule, time.monotonic())) > 0:
            rotation.keep_out(ward.name)
            why = f"It is wedged again after {notes['strikes']} restarts in a row. {notes['detail']}"
            events.failing(ward.release, why, last_lines.of(ward.unit, ward.name, 0))
            ward.note("failing", f"Restarts have not helped, so the next is in {left:.0f} s. {notes['detail']}")
        else:
            restarting.restart(ward)
