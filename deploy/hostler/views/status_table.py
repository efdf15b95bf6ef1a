"""The lines that `status` prints: a table of services, and one of GPUs."""

import shutil
import sys
from collections.abc import Mapping
from typing import Any

from ..console import columns, terminal
from ..console.columns import Line
from ..shared.sizes import GIB, amount
from ..shared.types.samples import GpuLoad
from . import commits
from .status import CONNECTING, NOT_DEPLOYED, HostStatus, Row
from .status_history import History

MOST_COLUMNS = 100
# A graph's column has no title.
_REQUESTS_GRAPH, _TOKENS_GRAPH = "requests graph", "tokens graph"
_GRAPHS = (_REQUESTS_GRAPH, _TOKENS_GRAPH)
_NAMES = ("HOST", "SERVICE", "STATE")
_FIGURES = ("UPTIME", "RESTARTS", "MEMORY", "RUNNING", "WAITING", "TOKENS/S", "KV")
_TITLES = (*_NAMES, *_FIGURES[:5], _REQUESTS_GRAPH, "TOKENS/S", _TOKENS_GRAPH, "KV")
# While a table is too wide, these go one by one to the line under their row. Then graphs are left out.
_MOVABLE = ("RESTARTS", "MEMORY", "UPTIME")
_NARROW = 80
_CALM_STATES = ("running", "stopped", NOT_DEPLOYED)
_PASSING_STATES = ("switching", "restarting", CONNECTING)


def show(found: Mapping[str, HostStatus]) -> None:
    for line in lines(found, width_here()):
        terminal.say(line.text, line.style)


def width_here() -> int:
    return min(shutil.get_terminal_size().columns, MOST_COLUMNS) if terminal.is_live(sys.stdout) else MOST_COLUMNS


def lines(found: Mapping[str, HostStatus], width: int, history: History | None = None) -> list[Line]:
    return joined(tables(found, width, history))


def joined(found: list[list[list[Line]]]) -> list[Line]:
    return [line for table in found for block in [[Line("")], *table] for line in block][1:]


def tables(
    found: Mapping[str, HostStatus], width: int, history: History | None = None, is_brief: bool = False
) -> list[list[list[Line]]]:
    """Each is a list of blocks: its titles, and then each row with the lines under it."""
    services = _services(found, width, history, is_brief)
    has_gpus = any(each.gpus or each.gpu_error for each in found.values())
    return [services, _gpus(found, width, history)] if has_gpus else [services]


def _services(found: Mapping[str, HostStatus], width: int, history: History | None, is_brief: bool) -> list[list[Line]]:
    rows = [(host, name, row) for host, each in found.items() for name, row in _rows(each, bool(history)).items()]
    cells = [_cells(host, name, row, history) for host, name, row in rows]
    titles = [title for title in _TITLES if history or title not in _GRAPHS]

    def grid() -> list[list[str]]:
        heading = ["" if title in _GRAPHS else title for title in titles]
        return [heading, *([each[title] for title in titles] for each in cells)]

    moved = []
    for title in [*_MOVABLE, _REQUESTS_GRAPH, *([_TOKENS_GRAPH] if width < _NARROW else [])]:
        if title in titles and columns.span(columns.natural_widths(grid())) > width:
            titles.remove(title)
            moved += [title] if title in _MOVABLE else []
    widths = columns.fitted_widths(grid(), range(len(_NAMES)), width)
    to_the_right = [index for index, title in enumerate(titles) if title in _FIGURES]
    heading, *laid_out = (columns.row(each, widths, width, to_the_right) for each in grid())
    blocks = [[Line(text, "bold") for text in heading]]
    for (_, _, row), own, texts in zip(rows, cells, laid_out, strict=True):
        facts = [*_facts(row), *(f"{title.lower()} {own[title]}" for title in reversed(moved) if own[title] != "-")]
        block = [Line(text, _style(row)) for text in texts]
        block += [Line(text, "dim") for text in columns.flow([] if is_brief else facts, width)]
        notes = [*_group_trouble(row), *row.notes]
        block += [Line(text, "yellow") for note in notes for text in columns.flow([note], width)]
        blocks.append(block)
    return blocks


def _rows(host: HostStatus, is_live: bool) -> dict[str, Row]:
    """A live view has no stderr for a host's errors."""
    if host.trouble:
        return {"-": Row(host.trouble, notes=[host.error] if is_live and host.error else [])}
    return host.services


def _cells(host: str, name: str, row: Row, history: History | None) -> dict[str, str]:
    remarks = [word for word, holds in (("unhealthy", row.health == "unhealthy"), ("asleep", row.asleep)) if holds]
    return {
        "HOST": host,
        "SERVICE": name,
        "STATE": ", ".join([row.state, *remarks]),
        "UPTIME": "-" if row.uptime_seconds is None else terminal.duration(row.uptime_seconds),
        "RESTARTS": _number(row.restarts),
        "MEMORY": "-" if row.memory_bytes is None else amount(row.memory_bytes),
        "RUNNING": _number(row.requests_running),
        "WAITING": _number(row.requests_waiting),
        _REQUESTS_GRAPH: history.requests(host, name) if history else "",
        "TOKENS/S": _speed(row.tokens_per_second),
        _TOKENS_GRAPH: history.tokens(host, name) if history else "",
        "KV": _percent(row.kv_cache_share),
    }


def _style(row: Row) -> str | None:
    if row.state in _PASSING_STATES or row.health == "unhealthy":
        return "yellow"
    return None if row.state in _CALM_STATES else "red"


def _facts(row: Row) -> list[str]:
    model = (row.model or "").removeprefix("upload ").partition(" at ")[0].rpartition("/")[2]
    facts = [
        row.url and f"{row.url}{' (its host only)' if row.local_only else ''}",
        row.node and _place(row.node),
        row.watchdog and f"watchdog {row.watchdog['state']}",
        model and f"model {model}",
        row.edition and f"edition {row.edition}",
        row.release and f"release {row.release}",
        (row.commit or row.changes) and f"{'commit ' if row.commit else ''}{commits.cell(row.commit, row.changes)}",
    ]
    return [fact for fact in facts if isinstance(fact, str) and fact]


def _place(node: Mapping[str, Any]) -> str:
    return f"worker {node['rank']}" if node["rank"] else f"head of {len(node['hosts'])}, group {node['group']}"


def _group_trouble(row: Row) -> list[str]:
    if not row.node or row.node.get("group") not in ("broken", "unknown"):
        return []
    return ["Its group: " + ", ".join(f"{host} {state}" for host, state in row.node["not_running"].items()) + "."]


def _gpus(found: Mapping[str, HostStatus], width: int, history: History | None) -> list[list[Line]]:
    def cells(host: str, gpu: GpuLoad) -> list[str]:
        graph = [history.gpu(host, gpu["pci"])] if history else []
        users = ", ".join(gpu["services"]) or "-"
        return [host, str(gpu["index"]), gpu["name"], _gpu_memory(gpu), _percent(gpu["busy_share"]), *graph, users]

    titles = ["HOST", "GPU", "NAME", "MEMORY", "LOAD", *([""] if history else []), "SERVICES"]
    rows = {host: [cells(host, gpu) for gpu in each.gpus] for host, each in found.items()}
    grid = [titles, *(row for each in rows.values() for row in each)]
    shown = len(titles) if columns.span(columns.natural_widths(grid)) <= width else len(titles) - 1
    widths = columns.fitted_widths([row[:shown] for row in grid], (0, 2), width)

    def laid_out(row: list[str]) -> list[str]:
        return columns.row(row[:shown], widths, width, to_the_right=(1, 3, 4))

    blocks = [[Line(text, "bold") for text in laid_out(titles)]]
    for host, each in found.items():
        for row in rows[host]:
            below = columns.flow([f"used by {users}" for users in row[shown:] if users != "-"], width)
            blocks.append([*map(Line, laid_out(row)), *(Line(text, "dim") for text in below)])
        if each.gpu_error:
            blocks.append([Line(text, "yellow") for text in columns.flow([f"{host}: {each.gpu_error}"], width)])
    return blocks


def _gpu_memory(gpu: GpuLoad) -> str:
    used, total = (
        "-" if size is None else f"{size / GIB:.1f}" for size in (gpu["memory_used_bytes"], gpu["memory_total_bytes"])
    )
    if total != "-":
        return f"{used} of {total} GiB"
    return "-" if used == "-" else f"{used} GiB"


def _number(value: int | None) -> str:
    return "-" if value is None else str(value)


def _speed(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.1f}" if 0 < value < 100 else f"{value:.0f}"


def _percent(share: float | None) -> str:
    if share is None:
        return "-"
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"
