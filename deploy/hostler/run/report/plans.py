"""Plans for people: a headline for each service, and the reasons under it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ...console import terminal
from ...console.terminal import count
from ...plan.findings import Effect, Finding, Kind
from ...plan.service import ServicePlan
from ...shared.types.switches import Change
from ..fleet.host import Host, any_failed
from ..rollout.order import Order
from . import drift, headlines

Line = tuple[str, str | None]

DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_MOST_NAMES = 3
# Of the diff of a hand edit, unless all diffs are asked for.
_MOST_DIFF_LINES = 20
# A longer plan may have scrolled off the screen by the time of the question.
_SCREEN_LINES = 24
_LEADS: dict[Effect, Line] = {
    Effect.NOTE: ("note: ", None),
    Effect.HEALED: ("", "yellow"),
    Effect.ADVICE: ("left to you: ", "red"),
    Effect.UNHEALED: ("left to you: ", "red"),
    Effect.BLOCKS: ("blocked: ", "red"),
    Effect.INVALID: ("blocked: ", "red"),
}
# Their sentences end in the name of the rule, which is what `ignore` takes.
_OF_PREFLIGHT = {Kind.PREFLIGHT_REFUSAL: "refused: ", Kind.PREFLIGHT_WARNING: "warning: "}


def show(hosts: Sequence[Host], with_diffs: bool = False, recaps: bool = False) -> None:
    """With `recaps`, a long plan ends with its headlines once more."""
    length = _show_alike({host.name: tuple(_lines(host, with_diffs)) for host in hosts})
    if all(drift.state_of(host) == "ok" for host in hosts):
        services = sum(len(host.inputs) for host in hosts)
        return terminal.say(f"No drift: {count(services, 'service')} on {count(len(hosts), 'host')}.", "green")
    terminal.say(_tally(hosts), "bold")
    if recaps and length > _SCREEN_LINES:
        _recap(hosts)


def show_check(hosts: Sequence[Host], with_diffs: bool, applying: str) -> None:
    """`applying` says how to apply, through the command that the user has chosen."""
    show(hosts, with_diffs)
    plans = [host.plan for host in hosts if not host.error]
    hints = []
    can_apply = not any_failed(hosts) and not any(plan.with_effect(Effect.BLOCKS, Effect.INVALID) for plan in plans)
    if can_apply and any(plan.with_effect(Effect.HEALED) for plan in plans):
        hints.append(f"To make these changes, {applying}.")
    if not with_diffs and any(each.diff and not _is_hand_edit(each) for plan in plans for each in plan.findings):
        hints.append("To see the files that change, add `--diff`.")
    if hints and any(plan.drifts for plan in plans):
        terminal.say(" ".join(hints))


def show_orders(orders: Mapping[Host, Order]) -> None:
    """For the commands that choose among what the hosts already have."""
    _show_alike({host.name: tuple(_lines_of_order(order)) for host, order in orders.items()})


def restarts_a_server(hosts: Sequence[Host]) -> bool:
    plans = (plan for host in hosts if not host.error for plan in host.plan.services.values())
    return any(plan.starts and not plan.reloads and (headlines.is_up(plan) or plan.replaces) for plan in plans)


def _show_alike(lines_by_host: Mapping[str, tuple[Line, ...]]) -> int:
    """Hosts with the same lines share them. Gives the number of lines."""
    alike: dict[tuple[Line, ...], list[str]] = {}
    for name, lines in lines_by_host.items():
        if lines:
            alike.setdefault(lines, []).append(name)
    for lines, names in alike.items():
        terminal.say(", ".join(names), "bold")
        for text, style in lines:
            terminal.say(terminal.folded(text), style)
    return sum(len(lines) + 1 for lines in alike)


def _tally(hosts: Sequence[Host]) -> str:
    states = Counter(map(drift.state_of, hosts))
    words = {
        "drift": ("differs from the config", "differ from the config"),
        "unreachable": ("is unreachable", "are unreachable"),
        "error": ("gave an error", "gave an error"),
    }
    found = [(states[state], one if states[state] == 1 else many) for state, (one, many) in words.items()]
    (first, said), *others = (each for each in found if each[0])
    subject = count(first, "host") if first == len(hosts) else f"{first} of {len(hosts)} hosts"
    return ", ".join([f"{subject} {said}", *(f"{number} {said}" for number, said in others)]) + "."


def _recap(hosts: Sequence[Host]) -> None:
    alike: dict[str, list[str]] = {}
    for host in (host for host in hosts if not host.error):
        for plan in filter(headlines.has_work, host.plan.services.values()):
            alike.setdefault(headlines.of(plan), []).append(host.name)
    for text, names in alike.items():
        terminal.say(f"  on {', '.join(names) if len(names) <= _MOST_NAMES else count(len(names), 'host')}, {text}")


def _lines(host: Host, with_diffs: bool) -> Iterator[Line]:
    if host.error:
        yield f"  {drift.state_of(host)}: {host.error.message}", "red"
        yield from ((f"    | {line}", None) for line in host.error.log)
        return
    by_service: dict[str | None, list[Finding]] = {name: [*plan.findings] for name, plan in host.plan.services.items()}
    heirs = {plan.former.name: name for name, plan in host.plan.services.items() if plan.former}
    for finding in host.plan.own_findings:
        by_service.setdefault(heirs.get(finding.service or "", finding.service), []).append(finding)
    of_host = by_service.pop(None, [])
    to_set_up = [each for each in of_host if each.effect is Effect.HEALED and each.kind is not Kind.SWITCH_UNFINISHED]
    for finding in (each for each in of_host if each not in to_set_up):
        yield from _reason(finding, None, "  ", with_diffs)
    if to_set_up:
        yield "  set up the host", "bold"
    for finding in to_set_up:
        yield from _reason(finding, None, "    ", with_diffs)
    for name, findings in by_service.items():
        plan = host.plan.services.get(name or "")
        if findings:
            yield f"  {_headline(name or '', plan, findings)}", "bold"
        if plan and (words := headlines.changed_beside_pins(plan)):
            yield f"    {words}", "yellow"
        for finding in findings:
            yield from _reason(finding, plan, "    ", with_diffs)


def _headline(name: str, plan: ServicePlan | None, findings: Sequence[Finding]) -> str:
    if plan and headlines.has_work(plan):
        return headlines.of(plan)
    effects = {finding.effect for finding in findings}
    is_updated = Effect.HEALED in effects and not effects & {Effect.BLOCKS, Effect.INVALID}
    return headlines.without_a_restart(name) if is_updated else name


def _reason(finding: Finding, plan: ServicePlan | None, indent: str, with_diffs: bool) -> Iterator[Line]:
    lead, style = _LEADS[finding.effect]
    is_in_headline = finding.kind is Kind.NOT_INSTALLED and plan and not headlines.is_installed(plan)
    if finding.kind in _OF_PREFLIGHT:
        yield f"{indent}{_OF_PREFLIGHT[finding.kind]}{finding.detail}", style
    elif not is_in_headline:
        yield f"{indent}{lead}{finding.words} [{finding.kind}]", style
    if finding.diff and (with_diffs or _is_hand_edit(finding)):
        lines = finding.diff.split("\n")
        shown = lines if with_diffs else lines[:_MOST_DIFF_LINES]
        yield from ((f"{indent}  {line}", DIFF_STYLES.get(line[:1])) for line in shown)
        if left_out := len(lines) - len(shown):
            yield f"{indent}  ... and {count(left_out, 'more line')}, which `--diff` shows", None


def _is_hand_edit(finding: Finding) -> bool:
    """Only its diff says what that changed, whereas a change of the config is told in the config's words."""
    return finding.kind.cause == "host"


def _lines_of_order(order: Order) -> Iterator[Line]:
    formers = {change.get("renamed_from") for change in order.changes}
    for change in (each for each in order.changes if each["service"] not in formers):
        yield f"  {_headline_of_change(order, change)}", "bold"
        if change["reasons"][0] != f"{order.action} on request":
            yield f"    {change['reasons'][0]}", None
    yield from ((f"  roll back {words}", "bold") for words in order.undo_words)


def _headline_of_change(order: Order, change: Change) -> str:
    name = change["service"]
    if order.action == "rollback":
        return f"roll back {change['renamed_from']} to {name}" if "renamed_from" in change else f"roll back {name}"
    if order.action == "restart":
        return f"restart {name}"
    return f"{'start' if change['state'] == 'running' else 'stop'} {name}"
