"""systemd deals with a server that dies, so the watchdog only tells of it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...shared.switch_terms import is_headless
from ..observe import last_lines
from . import events

if TYPE_CHECKING:
    from ...shared.types.hosts import ServiceStatus, UnitStatus
    from .ward import Ward

_CRASHES_OF_A_LOOP = 3


def notice(ward: Ward, unit: UnitStatus, service: ServiceStatus, every: float) -> None:
    seen, ward.notes["crashes"] = ward.notes["crashes"], unit["restarts"]
    if is_headless(ward.release["checks"]) or events.is_failing(ward.name):
        return  # A group's head speaks for all of its nodes.
    # With no earlier count, only a server that has just come back is news.
    is_new = unit["restarts"] > (seen or 0) and (seen is not None or (service["uptime"] or 0) < every)
    if unit["result"] == "start-limit-hit":
        events.failing(ward.release, "systemd has given up on it.", last_lines.of(ward.unit, None, 0))
    elif is_new and (events.is_open(ward.name) or service["crashes"] >= _CRASHES_OF_A_LOOP):
        events.failing(ward.release, "It crashes again and again.", last_lines.of(ward.unit, None, 0))
    elif is_new:
        events.crashed(ward.release)
