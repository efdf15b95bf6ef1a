"""`hostler rollback`, `hostler restart` and `hostler history`."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from ..console import terminal
from .scope import Scope, json_option, takes_inventory, yes_option

if TYPE_CHECKING:
    from ..bridge.session import Session
    from ..run.apply import Apply
    from ..run.fleet.host import Target
    from ..run.rollout.order import Order


def _plan(session: "Session", orders_for: "Callable[[Sequence[Target]], dict[Target, Order]]") -> "Apply":
    from ..run.rollout import rollback

    run = session.apply

    def survey(target: "Target") -> None:
        session.fleet.survey(target)
        rollback.read_past(target)

    session.connect(then=survey)
    run.reports_leftovers = False
    if run.has_failed:
        sys.exit(run.finish())
    orders = orders_for(run.targets)
    run.orders = {target: order for target, order in orders.items() if order.changes or order.undo}
    return run


def _carry_out(run: "Apply", question: str, yes: bool) -> None:
    from ..console import interruption
    from ..run.rollout import waves

    for target, order in run.orders.items():
        for line in [*(f"{change['service']}: {change['reasons'][0]}" for change in order.changes), *order.undo_words]:
            terminal.say(f"{target.name}: {line}")
    if not yes:
        terminal.confirm(question)
    interruption.handle()
    waves.roll_out(run.orders)


@click.command("rollback")
@takes_inventory
@yes_option
@click.option("--to", metavar="RELEASE", help="A release that `hostler history` lists, or the start of one.")
def rollback_command(scope: Scope, yes: bool, to: str | None) -> None:
    """Go back to the previous release, in waves. Nothing is built or downloaded.

    \b
    Examples:
      hostler rollback inventories/hosts.py --service chat
      hostler rollback inventories/hosts.py --to 3f2a91c
    """
    session = scope.session()
    from ..run.rollout import rollback

    run = _plan(session, lambda targets: rollback.rollback(targets, to))
    if not run.orders:
        if error := rollback.nothing_to_roll_back(list(run.targets), to):
            raise error
        return terminal.say(f"Release {to} is the current one already.")
    _carry_out(run, "Roll back?", yes)
    code = run.finish()
    if not code:
        terminal.tell(
            "The config still asks for the newer release. Change it back, or the next apply will return to it."
        )
    sys.exit(code)


@click.command("restart")
@takes_inventory
@yes_option
def restart_command(scope: Scope, yes: bool) -> None:
    """Restart the installed releases, in waves, with the smoke check.

    \b
    Example:
      hostler restart inventories/fleet.py --service chat
    """
    session = scope.session()
    from ..run.rollout import restart

    run = _plan(session, lambda targets: {target: restart.restart(target) for target in targets})
    if not run.orders:
        return terminal.say("No selected service is deployed as running.")
    _carry_out(run, "Restart?", yes)
    sys.exit(run.finish())


@click.command()
@takes_inventory
@json_option
def history(scope: Scope, as_json: bool) -> None:
    """List each switch: when, who, what changed, and how it ended.

    \b
    Example:
      hostler history inventories/hosts.py --service chat
    """
    session = scope.session()
    from ..run.report import summary
    from ..shared import actions
    from ..views import history as view

    found: dict[str, dict[str, Any]] = {}

    def read(target: "Target") -> None:
        pasts = target.link.call(actions.READ_HISTORY, list(target.inputs) if scope.services else [], limit=30)
        found[target.name] = {name: past["entries"] for name, past in pasts.items()}

    session.connect(then=read)
    hosts = {target.name: found.get(target.name, {}) for target in session.apply.targets}
    if as_json:
        terminal.print_json({"hosts": {name: {"services": services} for name, services in hosts.items()}})
    else:
        view.show(hosts)
    sys.exit(summary.complain(session.apply.targets))
