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
_SHELLS_OWN = (b"_", b"PWD", b"OLDPWD", b"SHLVL")
_AFTER_SETTINGS = "\nmissing() {\n"


def as_script(first: int, entrypoint: str) -> bytes:
    """For `sh` in the container, whose first process is `first`."""
    variables = _read(first)
    if b"PATH" in variables:
        return exports(variables)
    # A server that sets its process title writes over them. The entrypoint's settings are the next best.
    settings, is_ours, _ = entrypoint.rpartition(_AFTER_SETTINGS)
    return f"{settings}\nset +eu\n".encode() if is_ours else b""


def exports(variables: dict[bytes, bytes]) -> bytes:
    """With `command`, a name that this shell keeps read-only does not end it."""
    quoted = {name: value.replace(b"'", b"'\\''") for name, value in variables.items() if name not in _SHELLS_OWN}
    return b"".join(b"command export %b='%b' 2>/dev/null\n" % pair for pair in quoted.items())


def _read(first: int) -> dict[bytes, bytes]:
    """Only those whose names a shell can set."""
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
