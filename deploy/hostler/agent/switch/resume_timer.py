"""The timer that ends stops for a time. A host has one, for as long as any of its records has a deadline."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from ...shared import commands, disk
from ...shared.switch_terms import deadline_of, in_utc
from ..state import deployed, layout
from ..system import jobs, own_code, systemd

if TYPE_CHECKING:
    from ...shared.types.switches import Switch

_PROGRAM = f"{layout.STATE}/resume.py"
_TIMER = "hostler-resume.timer"
UNITS = _TIMER, "hostler-resume.service"
_TIMER_FILE, _SERVICE_FILE = (f"{layout.UNITS}/{unit}" for unit in UNITS)
_LINK = f"{layout.UNITS}/timers.target.wants/{_TIMER}"
_TIMER_TEXT = """\
[Unit]
Description=End the stops that were made with `hostler stop --for`

[Timer]
# For a deadline that has passed while the host was off.
OnActiveSec=1
{deadlines}
AccuracySec=1s
"""
_SERVICE_TEXT = """\
[Unit]
Description=Start the services whose stop has run out
StartLimitIntervalSec=0

[Service]
ExecStart={command}
Restart=on-failure
RestartSec=15
SyslogIdentifier=hostler-resume
"""


def equip(switch: Switch) -> None:
    """Leaves this process's code for the timer. A recovery, which may be what commits the switch, has too little."""
    if os.path.exists(_PROGRAM) or any(map(deadline_of, switch["records"].values())):
        disk.write(_PROGRAM, own_code.as_job_program())


def follow_records() -> None:
    """It can be repeated."""
    deadlines = sorted(set(filter(None, map(deadline_of, deployed.records().values()))))
    if deadlines:
        _install(deadlines)
    else:
        _remove()


def _install(deadlines: list[float]) -> None:
    command = " ".join(map(systemd.quote, [sys.executable, "-I", "-S", _PROGRAM, jobs.RESUME]))
    disk.write(_TIMER_FILE, _TIMER_TEXT.format(deadlines="\n".join(f"OnCalendar={in_utc(each)}" for each in deadlines)))
    disk.write(_SERVICE_FILE, _SERVICE_TEXT.format(command=command))
    disk.put(_LINK, {"link": _TIMER_FILE})
    systemd.reload()
    commands.run([*systemd.SYSTEMCTL, "restart", "--", _TIMER])


def _remove() -> None:
    """Its service is not stopped, as it may be this very process. With nothing due, it ends by itself."""
    if os.path.exists(_TIMER_FILE):
        commands.attempt([*systemd.SYSTEMCTL, "stop", "--", _TIMER])
        for path in (_LINK, _SERVICE_FILE, _TIMER_FILE):
            disk.remove(path)
        systemd.reload()
    disk.remove(_PROGRAM)
