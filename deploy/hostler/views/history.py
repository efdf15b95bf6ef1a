"""`hostler history`: every host's switches, oldest first."""

import time
from collections.abc import Mapping, Sequence

from ..console import terminal
from ..run.report import summary
from ..shared.types.switches import HistoryEntry


def show(hosts: Mapping[str, Mapping[str, Sequence[HistoryEntry]]]) -> None:
    found = [(host, name, each) for host, services in hosts.items() for name in services for each in services[name]]
    rows, notes = [], []
    for host, name, entry in sorted(found, key=lambda each: each[2]["time"]):
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry["time"]))
        figures = summary.figure_cells(entry["figures"])[:-1]
        service = entry.get("service", name)
        rows.append([when, host, service, entry["action"], entry["release"] or "-", entry["outcome"], *figures])
        notes.append(f"by {entry['who']}: {entry['error'] or '; '.join(entry['reasons'])}")
    titles = ["WHEN", "HOST", "SERVICE", "ACTION", "RELEASE", "OUTCOME", *summary.FIGURE_TITLES[:-1]]
    terminal.table(titles, rows, notes=notes)
