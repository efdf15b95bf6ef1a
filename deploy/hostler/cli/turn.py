"""`hostler stop`, `hostler start` and `hostler swap`."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from ..console import terminal
from . import ordering
from .scope import Scope, takes_inventory, yes_option

if TYPE_CHECKING:
    from ..run.fleet.host import Host
    from ..run.rollout.order import Order
    from ..run.rollout.turning import Turns

_MOST_SECONDS = 366 * 86400


def _seconds(ctx: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    from ..config.values import seconds_in

    try:
        seconds = seconds_in(text)
    except ValueError as error:
        raise click.BadParameter(f"{text!r} {error}") from None
    if not 1 <= seconds <= _MOST_SECONDS:
        raise click.BadParameter(f"{text} is not between a second and a year. For a stop with no end, leave it out.")
    return seconds


_for_option = click.option(
    "--for", "seconds", metavar="TIME", callback=_seconds, help="The host undoes it by itself after this, as in 90m."
)


def _turn(scope: Scope, yes: bool, seconds: float | None, choose: "Callable[[Turns], dict[Host, Order]]") -> None:
    session = scope.session()
    from ..plan.findings import Kind
    from ..run.rollout.turning import Turns

    session.fleet.secrets.may_read = False
    ordering.survey(session)
    turns = Turns(session.hosts, seconds)
    orders = choose(turns)
    for line in turns.remarks:
        terminal.say(line)
    if not orders:
        return terminal.say("Nothing was changed.")
    action = next(iter(orders.values())).action
    code = ordering.carry_out(session, orders, f"{action.capitalize()}?", yes)
    for host, order in orders.items():
        started = [each["service"] for each in order.changes if each["restart"]]
        for finding in (each for each in host.plan.findings if each.kind is Kind.CHANGE_WAITING):
            if {finding.service, *host.declared.former_names(finding.service or "")} & set(started):
                advice = "`hostler apply --resume` starts it with that" if code else "`hostler apply` brings that in"
                terminal.tell(f"{host.name}: the config of {finding.service} has changed. {advice}.", "yellow")
    sys.exit(code)


@click.command()
@takes_inventory
@_for_option
@yes_option
def stop(scope: Scope, seconds: float | None, yes: bool) -> None:
    """Free a service's GPU, with no change of the config. It stays stopped through applies and reboots.

    \b
    Examples:
      hostler stop --service chat
      hostler stop inventories/fleet.py --limit gpu1 --service chat --for 1h -y
    """
    _turn(scope, yes, seconds, lambda turns: turns.stop(scope.services))


@click.command()
@takes_inventory
@yes_option
def start(scope: Scope, yes: bool) -> None:
    """Start a stopped service again, and test it. It keeps the release that it has.

    \b
    Example:
      hostler start --service chat
    """
    _turn(scope, yes, None, lambda turns: turns.start(scope.services))


@click.command()
@takes_inventory
@click.option("--stop", "leaving", multiple=True, required=True, metavar="NAME", help="Stop this. Repeatable.")
@click.option("--start", "coming", multiple=True, required=True, metavar="NAME", help="Start this. Repeatable.")
@_for_option
@yes_option
def swap(scope: Scope, leaving: Sequence[str], coming: Sequence[str], seconds: float | None, yes: bool) -> None:
    """Stop one service and start another in its place. If that fails, the first is back.

    \b
    Examples:
      hostler swap --stop chat --start coder
      hostler swap --stop chat --start coder --for 2h
    """
    if scope.services:
        raise click.UsageError("--stop and --start name the services. Leave out --service.")
    if both := set(leaving) & set(coming):
        raise click.UsageError(f"{min(both)} is both to stop and to start. For that, use `hostler restart`.")
    stops, starts = list(dict.fromkeys(leaving)), list(dict.fromkeys(coming))
    _turn(replace(scope, services=[*stops, *starts]), yes, seconds, lambda turns: turns.swap(stops, starts))
