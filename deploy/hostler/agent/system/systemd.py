"""The service manager of this scope: the system's for root, else the user's."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ...shared import commands
from ..state import layout

if TYPE_CHECKING:
    from ...shared.types.hosts import UnitStatus

SCOPE = [] if layout.ROOTFUL else ["--user"]
SYSTEMCTL = ["systemctl", *SCOPE]
BOOT_TARGET = "multi-user.target" if layout.ROOTFUL else "default.target"
_PROPERTIES = (
    "LoadState,ActiveState,SubState,NRestarts,Result,FragmentPath,SourcePath,DropInPaths,UnitFileState,"
    "InvocationID,ControlGroup"
)


def is_up() -> bool:
    """A user without linger has no manager, unless the login started one."""
    return layout.ROOTFUL or os.path.exists(f"{layout.RUNTIME}/systemd/private")


def statuses(units: list[str]) -> dict[str, UnitStatus]:
    if not units or not is_up():
        return {}
    output = commands.run([*SYSTEMCTL, "show", f"--property={_PROPERTIES}", "--", *units], timeout=15)
    return dict(zip(units, map(_parse_status, output.strip().split("\n\n"))))


def status(unit: str) -> UnitStatus:
    return statuses([unit])[unit]


def _parse_status(block: str) -> UnitStatus:
    values = dict(line.partition("=")[::2] for line in block.splitlines())
    return {
        "load": values["LoadState"],
        "active": values["ActiveState"],
        "sub": values["SubState"],
        "restarts": int(values.get("NRestarts") or 0),
        "result": values.get("Result", ""),
        "fragment": values.get("FragmentPath", ""),
        "source": values.get("SourcePath", ""),
        "dropins": _split_paths(values.get("DropInPaths", "")),
        "enabled": values.get("UnitFileState", ""),
        "invocation": values.get("InvocationID", ""),
        "cgroup": values.get("ControlGroup", ""),
    }


def _split_paths(text: str) -> list[str]:
    if '"' not in text:
        return text.split()
    import shlex

    return shlex.split(text)


def reload() -> None:
    commands.run([*SYSTEMCTL, "daemon-reload"], timeout=120)


def forget_failure(unit: str) -> None:
    """Also resets the start limit and the count of restarts."""
    commands.attempt([*SYSTEMCTL, "reset-failed", "--", unit])


def quote(word: str) -> str:
    """For a word of a unit's command."""
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%").replace("$", "$$") + '"'
