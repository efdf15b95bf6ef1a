"""`hostler doctor`: preflight alone."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from ..console import terminal
from ..errors import Exit, worst
from .scope import Scope, json_option, takes_inventory

if TYPE_CHECKING:
    from ..run.fleet.host import Host

_STYLES = {"refuse": "red", "warn": "yellow", "unknown": "dim"}


@click.command()
@takes_inventory
@json_option
def doctor(scope: Scope, as_json: bool) -> None:
    """Look for what would keep a service from running. It changes nothing, and exits 1 if an apply would be refused.

    \b
    Example:
      hostler doctor inventories/hosts.py
    """
    session = scope.session(examining=True)
    from ..run.fleet import proofs
    from ..run.fleet.host import on_each
    from ..run.prepare import node_links, preflight_facts, rehearsals
    from ..run.report import summary

    def examine(host: "Host") -> None:
        session.fleet.survey(host)
        preflight_facts.ask_images(session.fleet, host)
        preflight_facts.gather(session.fleet, host, keep=False)
        rehearsals.forget(host)
        rehearsals.hold(session.fleet, host, keep=False)

    session.connect(then=examine)
    hosts = session.hosts
    on_each(hosts, lambda host: node_links.try_all(session.fleet, host))
    on_each(hosts, proofs.examine)
    found = {host.name: _findings(host) for host in hosts if not host.error}
    if as_json:
        document = {
            each.name: {"error": each.error.message if each.error else None, "findings": found.get(each.name, [])}
            for each in hosts
        }
        terminal.print_json({"hosts": document})
    else:
        _show(found)
    refused = any(finding["level"] == "refuse" for findings in found.values() for finding in findings)
    sys.exit(worst([summary.complain(hosts), Exit.FAILED if refused else Exit.OK]))


def _findings(host: "Host") -> list[dict[str, Any]]:
    from ..plan.findings import Effect, Kind

    blockers = [
        {
            "service": each.service,
            "id": str(each.kind),
            "level": "refuse",
            "evidence": each.detail,
            "fix": "",
            "place": "",
        }
        for each in host.plan.with_effect(Effect.BLOCKS, Effect.INVALID)
        if each.kind != Kind.PREFLIGHT_REFUSAL
    ]
    return blockers + [
        {
            "service": name,
            **{field: value for field, value in asdict(verdict).items() if field != "key"},
            "place": host.declared.problem(("services", name, *verdict.key), "").place if verdict.key else "",
        }
        for name, plan in host.plan.services.items()
        for verdict in plan.verdicts
    ]


def _show(found: dict[str, list[dict[str, Any]]]) -> None:
    for host, findings in found.items():
        for service in dict.fromkeys(finding["service"] for finding in findings):
            terminal.say(f"{host}: {service}" if service else host, "bold")
            for each in (finding for finding in findings if finding["service"] == service):
                place = f" ({each['place']})" if each["place"] else ""
                text = f"{each['evidence']} {each['fix']}".strip()
                terminal.say(f"  {each['level']:<7} {each['id']}: {text}{place}", _STYLES.get(each["level"]))
    levels = [finding["level"] for findings in found.values() for finding in findings]
    tally = [terminal.count(levels.count("refuse"), "refusal"), terminal.count(levels.count("warn"), "warning")]
    terminal.say(f"{', '.join(tally)}, {levels.count('unknown')} unknown.", "bold")
