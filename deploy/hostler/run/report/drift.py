"""The drift report, for people and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...console import terminal
from ...console.terminal import count
from ...errors import Exit, Unreachable, worst
from ...plan.findings import KINDS, Effect, Finding
from ...plan.service import ServicePlan
from ...shared.sizes import amount
from ..fleet.host import Target

Line = tuple[str, str | None]

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_LEFT_TO_YOU = (Effect.ADVICE, Effect.UNHEALED, Effect.BLOCKS, Effect.INVALID)


def state_of(target: Target) -> str:
    if target.error:
        return "unreachable" if isinstance(target.error, Unreachable) else "error"
    return "drift" if target.plan.drifts else "ok"


def exit_code(targets: Sequence[Target]) -> Exit:
    def of(target: Target) -> Exit:
        if target.error:
            return target.error.exit_code
        return (
            Exit.INVALID if target.plan.with_effect(Effect.INVALID) else Exit.DRIFT if target.plan.drifts else Exit.OK
        )

    return worst(map(of, targets))


def as_json(targets: Sequence[Target]) -> dict[str, Any]:
    return {"hosts": {target.name: {"state": state_of(target), **_json_of(target)} for target in targets}}


def _json_of(target: Target) -> dict[str, Any]:
    if target.error:
        detail = "\n".join([target.error.message, *target.error.log])
        return {"findings": [{"service": None, "kind": state_of(target), "detail": detail}], "costs": {}}
    findings = [
        {
            "service": finding.service,
            "kind": finding.kind,
            "detail": finding.detail,
            "cause": KINDS[finding.kind].cause,
            "drift": finding.effect is not Effect.NOTE,
            "diff": finding.diff,
        }
        for finding in target.plan.findings
    ]
    costs = {
        name: {
            "image": plan.supplies.image,
            "download_bytes": None if None in plan.supplies.downloads.values() else plan.supplies.download_bytes,
            "restart": plan.starts,
        }
        for name, plan in target.plan.services.items()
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
        sizes = [amount(plan.supplies.download_bytes)] * (unsized < len(supplies.downloads)) + [
            count(unsized, "file")
        ] * bool(unsized)
        steps.append(f"download {' and '.join(sizes)}")
    if supplies.hashed_bytes or supplies.paths_to_hash:
        steps.append(f"hash {amount(supplies.hashed_bytes) if supplies.hashed_bytes else 'a file'}")
    if plan.starts:
        last = "restart" if plan.status["uptime"] is not None or plan.replaces else "start"
    elif plan.stops:
        last = "stop"
    elif supplies.hashed_bytes or plan.inputs.unpinned:
        last = "restart only if the content differs"
    else:
        last = "smoke check, no restart" if plan.recheck else "no restart"
    return f"{', '.join(steps)}, then {last}" if steps else last


def _lines(target: Target) -> Iterator[Line]:
    if target.error:
        yield f"  {state_of(target)}: {target.error.message}", "red"
        yield from ((f"    | {line}", None) for line in target.error.log)
        return
    for finding in target.plan.own_findings:
        yield from _finding(finding, f"  {finding.service}: " if finding.service else "  ")
    for name, plan in target.plan.services.items():
        if plan.findings:
            has_work = plan.switches or plan.supplies.lacking or plan.inputs.unpinned
            yield f"  {name}" + (f" (cost: {cost(plan)})" if has_work else ""), "bold"
        for finding in plan.findings:
            yield from _finding(finding, "    ")


def _finding(finding: Finding, lead: str) -> Iterator[Line]:
    tag = "note" if finding.effect is Effect.NOTE else KINDS[finding.kind].cause
    style = None if finding.effect is Effect.NOTE else "red" if finding.effect in _LEFT_TO_YOU else "yellow"
    yield f"{lead}{finding.kind} [{tag}]: {finding.detail}", style
    for line in finding.diff.split("\n") if finding.diff else ():
        yield f"      {line}", _DIFF_STYLES.get(line[:1])


def show(targets: Sequence[Target]) -> None:
    alike: dict[tuple[Line, ...], list[str]] = {}
    for target in targets:
        alike.setdefault(tuple(_lines(target)), []).append(target.name)
    for lines, names in alike.items():
        if lines:
            terminal.say(", ".join(names), "bold")
            for text, style in lines:
                terminal.say(text, style)
    states = [state_of(target) for target in targets]
    if set(states) <= {"ok"}:
        services = sum(len(target.inputs) for target in targets)
        return terminal.say(f"No drift: {count(services, 'service')} on {count(len(targets), 'host')}.", "green")
    words = {"drift": "with drift", "unreachable": "unreachable", "error": "with an error", "ok": "as declared"}
    tally = ", ".join(f"{states.count(state)} {word}" for state, word in words.items() if state in states)
    terminal.say(f"{count(len(targets), 'host')}: {tally}.", "bold")


def recap(targets: Sequence[Target]) -> None:
    """The costs again, beside the question, since a long diff scrolls them away."""
    alike: dict[str, list[str]] = {}
    for target in (target for target in targets if not target.error):
        for name, plan in target.plan.services.items():
            if plan.switches or plan.supplies.lacking:
                alike.setdefault(f"{name}: {cost(plan)}", []).append(target.name)
    for text, names in alike.items():
        terminal.say(f"  {text}, on {', '.join(names) if len(names) < 4 else count(len(names), 'host')}")
