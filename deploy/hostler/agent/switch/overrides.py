"""Runs a unit from a definition that lasts for this boot only, so that a power cut undoes it."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import disk
from ...shared.failure import Failure
from ..runtime import generator, kept_logs, unit_files
from ..state import layout

if TYPE_CHECKING:
    from ...shared.types.switches import Server

# A server on trial that dies has failed. Restart loops have wedged GPUs.
_NO_RESTART = "\n[Service]\nRestart=no\n"


def install(server: Server) -> None:
    unit = server["unit"]
    remove(unit)
    kept_logs.forget(unit)
    fragment = server["fragment"]
    if fragment is None:
        with suppress(Failure, OSError):  # A restore must not fail just because its log cannot be kept.
            _keep_log_of_installed(server)
        return
    if kept_logs.are_needed(fragment):
        fragment = kept_logs.start(unit, fragment)
    # An empty drop-in here disables one of the same name in any other folder.
    hidden = {os.path.basename(path): "" for path in unit_files.systemd_dropins(unit)}
    for name, text in {**hidden, **server["dropins"]}.items():
        disk.write(f"{layout.OVERRIDES}/{unit}.d/{name}", unit_files.OVERRIDE_MARK + text)
    disk.write(f"{layout.OVERRIDES}/{unit}", unit_files.OVERRIDE_MARK + fragment + _NO_RESTART)


def _keep_log_of_installed(server: Server) -> None:
    """Makes a release log to a file when it is restored from its installed unit."""
    unit, name = server["unit"], server["container"] or ""
    installed = disk.peek(layout.unit_file(name))
    if server["release"] and server["release"] in installed and kept_logs.are_needed(""):
        commands = re.findall(r"(?m)^ExecStart=.*", generator.convert(name, installed))
        text = kept_logs.start(unit, "\n".join(["[Service]", "ExecStart=", *commands, ""]))
        disk.write(f"{layout.OVERRIDES}/{unit}.d/00-hostler-log.conf", unit_files.OVERRIDE_MARK + text)


def exists(unit: str) -> bool:
    return _is_ours(f"{layout.OVERRIDES}/{unit}")


def remove(unit: str) -> None:
    folder = f"{layout.OVERRIDES}/{unit}.d"
    for path in [f"{layout.OVERRIDES}/{unit}", *(f"{folder}/{name}" for name in disk.names(folder))]:
        if _is_ours(path):
            disk.put(path, None)


def _is_ours(path: str) -> bool:
    return disk.peek(path).startswith(unit_files.OVERRIDE_MARK)
