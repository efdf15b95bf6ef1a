"""`hostler prune`."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ..console import terminal
from .scope import Scope, takes_inventory, yes_option

if TYPE_CHECKING:
    from ..plan.service import Former
    from ..run.fleet.host import Host
    from ..shared.types.pruning import PruneAnswer, PruneItem, PruneRequest


@click.command()
@takes_inventory
@yes_option
@click.option(
    "--keep", type=click.IntRange(0), metavar="N", help="How many earlier releases to keep. Default: `keep_releases`."
)
@click.option("--dry", is_flag=True, help="Only show what would be freed.")
def prune(scope: Scope, yes: bool, keep: int | None, dry: bool) -> None:
    """Free disk space. It removes the releases, images, sources and weights that nothing needs.

    \b
    Examples:
      hostler prune inventories/hosts.py --dry
      hostler prune inventories/hosts.py --keep 0 -y
    """
    session = scope.session(checking=True)
    session.fleet.widen()  # What the other services need counts too.
    from ..run.fleet.host import on_each
    from ..run.report import summary
    from ..run.rollout import switching
    from ..run.supply import needs
    from ..shared import actions
    from ..shared.sizes import amount

    found: dict[Host, list[PruneItem]] = {}
    notes: dict[Host, list[str]] = {}

    def ask(host: "Host", only: "list[PruneItem] | None" = None) -> None:
        config = host.declared.config
        request: PruneRequest = {
            "store": config.store,
            "who": switching.who(host),
            "keep": config.keep_releases if keep is None else keep,
            "services": [*scope.services, *(each.name for each in _formers(host, scope.services))],
            "declared": needs.of(host),
            "spared": [kind for kind, _ in needs.unknown(host)],
            "dry": dry,
            "only": only,
        }
        answer = host.link.call(actions.PRUNE, request)
        found[host], notes[host] = answer["items"], _why_more_stays(host, answer)

    def survey(host: "Host") -> None:
        session.fleet.survey(host)
        ask(host)

    session.connect(then=survey)
    hosts = session.hosts
    chosen = [host for host in hosts if found.get(host)]
    if not chosen:
        terminal.say("Nothing to prune.")
    else:
        _show({host.name: found[host] for host in chosen})
    if chosen and not dry:
        if not yes:
            terminal.confirm("Remove these?")
        on_each(chosen, lambda host: ask(host, found[host]))
        freed = sum(item["size"] for host in chosen if not host.error for item in found[host])
        terminal.say(f"Freed {amount(freed)}.")
    for host in hosts:
        for note in notes.get(host, ()):
            terminal.tell(f"{host.name}: {note}", "yellow")
    sys.exit(summary.complain(hosts))


def _formers(host: "Host", services: Sequence[str]) -> "list[Former]":
    """Those of these services that the host still has under another name."""
    return [plan.former for name, plan in host.plan.services.items() if name in services and plan.former]


def _why_more_stays(host: "Host", answer: "PruneAnswer") -> list[str]:
    from ..plan import machine
    from ..run.supply import needs

    notes = list(dict.fromkeys(why for _, why in needs.unknown(host)))
    if answer["sharers"]:
        notes.append(machine.sharing_note(host.plan.snapshot["store"], answer["sharers"]))
    if answer["is_claimed"]:
        notes.append("an apply that is running here, or was cut off in the last three days, keeps what it needs.")
    return notes


def _show(found: dict[str, list["PruneItem"]]) -> None:
    from ..shared.sizes import amount

    rows = []
    for host, items in found.items():
        for item in (item for item in items if item["kind"] != "weights"):
            note = "this rollback is lost" if item["rollback"] else ""
            rows.append([host, item["kind"], item["name"], amount(item["size"]) if item["size"] else "", note])
        if sizes := [item["size"] for item in items if item["kind"] == "weights"]:
            rows.append([host, "weights", terminal.count(len(sizes), "file"), amount(sum(sizes)), ""])
    terminal.table(["HOST", "KIND", "NAME", "SIZE", ""], rows)
    total = sum(item["size"] for items in found.values() for item in items)
    if total:
        terminal.say(f"This frees up to {amount(total)}; images may share layers with those that stay.")
