"""The variables of a server's own process. `podman exec` alone lacks those that its entrypoint exports."""

from __future__ import annotations

import os
import re
import subprocess

from ...shared import disk
from ...shared.failure import Failure
from ..state import layout
from ..system import processes

# Programs that only start the server, and wait for it.
_WRAPPERS = {"podman-init", "catatonit", "tini", "tini-static", "dumb-init", "sh", "ash", "dash", "bash"}
# Of the fields after a process's name.
_PARENT, _START_TIME = 1, 19
_SECONDS = 30


def read(first: int) -> dict[bytes, bytes]:
    """`first` is the container's first process. Only names that a shell can set are given."""
    pairs = (entry.partition(b"=") for entry in _environ(_server(first)).split(b"\0"))
    return {name: value for name, is_set, value in pairs if is_set and re.fullmatch(rb"[A-Za-z_]\w*", name)}


def _server(first: int) -> int:
    """The oldest child, since an init also adopts orphans, such as a node's watcher."""
    stats = {pid: stat for pid in processes.family(first) if (stat := processes.stat_of(pid))}
    pid = first
    while os.path.basename(disk.peek(f"/proc/{pid}/cmdline").partition("\0")[0]) in _WRAPPERS:
        children = [(int(stat[_START_TIME]), child) for child, stat in stats.items() if int(stat[_PARENT]) == pid]
        if not children:
            break
        pid = min(children)[1]
    return pid


def _environ(pid: int) -> bytes:
    path = f"/proc/{pid}/environ"
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        # A rootless container's other users are ours only in podman's user namespace.
        if isinstance(error, PermissionError) and not layout.ROOTFUL:
            done = subprocess.run(
                ["podman", "unshare", "cat", path],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SECONDS,
                check=False,
            )
            if not done.returncode:
                return done.stdout
        raise Failure(f"The server's variables cannot be read: {error.strerror}. See `hostler status`.") from None
