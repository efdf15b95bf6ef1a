"""`hostler smoke`: a row for each check."""

from collections.abc import Mapping

from ..console import terminal
from ..run.report import abilities, summary
from ..run.smoking import Row


def show(found: Mapping[str, Mapping[str, Row]]) -> None:
    checked = [(host, name, row) for host, services in found.items() for name, row in services.items()]
    # Nothing was started, so the READY column is left out.
    rows = [
        [host, name, row.release or "-", row.result, *summary.figure_cells(row.figures)[1:]]
        for host, name, row in checked
    ]
    terminal.table(["HOST", "SERVICE", "RELEASE", "RESULT", *summary.FIGURE_TITLES[1:]], rows)
    abilities.show([(host, name, row.figures) for host, name, row in checked])
    for host, name, row in checked:
        for warning in row.warnings:
            terminal.tell(terminal.one_line(f"{host}: {name}: {warning}"), "yellow")
        if row.error:
            terminal.tell(terminal.one_line(f"{host}: {name}: {row.error}"), "red")
