"""`hostler status`, `hostler logs` and `hostler smoke`."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..console import terminal
from ..errors import Exit, Unreachable, worst
from .scope import Scope, json_option, takes_inventory

if TYPE_CHECKING:
    from ..bridge.session import Session
    from ..run.fleet.host import Target

T = TypeVar("T")


def _ask_each(session: "Session", ask: "Callable[[Target, bool], T]") -> dict[str, T]:
    """In the inventory's order. A host that failed is left out."""
    found: dict[str, T] = {}
    session.connect(then=lambda target: found.update({target.name: ask(target, bool(session.options.services))}))
    return {name: found[name] for name in session.fleet.targets if name in found}


def _print_json(targets: "Sequence[Target]", found: Mapping[str, Mapping[str, Any]]) -> None:
    hosts = {
        target.name: {
            "error": target.error.message if target.error else None,
            "services": {name: asdict(each) for name, each in found.get(target.name, {}).items()},
        }
        for target in targets
    }
    terminal.print_json({"hosts": hosts})


@click.command()
@takes_inventory
@json_option
def status(scope: Scope, as_json: bool) -> None:
    """Show what runs where: release, model, state, uptime and memory.

    \b
    Examples:
      hostler status inventories/hosts.py
      hostler status inventories/fleet.py --service chat --json
    """
    session = scope.session(viewing=True)
    from ..run.report import summary
    from ..views import status as view

    found, targets = _ask_each(session, view.read), session.apply.targets
    failed = {
        each.name: "unreachable" if isinstance(each.error, Unreachable) else "error" for each in targets if each.error
    }
    view.judge_groups(found, list(failed))
    if as_json:
        _print_json(targets, found)
    else:
        view.show(found, failed, [target.name for target in targets])
    sys.exit(summary.complain(targets))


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
    targets = session.apply.targets
    if follow:
        summary.complain(targets)
    view.show(targets, session.fleet.secrets, lines, follow)
    sys.exit(worst(each.error.exit_code for each in targets if each.error) if follow else summary.complain(targets))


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
    from ..run.report import summary
    from ..views import smoke as view

    found, targets = _ask_each(session, view.run), session.apply.targets
    if as_json:
        _print_json(targets, found)
    else:
        view.show(found)
    has_failed = any(trial.error for trials in found.values() for trial in trials.values())
    sys.exit(worst([summary.complain(targets), Exit.FAILED if has_failed else Exit.OK]))
