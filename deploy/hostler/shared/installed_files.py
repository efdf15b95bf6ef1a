"""A release's unit and entrypoint, as they are on a host."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .types.releases import FileState, Release, State

UNIT_MODE = 0o644
ENTRYPOINT_MODE = 0o755
# Every unit that Hostler writes sets this label, whatever template it came from.
UNIT_MARK = "io.hostler.release="
# Under the runtime folder. A unit notes its crashes here, a file for each.
STARTS = "hostler/starts"


def installed_unit(release: Release, state: State) -> FileState:
    """A stopped service has no [Install] section, so a reboot does not start it."""
    text = release["unit"]
    if state != "running":
        text = re.sub(r"(?ms)^\[Install\]$.*?(?=^\[|\Z)", "", text).rstrip("\n") + "\n"
    return {"text": text, "mode": UNIT_MODE}


def installed_entrypoint(release: Release) -> FileState:
    return {"text": release["entrypoint"], "mode": ENTRYPOINT_MODE}
