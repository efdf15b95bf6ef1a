"""Puts the watchdogs' timers, their program and the hook's URL in place. No server is touched."""

from __future__ import annotations

import sys
from hashlib import sha256
from typing import TYPE_CHECKING

from ...shared import actions, commands, disk, documents
from ..runtime import outbox, rotation, secrets
from ..state import deployed, layout, watchdogs
from ..system import own_code, systemd

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.watchdogs import Schedule, WatchOrder

# A timer does not fire while its unit runs, so rounds never overlap.
_TIMER_TEXT = """\
[Unit]
Description=Look at {name} every {every:g} s

[Timer]
OnActiveSec=1
OnUnitActiveSec={every:.3f}
AccuracySec=100ms
"""
_ROUND_TEXT = """\
[Unit]
Description=Restart {name} if it is wedged
StartLimitIntervalSec=0

[Service]
ExecStart={command}
# The journal gets what it does, and not the start and end of each round.
SyslogLevel=notice
LogLevelMax=notice
SyslogIdentifier=hostler-watchdog
"""


@actions.SET_UP_WATCHDOGS.handler
def set_up(order: WatchOrder, progress: Progress) -> None:
    settings, before = order["settings"], watchdogs.installed()
    if settings["hook"] and order["url"]:
        secrets.create({settings["hook"]: order["url"]})
    is_wanted = bool(settings["services"] or settings["hook"])
    texts = {watchdogs.PROGRAM: own_code.as_watchdog_program()} if is_wanted else {}
    for name, schedule in settings["services"].items():
        texts.update(_units(name, schedule))
    for path, text in texts.items():
        disk.put(path, {"text": text, "mode": 0o644})
    for name in before["services"] if before else ():
        if name not in settings["services"]:
            _remove(name)
    hashes = {path: sha256(text.encode()).hexdigest() for path, text in texts.items()}
    if is_wanted:
        documents.save(watchdogs.SETTINGS, {**settings, "files": hashes})
    else:
        disk.remove(watchdogs.PROGRAM)
        disk.remove(watchdogs.SETTINGS)
    if before and before["hook"] and before["hook"] != settings["hook"]:
        secrets.remove([before["hook"]])
        disk.remove(outbox.LAST_ERROR)
    _start(list(settings["services"]))


def _units(name: str, schedule: Schedule) -> dict[str, str]:
    timer, unit = watchdogs.units_of(name)
    command = " ".join(map(systemd.quote, [sys.executable, "-I", "-S", watchdogs.PROGRAM, name]))
    return {
        f"{layout.UNITS}/{timer}": _TIMER_TEXT.format(name=name, every=schedule["every"]),
        f"{layout.UNITS}/{unit}": _ROUND_TEXT.format(name=name, command=command),
    }


def _start(names: list[str]) -> None:
    for name in names:
        disk.put(watchdogs.link_of(name), {"link": f"{layout.UNITS}/{watchdogs.units_of(name)[0]}"})
    systemd.reload()
    for timer, unit in map(watchdogs.units_of, names):
        systemd.forget_failure(unit)
        commands.run([*systemd.SYSTEMCTL, "restart", "--", timer])


def _remove(name: str) -> None:
    """A round that is under way is left to end, since it may have stopped the server and be about to start it."""
    timer, unit = watchdogs.units_of(name)
    commands.attempt([*systemd.SYSTEMCTL, "stop", "--", timer])
    systemd.forget_failure(unit)
    for path in (watchdogs.link_of(name), f"{layout.UNITS}/{timer}", f"{layout.UNITS}/{unit}"):
        disk.remove(path)
    watchdogs.forget(deployed.present_name(name))
    rotation.let_in(deployed.present_name(name))
