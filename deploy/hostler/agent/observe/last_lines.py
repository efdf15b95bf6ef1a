"""The last log lines of a server that has failed, from wherever this host keeps them."""

from __future__ import annotations

import re

from ...shared import commands, excerpts
from ..runtime import kept_logs
from ..system import systemd
from . import logs

_MOST_LINES = 1000
_MOST_ERRORS = 3
_EXITED = "Main process exited"
# By the value of ExecMainCode.
_ENDINGS = {"1": "exited", "2": "killed", "3": "dumped"}


def of(unit: str, container: str | None, since: float) -> list[str]:
    return tail_with_errors(_all(unit, container, since))


def of_wedged(unit: str, container: str | None, since: float) -> list[str]:
    return tail_with_errors(without_repeats(_all(unit, container, since)))


def without_repeats(lines: list[str]) -> list[str]:
    """The last of those that differ only in numbers. A wedged server goes on logging polls and cancelled requests."""
    latest = {re.sub(r"\d+", "0", line): index for index, line in enumerate(lines)}
    return [lines[index] for index in sorted(latest.values())]


def _all(unit: str, container: str | None, since: float) -> list[str]:
    kept = kept_logs.lines(unit, since)
    own, others = (kept, []) if kept else _journal(unit, since)
    if not own and container:
        done = commands.attempt(["podman", "logs", f"--tail={_MOST_LINES}", f"--since={since:.0f}", container])
        own = [] if done.returncode else (done.stdout + done.stderr).splitlines()
    # If the container wrote nothing, what podman and systemd did tells more.
    return (own + _ending(unit)) if own else others or [*_ending(unit), f"(No log lines. {logs.advice(unit)})"]


def tail_with_errors(lines: list[str]) -> list[str]:
    """A worker's exception is often followed by pages of its parents' tracebacks, so the first few are kept too."""
    earlier, tail = lines[: -commands.LOG_TAIL], lines[-commands.LOG_TAIL :]
    errors = [line for line in earlier if re.search(r"\w(Error|Exception): |NCCL WARN|Malloc failed", line)]
    return [*errors[:_MOST_ERRORS], excerpts.CUT, *tail] if errors else tail


def _journal(unit: str, since: float) -> tuple[list[str], list[str]]:
    """The container's lines, and all of the unit's."""
    entries = logs.past(unit, _MOST_LINES, f"--since=@{since:.3f}")
    own = [entry for entry in entries if "CONTAINER_NAME" in entry]
    return _split(own), _split(entries)


def _split(entries: list[logs.Entry]) -> list[str]:
    return [line for each in logs.lines(entries) for line in each.splitlines()]


def _ending(unit: str) -> list[str]:
    """How the process ended, worded as the journal does. A kill or an illegal instruction leaves no other line."""
    shown = commands.attempt([*systemd.SYSTEMCTL, "show", "--property=ExecMainCode,ExecMainStatus", "--", unit]).stdout
    values = dict(line.partition("=")[::2] for line in shown.splitlines())
    how, status = _ENDINGS.get(values.get("ExecMainCode", "")), values.get("ExecMainStatus")
    name = {"4": "/ILL", "9": "/KILL"}.get(status or "", "") if how != "exited" else ""
    return [f"{unit}: {_EXITED}, code={how}, status={status}{name}"] if how else []
