"""`hostler show`, `hostler endpoints` and `hostler lock`: the commands that need no host."""

import sys
from collections.abc import Sequence
from dataclasses import asdict

import click

from ..console import terminal
from ..errors import Exit
from .scope import Scope, json_option, takes_inventory


@click.command()
@takes_inventory
@json_option
@click.option("--origins", is_flag=True, help="Say which file each value came from.")
def show(scope: Scope, as_json: bool, origins: bool) -> None:
    """Print the merged, validated config. Contacts nothing.

    \b
    Examples:
      hostler show inventories/hosts.py
      hostler show inventories/fleet.py --limit gpu1 --origins
    """
    selection = scope.selection()
    from ..views import merged_config

    if as_json:
        terminal.print_json(merged_config.as_json(selection, origins))
    else:
        terminal.say(merged_config.as_text(selection, origins))


@click.command()
@takes_inventory
@click.option(
    "--format",
    "form",
    type=click.Choice(["json", "prometheus", "litellm", "nginx"]),
    default="json",
    help="For scripts, or for that program's config. Default: json.",
)
def endpoints(scope: Scope, form: str) -> None:
    """Print where each model is served, by the config. Contacts no host.

    \b
    Examples:
      hostler endpoints inventories/fleet.py
      hostler endpoints inventories/fleet.py --format nginx
      hostler endpoints inventories/fleet.py --format prometheus > targets.json
    """
    session = scope.session(viewing=True)
    from ..run.fleet import endpoints as found
    from ..run.fleet.scrape_targets import of_servers
    from ..views import scrape_targets
    from ..views.endpoints import FORMATS

    servers = [each for host in session.hosts for each in found.of_servers(session.fleet, host)]
    gateways = [each for host in session.hosts if (each := found.of_gateway(session.fleet, host.name))]
    if form == "prometheus":
        targets = [each for host in session.hosts for each in of_servers(session.fleet, host)]
        terminal.say(scrape_targets.as_text(targets, gateways))
        servers = [*dict.fromkeys(each.endpoint for each in targets), *gateways]
    else:
        terminal.say(FORMATS[form](servers, gateways))
    if form != "json" and (local := [f"{each.service} on {each.host}" for each in servers if each.is_local]):
        terminal.tell(f"Only its own host reaches {', '.join(local)}. For others, set `listen: 0.0.0.0`.", "yellow")


@click.command()
@takes_inventory
@click.option(
    "--update",
    multiple=True,
    is_flag=False,
    flag_value="*",
    metavar="[SERVICE[.image|.model]]",
    help="Move these pins, or all of them, to where their refs are now.",
)
@click.option("--outdated", is_flag=True, help="Show how far each pin is behind its ref, and write nothing.")
@json_option
def lock(scope: Scope, update: Sequence[str], outdated: bool, as_json: bool) -> None:
    """Write missing pins to hostler.lock, move them, or review them.

    \b
    Examples:
      hostler lock inventories/hosts.py
      hostler lock inventories/hosts.py --update chat.image
      hostler lock inventories/hosts.py --outdated
    """
    if outdated and update:
        raise click.UsageError("--outdated writes nothing, and --update moves pins. Give one of them.")
    if as_json and not outdated:
        raise click.UsageError("--json goes with --outdated. hostler.lock itself is JSON.")
    if outdated:
        return _review(scope, as_json)
    selection = scope.selection()
    from ..pins import pinning
    from ..pins.lockfile import Lockfile

    project, lockfile = selection.load(), Lockfile(selection.root)
    inherited = pinning.inherit(project, lockfile)
    for warning in pinning.possible_renames(project, lockfile):
        terminal.tell(warning, "yellow")
    lines = [*inherited, *map(str, pinning.pin(project, lockfile, update))]
    lockfile.save()
    terminal.say("\n".join(lines) or ("No pin had to move." if update else "Everything is pinned."))


def _review(scope: Scope, as_json: bool) -> None:
    selection = scope.selection()
    from ..pins import outdated
    from ..pins.lockfile import Lockfile

    reviews = outdated.review(selection.load(), Lockfile(selection.root))
    if as_json:
        terminal.print_json({"pins": [asdict(each) for each in reviews]})
    else:
        outdated.show(reviews)
    sys.exit(Exit.FAILED if any(each.state == "error" for each in reviews) else Exit.OK)
