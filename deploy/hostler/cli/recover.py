"""`hostler rollback`, `hostler restart` and `hostler history`."""

import sys
from typing import TYPE_CHECKING

import click

from ..console import terminal
from . import ordering
from .scope import Scope, json_option, takes_inventory, yes_option

if TYPE_CHECKING:
    from ..run.fleet.host import Host


@click.command("rollback")
@takes_inventory
@yes_option
@click.option("--to", metavar="RELEASE", help="A release that `hostler history` lists, or the start of one.")
def rollback_command(scope: Scope, yes: bool, to: str | None) -> None:
    """Go back to what ran before. Hosts take turns, and nothing is built or downloaded.

    \b
    Examples:
      hostler rollback inventories/hosts.py --service chat
      hostler rollback inventories/hosts.py --to 3f2a91c
    """
    session = scope.session()
    from ..run import ending
    from ..run.rollout import rollback

    ordering.survey(session, then=rollback.read_past)
    orders = rollback.orders(session.hosts, to, with_gateway=bool(scope.services or to))
    if not orders:
        if error := rollback.nothing_to_roll_back(session.hosts, to):
            raise error
        return terminal.say(f"Release {to} is the current one already.")
    code = ordering.carry_out(session, orders, "Roll back?", yes)
    if not code:
        for host, order in orders.items():
            for unit in (unit for name in order.undone for unit in host.pasts[name]["predecessors"]):
                terminal.say(f"{host.name}: {unit} runs again. It is not Hostler's, so `status` does not show it.")
        ending.tell_of_interims(list(orders), only_stops=True)
        terminal.tell(
            "The config still asks for the newer release. Change it back, or the next apply will return to it."
        )
    sys.exit(code)


@click.command("restart")
@takes_inventory
@yes_option
def restart_command(scope: Scope, yes: bool) -> None:
    """Restart services as they are installed, and test them. Hosts take turns.

    \b
    Example:
      hostler restart inventories/fleet.py --service chat
    """
    session = scope.session()
    from ..run import ending
    from ..run.rollout import restart

    ordering.survey(session)
    orders = restart.orders(session.hosts)
    ending.tell_of_interims(session.hosts, only_stops=True)
    if not orders:
        return terminal.say("No selected service is deployed as running.")
    sys.exit(ordering.carry_out(session, orders, "Restart?", yes))


@click.command()
@takes_inventory
@json_option
def history(scope: Scope, as_json: bool) -> None:
    """List past changes: when, who, what, and how each ended. Then what was measured.

    \b
    Example:
      hostler history inventories/hosts.py --service chat
    """
    session = scope.session()
    from ..run.fleet.histories import Histories, histories
    from ..run.report import summary
    from ..views import bench
    from ..views import history as view

    found: dict[str, Histories] = {}

    def read(host: "Host") -> None:
        found[host.name] = histories(host, is_narrowed=bool(scope.services))

    session.connect(then=read)
    by_host = {host.name: found.get(host.name, Histories({}, {})) for host in session.hosts}
    if as_json:
        hosts = {name: {"services": each.entries, "measurements": each.measurements} for name, each in by_host.items()}
        terminal.print_json({"hosts": hosts})
    else:
        view.show({name: each.entries for name, each in by_host.items()})
        bench.show_kept({name: each.measurements for name, each in by_host.items()})
    sys.exit(summary.complain(session.hosts))
