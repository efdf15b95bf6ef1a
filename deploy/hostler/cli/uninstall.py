"""`hostler uninstall`."""

import sys

import click

from ..console import terminal
from .scope import Scope, takes_inventory, yes_option


@click.command()
@takes_inventory
@yes_option
@click.option("--weights", is_flag=True, help="Also remove the weights that Hostler downloaded.")
@click.option("--dry", is_flag=True, help="Only show what would be removed.")
def uninstall(scope: Scope, yes: bool, weights: bool, dry: bool) -> None:
    """Remove the services and all else that Hostler made.

    It shows the list first. Weights stay unless you ask, and so do your own files, images and units.

    \b
    Examples:
      hostler uninstall --limit gpu2
      hostler uninstall --weights --dry
    """
    if scope.services:
        raise click.UsageError(
            "This removes Hostler from whole hosts. To remove one service, give it `state: absent` and apply."
        )
    session = scope.session(may_be_empty=True)
    from ..console import interruption
    from ..run import ending
    from ..run.fleet.host import any_failed
    from ..run.report import summary
    from ..run.uninstall import Uninstall
    from ..views import uninstall as view

    session.fleet.secrets.may_read = False
    run = Uninstall(session.fleet, weights)
    session.connect(then=run.survey)
    if any_failed(session.hosts):
        sys.exit(ending.finish(session.hosts, {}))
    for host in session.hosts:
        view.show_plan(host, run.found[host], weights)
    chosen = [host for host in session.hosts if view.has_work(host, run.found[host], weights)]
    if dry or not chosen:
        return
    if not yes:
        terminal.confirm(f"Uninstall Hostler from {terminal.count(len(chosen), 'host')}? This cannot be undone.")
    interruption.handle()
    run.carry_out(chosen)
    for host, left in run.left.items():
        view.show_result(host, left)
    if not run.left:
        sys.exit(ending.finish(chosen, run.orders))
    terminal.say(f"Take {', '.join(host.name for host in run.left)} out of the inventory, or an apply installs again.")
    sys.exit(summary.complain(chosen))
