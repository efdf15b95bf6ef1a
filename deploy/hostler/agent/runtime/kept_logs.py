"""Makes a server on trial log to files, where its lines would otherwise be lost with its container.

That is so where a user may not read the journal, as when it is volatile, and where podman is set to log to a file.
"""

from __future__ import annotations

import glob
import os
import re
import time
from functools import cache

from ...shared import commands, disk
from ..state import layout

FOLDER = f"{layout.RUNTIME}/hostler-logs"
FILE_DRIVERS = ("k8s-file", "json-file")
# The folder is in RAM, and a server that passes logs there until its next start.
_MOST_BYTES = 4 << 20
_RUN = re.compile(r"(?m)^ExecStart=\S*podman run(?= )")
_JOURNAL_TRIES = 5


@cache
def journal_is_readable() -> bool:
    """Looks for what systemd has said about the job that asks."""
    field = "INVOCATION_ID" if layout.ROOTFUL else "USER_INVOCATION_ID"
    argv = ["journalctl", "--quiet", "--lines=1", f"{field}={os.environ.get('INVOCATION_ID')}"]
    for _ in range(_JOURNAL_TRIES):
        if commands.attempt(argv).stdout.strip():
            return True
        time.sleep(0.05)
    return False


def configured_driver() -> str | None:
    """From containers.conf. `podman info` would add a third of a second to the time that a host is down."""
    driver = None
    for top in ("/usr/share", "/etc", f"{layout.HOME}/.config"):
        main = f"{top}/containers/containers.conf"
        for path in [main, *sorted(glob.glob(f"{glob.escape(main)}.d/*.conf"))]:
            driver = [driver, *re.findall(r"(?m)^\s*log_driver\s*=\s*[\"']([\w-]+)", disk.peek(path))][-1]
    return driver


def are_needed(definition: str) -> bool:
    driver = [configured_driver(), *re.findall(r"--log-driver[= ]([\w-]+)", definition)][-1]
    return driver in FILE_DRIVERS or not journal_is_readable()


def start(unit: str, definition: str) -> str:
    """The definition, made to log to files. Log options of its own come later, and so they win."""
    if not _RUN.search(definition):
        return definition  # Nothing would limit the file of a server that is in no container.
    os.makedirs(FOLDER, 0o700, exist_ok=True)
    options = f" --log-driver=k8s-file --log-opt=max-size={_MOST_BYTES} --log-opt=path={_path(unit, 'container')}"
    # For podman's own errors. Nothing limits this file, so the server's output must not go there too.
    is_detached = re.search(r"\s(-d|--detach)\s", definition) and "passthrough" not in definition
    if is_detached and not (journal_is_readable() or "\nStandardOutput=" in definition):
        definition += f"\n[Service]\nStandardOutput=append:{_path(unit, 'unit')}\n"
    return _RUN.sub(lambda found: found.group() + options, definition)


def forget(unit: str) -> None:
    for writer in ("container", "unit"):
        disk.remove(_path(unit, writer))


def exist(unit: str) -> bool:
    return os.path.exists(_path(unit, "unit")) or os.path.exists(_path(unit, "container"))


def lines(unit: str, since: float = 0) -> list[str]:
    """What the container wrote or, if it wrote nothing, what podman did. Files older than `since` are left out."""
    return parse(_read(_path(unit, "container"), since)) or _read(_path(unit, "unit"), since).splitlines()


def parse(text: str) -> list[str]:
    """Each row is a time, a stream, F or P, and the text. P marks a piece of a line, which may end inside a secret."""
    found: list[str] = []
    begun: dict[str, list[str]] = {}
    for stream, mark, piece in re.findall(r"(?m)^\S+ (stdout|stderr) ([FP]) (.*)", text):
        begun.setdefault(stream, []).append(piece)
        if mark == "F":
            found.append("".join(begun.pop(stream)))
    found += ("".join(pieces) for pieces in begun.values())
    return [line for each in found for line in each.splitlines()]


def _path(unit: str, writer: str) -> str:
    return f"{FOLDER}/{re.sub(r'[^A-Za-z0-9_.-]', '_', unit)}.{writer}"


def _read(path: str, since: float) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace", newline="") as file:
            return file.read() if os.fstat(file.fileno()).st_mtime >= since else ""
    except OSError:
        return ""
