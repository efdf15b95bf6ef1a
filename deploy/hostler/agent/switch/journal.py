"""Keeps a switch in progress on disk, with a unit that ends it if its job is killed or the power fails."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import disk, documents
from ...shared.failure import Failure
from ..runtime import rotation
from ..state import layout, ledgers
from ..system import jobs, own_code, systemd

if TYPE_CHECKING:
    from ...shared.types.switches import Outcome, Switch

_PATH = ledgers.path_of("journal")
# In the runtime folder, which can be written when the journal's disk cannot. A reboot voids it, as it ends the servers.
_HELD_OVER = f"{layout.RUNTIME}/hostler/held-over.json"
_PROGRAM = f"{layout.STATE}/recover.py"
_UNIT = f"{layout.UNITS}/{jobs.RECOVERY_UNIT}"
_LINK = f"{layout.UNITS}/{systemd.BOOT_TARGET}.wants/{jobs.RECOVERY_UNIT}"
# systemd remembers the unit until its next reload. Without the condition it would fail after every clean switch.
_UNIT_TEXT = """\
[Unit]
Description=End a switch that Hostler left unfinished
ConditionPathExists={program}
StartLimitIntervalSec=0

[Service]
ExecStart={command}
Restart=on-failure
RestartSec=10
"""


def arm() -> None:
    """Installs the recovery. With no journal yet, all that it does is put the servers back in rotation."""
    disk.write(_PROGRAM, own_code.as_job_program())
    command = " ".join(map(systemd.quote, [sys.executable, "-I", "-S", _PROGRAM, jobs.RECOVER]))
    disk.write(_UNIT, _UNIT_TEXT.format(program=_PROGRAM.replace("%", "%%"), command=command))
    disk.put(_LINK, {"link": _UNIT})


def save(switch: Switch) -> None:
    documents.save(_PATH, switch)


def unfinished() -> Switch | None:
    switch: Switch | None = documents.load(_PATH)
    return switch


def hold_over(switch: Switch, outcome: Outcome) -> None:
    """Notes how the servers ended, for a switch whose files cannot be finished now."""
    rotation.put_back()
    with suppress(Failure, OSError):
        documents.save(_HELD_OVER, [switch, outcome])


def held_over() -> tuple[Switch, Outcome] | None:
    held, begun = documents.load(_HELD_OVER), unfinished()
    return (held[0], held[1]) if held and begun and held[0]["id"] == begun["id"] else None


def end() -> None:
    rotation.put_back()
    for path in (_PATH, _HELD_OVER, _LINK, _UNIT, _PROGRAM):
        disk.remove(path)
