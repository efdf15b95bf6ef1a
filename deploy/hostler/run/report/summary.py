"""The end of a run that changed hosts: what runs where, and what failed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from ...console import terminal
from ...errors import Exit, Unreachable, worst
from ...shared.types.releases import Figures
from ...shared.types.switches import Change, Outcome
from ..fleet.host import Host
from ..rollout.order import Order
from . import abilities, headlines

# As the JSON spells them. The table has `_in_words`.
ServiceResult = Literal[
    "unchanged", "not reached", "not switched", "outcome unknown",
    "switched", "reloaded", "updated in place", "stopped", "absent", "reverted",
    "refused", "failed", "failed, restored", "FAILED, DOWN",
]  # fmt: skip
FIGURE_TITLES = ("READY", "FIRST TOKEN", "TOKENS/S", "ANSWER")
_WORDS: dict[ServiceResult, str] = {
    "not reached": "not tried",
    "not switched": "not changed",
    "updated in place": "updated, no restart",
    "absent": "removed",
}


def figure_cells(figures: Figures | None) -> list[str]:
    if figures is None:
        return [""] * len(FIGURE_TITLES)
    ready, speed = figures["ready_seconds"], figures["tokens_per_second"]
    return [
        "" if ready is None else f"{ready:.1f} s",
        f"{figures['first_token_seconds']:.2f} s",
        "" if speed is None else f"{speed:.1f}",
        terminal.one_line(figures["answer"], 60),
    ]


def _results(host: Host, order: Order | None) -> Iterator[tuple[str, str | None, ServiceResult, Figures | None]]:
    """Each service, the release that it has now, what happened, and its figures."""
    if host.latest_plan is None:
        return
    changes = {change["service"]: change for change in order.changes} if order else {}
    # The other name of a service that is renamed gets a row too.
    for name in dict.fromkeys([*host.inputs, *changes]):
        status = host.plan.snapshot["services"].get(name)
        record = status["record"] if status else None
        release, figures = record["release"] if record else None, None
        result: ServiceResult = "not reached" if name in changes else "unchanged"
        is_lost = isinstance(host.error, Unreachable) or not host.outcomes
        if name in changes and host.error and host.was_switched and is_lost:
            release, result = "unknown", "outcome unknown"
        for outcome in (each for each in host.outcomes if name in each["services"]):
            change = None if outcome["switch"] in host.taken_back else changes.get(name)
            result, figures = _result(outcome, change), None
            if outcome["result"] == "committed":
                release, figures = outcome["services"][name], outcome["figures"].get(name)
        if name in host.serving:
            runs = host.serving[name]
            is_as_before = result == "outcome unknown" and record and runs == record["release"]
            result = "not switched" if is_as_before else result
            release = runs or (None if release == "unknown" else release)
        yield name, release, result, figures


def _result(outcome: Outcome, change: Change | None) -> ServiceResult:
    if outcome["result"] == "restored":
        return "failed, restored" if outcome["restored"] else "failed"
    if outcome["result"] != "committed":
        return "FAILED, DOWN" if outcome["result"] == "down" else "refused"
    if change is None:
        return "reverted"
    if change["state"] != "running":
        return change["state"]
    if change["service"] in outcome.get("reloaded", []):
        return "reloaded"
    return "switched" if change["restart"] else "updated in place"


def _in_words(host: Host, order: Order | None, name: str, result: ServiceResult) -> str:
    """The plan's verb, in the past tense."""
    changes = order.changes if order else []
    if result == "absent" and (heirs := [each["service"] for each in changes if each.get("renamed_from") == name]):
        return f"renamed to {heirs[0]}"
    if order and order.action == "rollback" and result in ("switched", "reloaded", "reverted", "stopped"):
        return "rolled back, stopped" if result == "stopped" else "rolled back"
    plan = host.plan.services.get(name)
    if plan and result in ("switched", "stopped") and not headlines.is_installed(plan):
        return "installed, stopped" if result == "stopped" else "installed"
    if result == "switched":
        return "started" if plan and not headlines.is_up(plan) else "restarted"
    return _WORDS.get(result, result)


def _edition(host: Host, release_id: str | None) -> str | None:
    """Today's config comes first: it may have been reworded since the host stored a release that it still gives."""
    plans = host.plan.services.values()
    known = [
        *(plan.wanted.release for plan in plans if plan.wanted),
        *(plan.newer for plan in plans),
        *(status["release"] for status in host.plan.snapshot["services"].values()),
        *(release for past in host.pasts.values() for release in past["releases"].values()),
    ]
    return next((each["edition"] for each in known if each and each["id"] == release_id), None)


def show(hosts: Sequence[Host], orders: Mapping[Host, Order]) -> None:
    found = [(host, *each) for host in hosts for each in _results(host, orders.get(host))]
    words = [_in_words(host, orders.get(host), name, result) for host, name, _, result, _ in found]
    columns = {"HOST": [host.name for host, *_ in found], "SERVICE": [name for _, name, *_ in found]}
    # An edition is for comparing hosts, and a release's name for telling it from earlier ones.
    if set(words) != {"installed"}:
        if len(hosts) > 1:
            columns["EDITION"] = [_edition(host, release) or "-" for host, _, release, *_ in found]
        columns["RELEASE"] = [release or "-" for _, _, release, *_ in found]
    columns["RESULT"] = words
    cells = [figure_cells(figures) for *_, figures in found]
    for index, title in enumerate(FIGURE_TITLES):
        if any(column := [row[index] for row in cells]):
            columns[title] = column
    terminal.table(list(columns), list(zip(*columns.values(), strict=True)))
    abilities.show([(host.name, name, figures) for host, name, _, _, figures in found])


def as_json(hosts: Sequence[Host], orders: Mapping[Host, Order]) -> dict[str, Any]:
    return {
        "hosts": {
            host.name: {
                "error": host.error.message if host.error else None,
                "services": {
                    name: {"release": release, "edition": _edition(host, release), "result": result, "figures": figures}
                    for name, release, result, figures in _results(host, orders.get(host))
                },
            }
            for host in hosts
        }
    }


def complain(hosts: Sequence[Host]) -> Exit:
    alike: dict[tuple[str, ...], list[Host]] = {}
    for host in hosts:
        if host.error:
            alike.setdefault((host.error.message, *host.error.log), []).append(host)
    for group in alike.values():
        assert group[0].error is not None
        terminal.complain(group[0].error, ", ".join(host.name for host in group))
    return worst(host.error.exit_code for host in hosts if host.error)
