"""What one screen of `status --watch` holds."""

import os
import time
from collections.abc import Mapping

from ..console import columns, terminal
from ..console.columns import Line
from . import status_table
from .status import CONNECTING, HostStatus
from .status_history import LENGTH, History


def frame(
    found: Mapping[str, HostStatus], history: History, size: os.terminal_size, turn: int, every: float
) -> list[Line]:
    """What does not fit loses the lines under its rows, and then goes on pages that take turns."""
    width, room = min(size.columns, status_table.MOST_COLUMNS), max(size.lines - 2, 1)
    warned = warnings(found, width)
    body, page = [*status_table.lines(found, width, history), *warned], ""
    if len(body) > room:
        pages = _pages([*status_table.tables(found, width, history, is_brief=True), [[], warned]], room)
        body = pages[turn % len(pages)]
        page = f"page {turn % len(pages) + 1} of {len(pages)}" if len(pages) > 1 else ""
    graphs_span = f"graphs of {terminal.duration(LENGTH * every)}"
    heading = [time.strftime("%H:%M:%S"), page, _tally(found), graphs_span, "Ctrl-C ends"]
    return [Line(", ".join(filter(None, heading))[:width], "dim"), Line(""), *body]


def _pages(tables: list[list[list[Line]]], room: int) -> list[list[Line]]:
    """Each page repeats a table's titles, and no row is split."""
    pages: list[list[Line]] = [[]]
    for titles, *blocks in tables:
        lead = [Line(""), *titles] if pages[-1] else titles
        for block in filter(None, blocks):
            if pages[-1] and len(pages[-1]) + len(lead) + len(block) > room:
                pages.append([])
                lead = titles
            pages[-1] += [*lead, *block]
            lead = []
    return [page[:room] for page in pages]


def _tally(found: Mapping[str, HostStatus]) -> str:
    states = [row.state for each in found.values() for row in each.services.values()]
    lost = sum(each.trouble not in (None, CONNECTING) for each in found.values())
    running = f"{states.count('running')} of {terminal.count(len(states), 'service')} running"
    return f"{running}, {terminal.count(lost, 'host')} not heard" if lost else running


def warnings(found: Mapping[str, HostStatus], width: int) -> list[Line]:
    texts = [f"{host}: {warning}" for host, each in found.items() for warning in each.warnings]
    return [Line(line, "yellow") for text in texts for line in columns.flow([text], width)]
