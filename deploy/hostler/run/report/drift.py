"""The drift report, for people and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...console import terminal
from ...console.terminal import count
from ...errors import Exit, Unreachable, worst
from ...plan.findings import Effect, Finding
from ...plan.service import ServicePlan
from ...shared.sizes import amount
from ..fleet.host import Host

Line = tuple[str, str | None]

DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_MOST_NAMES = 3
_LEFT_TO_YOU = (Effect.ADVICE, Effect.UNHEALED, Effect.BLOCKS, Effect.INVALID)


def state_of(host: Host) -> str:
    if host.error:
        return "unreachable" if isinstance(host.error, Unreachable) else "error"
    return "drift" if host.plan.drifts else "ok"


def exit_code(hosts: Sequence[Host]) -> Exit:
    def of(host: Host) -> Exit:
        if host.error:
            return host.error.exit_code
        return Exit.INVALID if host.plan.with_effect(Effect.INVALID) else Exit.DRIFT if host.plan.drifts else Exit.OK

    return worst(map(of, hosts))


def as_json(hosts: Sequence[Host]) -> dict[str, Any]:
    return {"hosts": {host.name: {"state": state_of(host), **_json_of(host)} for host in hosts}}


def _json_of(host: Host) -> dict[str, Any]:
    if host.error:
        detail = "\n".join([host.error.message, *host.error.log])
        return {"findings": [{"service": None, "kind": state_of(host), "detail": detail}], "costs": {}}
    findings = [
        {
            "service": finding.service,
            "kind": str(finding.kind),
            "detail": finding.detail,
            "cause": finding.kind.cause,
            "drift": finding.effect is not Effect.NOTE,
            "diff": finding.diff,
        }
        for finding in host.plan.findings
    ]
    costs = {
        name: {
            "image": plan.supplies.image,
            "download_bytes": None if None in plan.supplies.downloads.values() else plan.supplies.download_bytes,
            "restart": plan.starts and not plan.reloads,
        }
        for name, plan in host.plan.services.items()
        if plan.switches or plan.supplies.lacking
    }
    return {"findings": findings, "costs": costs}


def cost(plan: ServicePlan) -> str:
    supplies, steps = plan.supplies, []
    if plan.inputs.unpinned:
        steps.append("pin, fetch what the host then lacks")
    if supplies.image in ("build", "pull"):
        steps.append(supplies.image)
    if supplies.downloads:
        unsized = sum(size is None for size in supplies.downloads.values())
        sizes = []
        if unsized < len(supplies.downloads):
            sizes.append(amount(supplies.download_bytes))
        if unsized:
            sizes.append(count(unsized, "file"))
        steps.append(f"download {' and '.join(sizes)}")
    if supplies.hashed_bytes or supplies.paths_to_hash:
        steps.append(f"hash {amount(supplies.hashed_bytes) if supplies.hashed_bytes else 'a file'}")
    if plan.reloads:
        last = "reload"
    elif plan.starts:
        last = "restart" if plan.present["uptime"] is not None or plan.replaces else "start"
    elif plan.stops:
        last = "stop"
    elif supplies.hashed_bytes or plan.inputs.unpinned:
        last = "restart only if the content differs"
    else:
        last = "smoke check, no restart" if plan.recheck else "no restart"
    return f"{', '.join(steps)}, then {last}" if steps else last


def _lines(host: Host) -> Iterator[Line]:
    if host.error:
        yield f"  {state_of(host)}: {host.error.message}", "red"
        yield from ((f"    | {line}", None) for line in host.error.log)
        return
    for finding in host.plan.own_findings:
        yield from _finding(finding, f"  {finding.service}: " if finding.service else "  ")
    for name, plan in host.plan.services.items():
        if plan.findings:
            has_work = plan.switches or plan.supplies.lacking or plan.inputs.unpinned
            yield f"  {name}" + (f" (cost: {cost(plan)})" if has_work else ""), "bold"
        for finding in plan.findings:
            yield from _finding(finding, "    ")


def _finding(finding: Finding, lead: str) -> Iterator[Line]:
    tag = "note" if finding.effect is Effect.NOTE else finding.kind.cause
    style = None if finding.effect is Effect.NOTE else "red" if finding.effect in _LEFT_TO_YOU else "yellow"
    yield f"{lead}{finding.kind} [{tag}]: {finding.detail}", style
    if finding.diff:
        for line in finding.diff.split("\n"):
            yield f"      {line}", DIFF_STYLES.get(line[:1])


def show(hosts: Sequence[Host]) -> None:
    alike: dict[tuple[Line, ...], list[str]] = {}
    for host in hosts:
        alike.setdefault(tuple(_lines(host)), []).append(host.name)
    for lines, names in alike.items():
        if lines:
            terminal.say(", ".join(names), "bold")
            for text, style in lines:
                terminal.say(text, style)
    states = [state_of(host) for host in hosts]
    if set(states) <= {"ok"}:
        services = sum(len(host.inputs) for host in hosts)
        return terminal.say(f"No drift: {count(services, 'service')} on {count(len(hosts), 'host')}.", "green")
    words = {"drift": "with drift", "unreachable": "unreachable", "error": "with an error", "ok": "as declared"}
    tally = ", ".join(f"{states.count(state)} {word}" for state, word in words.items() if state in states)
    terminal.say(f"{count(len(hosts), 'host')}: {tally}.", "bold")


def recap(hosts: Sequence[Host]) -> None:
    """Repeats the costs just before the confirmation, since a long diff scrolls them away."""
    alike: dict[str, list[str]] = {}
    for host in (host for host in hosts if not host.error):
        for name, plan in host.plan.services.items():
            if plan.switches or plan.supplies.lacking:
                alike.setdefault(f"{name}: {cost(plan)}", []).append(host.name)
    for text, names in alike.items():
        terminal.say(f"  {text}, on {', '.join(names) if len(names) <= _MOST_NAMES else count(len(names), 'host')}")
