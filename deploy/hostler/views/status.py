"""`hostler status`: a row for each service of each host."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from ..console import terminal
from ..errors import HostlerError, Unreachable
from ..release import source
from ..remote import containers
from ..run.fleet.host import Host
from ..run.fleet.overviews import overviews
from ..shared import actions
from ..shared.sizes import amount
from ..shared.types.hosts import Overview
from . import commits

NOT_DEPLOYED = "not deployed"
_SECONDS = 30


@dataclass
class Row:
    state: str
    release: str | None = None
    commit: str | None = None
    # How what was built differs from that commit.
    changes: str | None = None
    image: str | None = None
    model: str | None = None
    port: int | None = None
    answers: bool = False
    health: str | None = None
    uptime_seconds: int | None = None
    restarts: int | None = None
    memory_bytes: int | None = None
    # For a service that spans hosts: `hosts` and `rank`. The head's also has `group` and `not_running`.
    node: dict[str, Any] | None = None


def read(host: Host, is_narrowed: bool) -> dict[str, Row]:
    rows, found = {}, overviews(host, is_narrowed)
    if missing := [name for name, overview in found.items() if overview is None]:
        for name, account in host.link.call(actions.FIND_ACCOUNTS, missing, limit=_SECONDS).items():
            terminal.tell(
                f"{host.name}: {name} is deployed under the account {account}. Set `run_as: {account}`.", "yellow"
            )
    with closing(containers.Containers(host.link)) as podman:
        for name, overview in found.items():
            row = rows[name] = row_of(overview)
            if overview and name in host.inputs and overview["edition"] == host.inputs[name].edition:
                # A release that an earlier Hostler made does not say that it is patched. Its config does.
                row.changes = row.changes or source.patches(host.inputs[name])
            if overview and overview["pid"]:
                try:
                    if container := podman.find(name):
                        row.health = containers.health(container)
                        with suppress(HostlerError):
                            row.memory_bytes = containers.memory(container)
                except Unreachable:
                    raise
                except HostlerError as error:
                    terminal.tell(f"{host.name}: {name}: no health is shown. {error.message}", "yellow")
                if row.memory_bytes is None:
                    row.memory_bytes = host.link.call(actions.MEASURE_MEMORY, overview["pid"], limit=_SECONDS)
    return rows


def row_of(overview: Overview | None) -> Row:
    if overview is None:
        return Row(NOT_DEPLOYED)
    image, node, uptime = overview["origins"]["image"], overview["checks"]["node"], overview["uptime"]
    return Row(
        overview["state"],
        overview["release"],
        commit=overview["source"]["commit"] if overview["source"] else None,
        changes=overview["source"].get("changes") if overview["source"] else None,
        image=image,
        model=overview["origins"].get("model"),
        port=overview["checks"]["port"],
        answers=overview["answers"],
        uptime_seconds=None if uptime is None else max(round(uptime), 0),
        restarts=overview["restarts"],
        node={"hosts": node["hosts"], "rank": node["rank"]} if node else None,
    )


def judge_groups(found: Mapping[str, Mapping[str, Row]], failed: Sequence[str]) -> None:
    """Notes on each head's row how its whole group is."""
    for rows in found.values():
        for name, row in rows.items():
            if row.node and row.node["rank"] == 0:
                states = {
                    host: found[host].get(name, Row(NOT_DEPLOYED)).state if host in found else "not selected"
                    for host in row.node["hosts"]
                }
                states.update({host: "unreachable" for host in failed if host in states})
                lacking = {host: state for host, state in states.items() if state != "running"}
                row.node.update(group=_group_state(states), not_running=lacking)


def _group_state(states: Mapping[str, str]) -> str:
    kinds = set(states.values())
    if kinds in ({"running"}, {"stopped"}):
        return kinds.pop()
    return "unknown" if kinds <= {"running", "not selected", "unreachable"} else "broken"


def show(found: Mapping[str, Mapping[str, Row]], failed: Mapping[str, str], order: Sequence[str]) -> None:
    titles = ["HOST", "SERVICE", "RELEASE", "COMMIT", "MODEL", "STATE", "UPTIME", "RESTARTS", "MEMORY"]
    if any(row.node for rows in found.values() for row in rows.values()):
        titles.append("NODE")
    table = []
    for host in order:
        if host in failed:
            table.append([host, "-", "-", "-", "-", failed[host], "-", "-", "-", ""])
        table += [[host, name, *_cells(row)] for name, row in found.get(host, {}).items()]
    terminal.table(titles, [cells[: len(titles)] for cells in table])


def _cells(row: Row) -> list[str]:
    return [
        row.release or "-",
        commits.cell(row.commit, row.changes),
        (row.model or "-").removeprefix("upload ").partition(" at ")[0].rpartition("/")[2],
        f"{row.state}, unhealthy" if row.health == "unhealthy" else row.state,
        "-" if row.uptime_seconds is None else terminal.duration(row.uptime_seconds),
        "-" if row.restarts is None else str(row.restarts),
        "-" if row.memory_bytes is None else amount(row.memory_bytes),
        _place(row.node) if row.node else "",
    ]


def _place(node: Mapping[str, Any]) -> str:
    if node["rank"]:
        return f"worker {node['rank']}"
    lacking = ", ".join(f"{host} {state}" for host, state in node["not_running"].items())
    place = f"head of {len(node['hosts'])}, group {node['group']}"
    return f"{place}: {lacking}" if node["group"] in ("broken", "unknown") else place
