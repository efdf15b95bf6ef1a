"""`hostler history`: every host's switches and what its watchdogs did, oldest first."""

import re
import time
from collections.abc import Mapping, Sequence

from ..console import columns, terminal
from ..plan.findings import Kind
from ..run.report import summary
from ..shared.types.switches import HistoryEntry
from . import commits

# The JSON has all that were kept.
_LOG_LINES = 5
# A stored reason begins with the kind of its finding.
_KIND = re.compile(f"(?:^|(?<=[(])|(?<=; ))(?:{'|'.join(map(str, Kind))}): ")


def show(hosts: Mapping[str, Mapping[str, Sequence[HistoryEntry]]]) -> None:
    found = [(host, name, each) for host, services in hosts.items() for name in services for each in services[name]]
    rows, notes = [], []
    is_any_built = any(entry.get("source") for _, _, entry in found)
    for host, name, entry in sorted(found, key=lambda each: each[2]["time"]):
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry["time"]))
        figures = summary.figure_cells(entry["figures"])[:-1]
        service = entry.get("service", name)
        built = [_commit(entry)] if is_any_built else []
        rows.append([when, host, service, entry["action"], entry["release"] or "-", _result(entry), *figures, *built])
        notes.append(_notes(entry))
    titles = ["WHEN", "HOST", "SERVICE", "ACTION", "RELEASE", "RESULT", *summary.FIGURE_TITLES[:-1]]
    terminal.table([*titles, "COMMIT"] if is_any_built else titles, rows, notes=notes)


def _result(entry: HistoryEntry) -> str:
    """In the words of a rollout's summary, as far as an entry tells. An apply's does not tell of a restart."""
    outcome, action = entry["outcome"], entry["action"]
    if outcome == "restored":
        # A sweep always ends by bringing back what ran.
        return "nothing kept" if action == "try" else "failed"
    if outcome != "committed":
        return "FAILED, DOWN" if outcome == "down" else outcome
    if action in ("rollback", "revert"):
        return "rolled back" if action == "rollback" else "reverted"
    if entry["state"] == "absent":
        return "removed"
    if entry["previous"] is None:
        return "installed"
    by_state = "stopped" if entry["state"] == "stopped" else "started"
    if action != "apply":
        return "restarted" if action == "restart" else by_state
    kinds = {reason.partition(": ")[0] for reason in entry["reasons"]}
    return "renamed" if str(Kind.RENAMED) in kinds else by_state if str(Kind.STATE_CHANGED) in kinds else "updated"


def _reasons(entry: HistoryEntry) -> str:
    said = (each for each in entry["reasons"] if not each.startswith(f"{Kind.NOT_INSTALLED}: "))
    return "; ".join(_KIND.sub("", each) for each in said)


def _notes(entry: HistoryEntry) -> list[str]:
    """What changed is never cut off. Of a switch that failed, it says what was tried and then how that ended."""
    # As a column, the edition would take the table past 100 characters.
    edition = f", edition {entry['edition']}" if entry.get("edition") else ""
    why = terminal.one_line(": ".join(filter(None, [f"by {entry['who']}{edition}", _reasons(entry)])))
    lines = columns.flow(re.split("(?<=;) ", why), terminal.NOTE_WIDTH, " ")
    error = [entry["error"]] if entry["error"] and entry["error"] not in entry["reasons"] else []
    return [*lines, *error, *(f"| {line}" for line in entry.get("log", [])[-_LOG_LINES:])]


def _commit(entry: HistoryEntry) -> str:
    source = entry.get("source")
    return commits.cell(source["commit"], source.get("changes")) if source else "-"
