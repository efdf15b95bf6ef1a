"""What `status` says under a row about a wedged server and its watchdog."""

from ..plan import watching
from ..shared.types.hosts import Overview

_STALLED = "It has work to do, and its counters stand still. It is wedged, or in one long step; `hostler check` tells."
_LEADS = {
    "missed": "Its watchdog gets no answer.",
    "restarting": "Its watchdog is restarting it.",
    "failing": "It keeps failing.",
    "blind": "Its watchdog cannot judge it.",
}


def of(overview: Overview) -> list[str]:
    notes = [_STALLED] if overview["state"] == "stalled" else []
    if not (watchdog := overview["watchdog"]):
        return notes
    if lead := _LEADS.get(watchdog["state"]):
        notes.append(f"{lead} {watchdog['detail']}")
    if restart := watching.recent_restart(watchdog):
        notes.append(f"Its watchdog {restart}.")
    return notes
