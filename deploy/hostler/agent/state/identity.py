"""Keeps hosts that share a home folder from taking each other's state and units for their own."""

from __future__ import annotations

import os
from hashlib import sha256
from typing import Any

from ...shared import disk
from ...shared.failure import Failure
from . import layout

_SHARED = ("nfs", "nfs4", "cifs", "smb3", "lustre", "gpfs", "ceph", "beegfs", "wekafs", "fuse.glusterfs", "virtiofs")


def own() -> str:
    return sha256(b"hostler " + disk.peek("/etc/machine-id").encode()).hexdigest()[:16]


def require_own(noted: dict[str, Any]) -> None:
    """`noted` is the ledger `host`. On a local disk, another ID only means a cloned host."""
    if noted.get("machine") not in (None, own()) and is_on_network(layout.STATE):
        raise Failure(
            f"{layout.STATE} is on a shared file system and belongs to another host, whose units this one would "
            "overwrite. Set `rootful: true` for this host, or use an SSH user with a local home."
        )


def is_on_network(path: str) -> bool:
    return _file_system(path) in _SHARED


def _file_system(path: str) -> str:
    mounts = {row[1].rstrip("/"): row[2] for row in map(str.split, disk.peek("/proc/mounts").splitlines())}
    real = f"{os.path.realpath(path)}/"
    return mounts.get(max((top for top in mounts if real.startswith(f"{top}/")), key=len, default=""), "")
