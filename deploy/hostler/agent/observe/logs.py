"""Services' lines in the journal, which outlive their containers. Secrets are concealed before a line leaves."""

from __future__ import annotations

import glob
import json
import os
import queue
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, Any

from ...shared import actions, disk, excerpts
from ...shared.concealing import conceal
from ...shared.failure import Failure
from ..runtime import kept_logs, secrets
from ..state import layout, ledgers

if TYPE_CHECKING:
    from ...shared.types.hosts import LogLine, LogRequest
    from ...shared.types.progress import Progress


Entry = dict[str, Any]
_LONGEST_LINE = 1 << 20


@actions.READ_LOGS.handler
def read(request: LogRequest, progress: Progress) -> Iterator[LogLine]:
    seen: str | None = None
    values: set[str] = set()
    for service, line in _wanted_lines(request):
        # An apply may bring a new secret while lines are being followed.
        if (ledger := disk.peek(ledgers.path_of("secrets"))) != seen:
            seen = ledger
            values.update(secrets.reveal_all(None, progress))
        yield {"service": service, "text": conceal(line, list(values))}


def _wanted_lines(request: LogRequest) -> Iterator[tuple[str, str]]:
    cursors = {}
    for service, count in request["services"].items():
        entries = past(f"{service}.service", count)
        cursors[service] = entries[-1]["__CURSOR"] if entries else None
        found = list(lines(entries))
        if not any("CONTAINER_NAME" in entry for entry in entries) and (kept := kept_logs.lines(f"{service}.service")):
            found += [*kept, "(These lines are from its start in the last switch.)"]
        if count:
            yield from ((service, line) for line in found[-count:])
    if request["follow"]:
        yield from _follow(cursors)


@actions.EXPLAIN_NO_LOGS.handler
def explain_silence(unit: str, progress: Progress) -> str:
    return advice(unit)


def past(unit: str, count: int, *options: str) -> list[Entry]:
    with _journalctl(unit, "--reverse", *options) as process:
        entries = latest(_entries(process.stdout), count)
        process.kill()
    return entries


def advice(unit: str) -> str:
    """Why a unit may have no lines. Joining a group is not advised, as the user's running systemd would not get it."""
    words = []
    if not layout.ROOTFUL and not glob.glob(f"/var/log/journal/*/user-{layout.UID}.journal"):
        words.append(
            f"The journal is volatile, so {layout.user()} cannot read it. Root can, with `journalctl "
            f"_SYSTEMD_USER_UNIT={unit} + USER_UNIT={unit}`. For the future, set Storage=persistent in "
            "/etc/systemd/journald.conf, run `systemctl restart systemd-journald && journalctl --flush`, and then "
            "`hostler restart`."
        )
    if kept_logs.configured_driver() in kept_logs.FILE_DRIVERS:
        words.append(
            "podman here logs to a file that goes with the container. "
            "`unit: {Container: {LogDriver: journald}}` keeps the lines in the journal."
        )
    return " ".join(words) or "It has written none, or the journal has dropped them."


def latest(newest_first: Iterable[Entry], count: int) -> list[Entry]:
    """The entries of the last `count` lines, oldest first. One more line is read, so that the first is whole."""
    kept = []
    for entry in newest_first:
        kept.append(entry)
        count -= not _is_piece(entry)
        if count < 0:
            break
    return kept[::-1]


def lines(entries: Iterable[Entry]) -> Iterator[str]:
    """Joins the pieces into which conmon cuts long lines, since a secret that is cut in two would not be concealed."""
    begun: dict[object, bytes] = {}
    for entry in entries:
        # The priority tells standard output from standard error.
        message, stream = entry["MESSAGE"], (entry.get("_PID"), entry.get("PRIORITY"))
        line = begun.pop(stream, b"") + (message.encode() if isinstance(message, str) else bytes(message))
        if _is_piece(entry) and len(line) < _LONGEST_LINE:
            begun[stream] = line
        elif _is_piece(entry):
            begun[stream] = excerpts.CUT.encode()
            yield line.decode("utf-8", "replace") + excerpts.CUT
        else:
            yield line.decode("utf-8", "replace")
    yield from (line.decode("utf-8", "replace") for line in begun.values())


def _is_piece(entry: Entry) -> bool:
    return entry.get("CONTAINER_PARTIAL_MESSAGE") == "true"


def _journalctl(unit: str, *options: str) -> subprocess.Popen[bytes]:
    selector = f"{'--unit' if layout.ROOTFUL else '--user-unit'}={unit}"
    argv = ["journalctl", selector, "--output=json", "--all", "--quiet", *options]
    return subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def _entries(output: IO[bytes] | None) -> Iterator[Entry]:
    for row in output or ():
        entry = json.loads(row) if row.startswith(b"{") and row.endswith(b"\n") else {}
        if entry.get("MESSAGE") and "PODMAN_EVENT" not in entry:
            yield entry


def _follow(cursors: dict[str, str | None]) -> Iterator[tuple[str, str]]:
    """Until the controller hangs up. The unit is followed, so a new container's lines come too."""
    arrivals: queue.Queue[tuple[str, str | None] | None] = queue.Queue(1000)

    def watch(service: str, output: IO[bytes] | None) -> None:
        try:
            for line in lines(_entries(output)):
                arrivals.put((service, line))
        finally:
            arrivals.put((service, None))

    def await_hangup() -> None:
        os.read(0, 1)
        arrivals.put(None)

    with ExitStack() as stack:
        for service, cursor in cursors.items():
            after = [f"--after-cursor={cursor}"] if cursor else []
            process = _journalctl(f"{service}.service", "--follow", "--no-tail", *after)
            stack.callback(process.kill)
            threading.Thread(target=watch, args=(service, process.stdout), daemon=True).start()
        threading.Thread(target=await_hangup, daemon=True).start()
        while arrival := arrivals.get():
            if arrival[1] is None:
                raise Failure(f"journalctl stopped following {arrival[0]}. {advice(f'{arrival[0]}.service')}")
            yield arrival[0], arrival[1]
