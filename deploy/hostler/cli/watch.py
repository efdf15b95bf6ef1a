"""`hostler status`, `hostler logs` and `hostler smoke`."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..console import terminal
from ..errors import Exit, worst
from .scope import Scope, json_option, takes_inventory

if TYPE_CHECKING:
    from ..bridge.session import Session
    from ..run.fleet.host import Host

T = TypeVar("T")


def _ask_each(session: "Session", ask: "Callable[[Host, bool], T]") -> dict[str, T]:
    """In the inventory's order. A host that failed is left out."""
    found: dict[str, T] = {}
    session.connect(then=lambda host: found.update({host.name: ask(host, bool(session.options.services))}))
    return {name: found[name] for name in session.fleet.hosts if name in found}


def _print_json(hosts: "Sequence[Host]", found: Mapping[str, Mapping[str, Any]]) -> None:
    document = {
        host.name: {
            "error": host.error.message if host.error else None,
            "services": {name: asdict(each) for name, each in found.get(host.name, {}).items()},
        }
        for host in hosts
    }
    terminal.print_json({"hosts": document})


@click.command()
@takes_inventory
@json_option
@click.option("-w", "--watch", is_flag=True, help="Keep showing it, with short graphs, until Ctrl-C.")
@click.option("--every", type=float, metavar="SECONDS", help="How often --watch looks. Default: 2.")
def status(scope: Scope, as_json: bool, watch: bool, every: float | None) -> None:
    """Show what runs where: state, URL, requests, tokens/s and GPUs.

    \b
    Examples:
      hostler status inventories/hosts.py
      hostler status inventories/hosts.py --watch
      hostler status inventories/fleet.py --service chat --json
    """
    if every is not None and not (watch and 0.5 <= every <= 3600):
        raise click.UsageError("--every goes with --watch, and takes 0.5 to 3600 seconds.")
    session = scope.session(viewing=True)
    from ..run.report import summary
    from ..views import status as view
    from ..views import status_table

    if watch:
        from ..views import status_watch

        status_watch.run(session, every or 2.0, as_json)
    answers, hosts = _ask_each(session, partial(view.read, session.fleet)), session.hosts
    found = {each.name: view.failed(each.error) if each.error else answers[each.name] for each in hosts}
    view.judge_groups(found)
    view.renew_editions(session.fleet, found)
    for name, each in found.items():
        for warning in each.warnings:
            terminal.tell(f"{name}: {warning}", "yellow")
    if as_json:
        terminal.print_json(view.document(found))
    else:
        status_table.show(found)
    sys.exit(summary.complain(hosts))


@click.command()
@takes_inventory
@click.option("-f", "--follow", is_flag=True, help="Keep printing, through restarts, until Ctrl-C.")
@click.option(
    "-n",
    "--lines",
    type=click.IntRange(0, 10**6),
    default=50,
    metavar="N",
    help="Past lines of each service. Default: 50.",
)
def logs(scope: Scope, follow: bool, lines: int) -> None:
    """Print services' logs, also of one that has crashed. Secrets are concealed.

    \b
    Examples:
      hostler logs inventories/hosts.py -n 200
      hostler logs inventories/fleet.py --service chat -f
    """
    session = scope.session(viewing=True)
    from ..run.report import summary
    from ..views import logs as view

    session.connect()
    hosts = session.hosts
    if follow:
        summary.complain(hosts)
    view.show(hosts, session.fleet.secrets, lines, follow)
    sys.exit(worst(each.error.exit_code for each in hosts if each.error) if follow else summary.complain(hosts))


@click.command()
@takes_inventory
@json_option
def smoke(scope: Scope, as_json: bool) -> None:
    """Run the smoke check now, and show its figures. Exits 1 if one fails.

    \b
    Examples:
      hostler smoke inventories/hosts.py
      hostler smoke inventories/fleet.py --service chat --json
    """
    session = scope.session(viewing=True)
    from ..run import smoking
    from ..run.report import summary
    from ..views import smoke as view

    found, hosts = _ask_each(session, smoking.run), session.hosts
    if as_json:
        _print_json(hosts, found)
    else:
        view.show(found)
    has_failed = any(row.error for rows in found.values() for row in rows.values())
    sys.exit(worst([summary.complain(hosts), Exit.FAILED if has_failed else Exit.OK]))
