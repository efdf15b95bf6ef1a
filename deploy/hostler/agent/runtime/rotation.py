"""Tells gateways which of this host's servers are in rotation.

A systemd socket answers each line from a gateway with the committed servers that no switch or watchdog has taken
out. Their marks are in the runtime folder, so a boot, which starts only what is committed, clears them.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions, commands, disk
from ...shared.failure import Failure
from ...shared.switch_terms import is_headless, names_in_api
from ..state import deployed, layout
from ..system import systemd

if TYPE_CHECKING:
    from ...shared.types.gateways import RotationStatus
    from ...shared.types.progress import Progress

_SOCKET = "hostler-rotation.socket"
UNITS = _SOCKET, "hostler-rotation@.service"
_SOCKET_FILE, _SERVICE_FILE = (f"{layout.UNITS}/{unit}" for unit in UNITS)
_LINK = f"{layout.UNITS}/sockets.target.wants/{_SOCKET}"
_LIST = f"{layout.STATE}/rotation"
_OUT = f"{layout.RUNTIME}/hostler/out"
_BY_WATCHDOG = "watchdog"

# It takes the list and the folder of marks. It starts no program, and does nothing with what it reads.
ANSWERING = (
    'while read -r _; do line="hostler "; while IFS=, read -r name rest; do '
    '[ -e "$2/$name" ] || line="$line $name,$rest"; done <"$1"; echo "$line"; done'
)
_SOCKET_TEXT = """\
[Unit]
Description=Tell gateways which of Hostler's servers are in rotation

[Socket]
ListenStream={listen}
BindIPv6Only=both
Accept=yes
KeepAlive=yes
KeepAliveTimeSec=60
MaxConnections=1024
MaxConnectionsPerSource=16
# A port scan must not turn it off.
TriggerLimitIntervalSec=0
"""
_SERVICE_TEXT = """\
[Unit]
Description=Answer a gateway
CollectMode=inactive-or-failed

[Service]
ExecStart=-{command}
StandardInput=socket
StandardError=null
NoNewPrivileges=yes
# For a line with no end.
LimitDATA=32M
LimitCORE=0
"""


def is_asked() -> bool:
    """Whether a gateway may be sending requests here."""
    return os.path.exists(_SOCKET_FILE)


def status() -> RotationStatus | None:
    if not any(map(os.path.lexists, (_SOCKET_FILE, _SERVICE_FILE, _LINK))):
        return None
    listen = re.search(r"(?m)^ListenStream=(.*)", disk.peek(_SOCKET_FILE))
    unit = systemd.statuses([_SOCKET]).get(_SOCKET)
    is_whole = os.path.exists(_SERVICE_FILE) and os.path.exists(_LINK) and disk.read(_LIST) == _listing()
    return {"listen": listen[1] if listen else "", "is_sound": is_whole and bool(unit and unit["active"] == "active")}


@actions.SET_UP_ROTATION.handler
def set_up(listen: str | None, progress: Progress) -> None:
    """With None, removes the socket."""
    if listen is None:
        return _remove()
    command = " ".join(map(systemd.quote, ["/bin/sh", "-c", ANSWERING, "sh", _LIST, _OUT]))
    disk.write(_LIST, _listing())
    disk.write(_SERVICE_FILE, _SERVICE_TEXT.format(command=command))
    disk.write(_SOCKET_FILE, _SOCKET_TEXT.format(listen=listen))
    disk.put(_LINK, {"link": _SOCKET_FILE})
    systemd.reload()
    if commands.attempt([*systemd.SYSTEMCTL, "restart", "--", _SOCKET]).returncode:
        _remove()
        raise Failure(
            f"This host cannot answer gateways on port {listen.rpartition(':')[2]}. "
            "Stop what holds that port (see `ss -ltnp`), or choose another `rotation_port`."
        )


def _remove() -> None:
    commands.attempt([*systemd.SYSTEMCTL, "stop", "--", _SOCKET, "hostler-rotation@*.service"])
    systemd.forget_failure(_SOCKET)
    for path in (_LINK, _SERVICE_FILE, _LIST, _SOCKET_FILE):
        disk.remove(path)
    systemd.reload()


def _listing() -> str:
    """A line for each server: SERVICE,ADDRESS,PORT,MODEL..."""
    from urllib.parse import quote

    lines, before = [], _listed()
    for name, record in deployed.records().items():
        release = deployed.current_release(name, record) if record["state"] == "running" else None
        if release and (checks := release["checks"]).get("kind") not in ("gateway", "http") and not is_headless(checks):
            models = [
                *names_in_api(checks, name),
                *(checks["adapters"] if checks["adapter_listing"] == "/v1/models" else []),
            ]
            words = [name, checks["address"], str(checks["port"]), *(quote(each, safe="") for each in models)]
            lines.append(",".join(words))
        elif release is None and record["state"] == "running" and name in before:
            lines.append(before[name])  # After a boot, its store may not be mounted yet.
    return "".join(f"{line}\n" for line in lines)


def _listed() -> dict[str, str]:
    return {line.partition(",")[0]: line for line in disk.peek(_LIST).splitlines()}


def take_out(names: list[str]) -> bool:
    """Returns whether any of them was in rotation."""
    fresh = [name for name in names if not os.path.exists(f"{_OUT}/{name}")]
    for name in names:
        disk.put(f"{_OUT}/{name}", {"text": "", "mode": 0o644})
    return any(name in _listed() for name in fresh)


def keep_out(name: str) -> None:
    """For a watchdog. The mark outlasts the switches of other services, and one of this service takes it over."""
    if is_asked():
        disk.put(f"{_OUT}/{name}", {"text": _BY_WATCHDOG, "mode": 0o644})


def let_in(name: str) -> None:
    if disk.peek(f"{_OUT}/{name}") == _BY_WATCHDOG:
        disk.remove(f"{_OUT}/{name}")


def put_back() -> None:
    """For when the servers are settled. A disk that cannot take the new list must not keep them out."""
    with suppress(Failure, OSError):
        if is_asked():
            disk.put(_LIST, {"text": _listing(), "mode": 0o644})
    for name in disk.names(_OUT):
        with suppress(OSError):
            if disk.peek(f"{_OUT}/{name}") != _BY_WATCHDOG:
                os.unlink(f"{_OUT}/{name}")
