"""Finds a service that another account of this host has, with no right to look into that account's home."""

from __future__ import annotations

import os
import pwd
from contextlib import suppress

from ...shared import disk, installed_files
from ..state import layout

_LINGERING = "/var/lib/systemd/linger"
_USER_SLICE = "/sys/fs/cgroup/user.slice"


def other_with(service: str) -> str | None:
    """Hostler turns linger on for each account that it deploys to."""
    for name in disk.names(_LINGERING):
        with suppress(KeyError):
            account = pwd.getpwnam(name)
            if account.pw_uid != layout.UID and (_runs(account.pw_uid, service) or _has_unit(account.pw_dir, service)):
                return name
    return None


def _runs(uid: int, service: str) -> bool:
    """Anybody may see another's cgroups. Quadlet's containers have a part of their unit's for podman itself."""
    manager = f"{_USER_SLICE}/user-{uid}.slice/user@{uid}.service"
    return any(os.path.isdir(f"{manager}/{each}/{service}.service/runtime") for each in disk.names(manager))


def _has_unit(home: str, service: str) -> bool:
    return installed_files.UNIT_MARK in disk.peek(f"{home}/{layout.USER_QUADLETS}/{service}.container")
