"""`hostler prune`."""

import sys
from typing import TYPE_CHECKING

import click

from .. import terminal
from .scope import Scope, takes_inventory, yes_option

if TYPE_CHECKING:
    from ..host.prune import Answer
    from ..host.surplus import Item
    from ..run.target import Target


@click.command()
@takes_inventory
@yes_option
@click.option(
    "--keep", type=click.IntRange(0), metavar="N", help="How many earlier releases to keep. Default: `keep_releases`."
)
@click.option("--dry", is_flag=True, help="Only show what would be freed.")
def prune(scope: Scope, yes: bool, keep: int | None, dry: bool) -> None:
    """Free releases, images, sources and weights that nothing needs.

    \b
    Examples:
      hostler prune inventories/hosts.py --dry
      hostler prune inventories/hosts.py --keep 0 -y
    """
    session = scope.session()
    session.fleet.widen()  # What the other services need counts too.
    from ..host.disk import amount
    from ..run import summary, supply, switching
    from ..run.target import on_each

    found: dict[Target, list[Item]] = {}
    notes: dict[Target, list[str]] = {}

    def ask(target: "Target", only: list[list[str]] | None = None) -> None:
        config = target.declared.config
        request = {
            "store": config.store,
            "who": switching.who(),
            "keep": config.keep_releases if keep is None else keep,
            "services": list(scope.services),
            "declared": supply.needs(target),
            "spared": [kind for kind, _ in supply.unknown_needs(target)],
            "dry": dry,
            "only": only,
        }
        answer = target.link.call("prune.run", request)
        found[target], notes[target] = answer["items"], _why_more_stays(target, answer)

    def survey(target: "Target") -> None:
        session.fleet.survey(target)
        ask(target)

    session.connect(then=survey)
    targets = session.apply.targets
    chosen = [target for target in targets if found.get(target)]
    if not chosen:
        terminal.say("Nothing to prune.")
    else:
        _show({target.name: found[target] for target in chosen})
    if chosen and not dry:
        if not yes:
            terminal.confirm("Remove these?")
        on_each(chosen, lambda target: ask(target, [[item["kind"], item["name"]] for item in found[target]]))
        freed = sum(item["size"] for target in chosen if not target.error for item in found[target])
        terminal.say(f"Freed {amount(freed)}.")
    for target in targets:
        for note in notes.get(target, ()):
            terminal.tell(f"{target.name}: {note}", "yellow")
    sys.exit(summary.complain(targets))


def _why_more_stays(target: "Target", answer: "Answer") -> list[str]:
    from ..plan.host import sharing_note
    from ..run import supply

    notes = list(dict.fromkeys(why for _, why in supply.unknown_needs(target)))
    if answer["sharers"]:
        notes.append(sharing_note(target.plan.snapshot["store"], answer["sharers"]))
    if answer["is_claimed"]:
        notes.append("an apply that is running here, or was cut off in the last three days, keeps what it needs.")
    return notes


def _show(found: dict[str, list["Item"]]) -> None:
    from ..host.disk import amount

    rows = []
    for host, items in found.items():
        for item in (item for item in items if item["kind"] != "weights"):
            note = "this rollback is lost" if item["rollback"] else ""
            rows.append([host, item["kind"], item["name"], amount(item["size"]) if item["size"] else "", note])
        if sizes := [item["size"] for item in items if item["kind"] == "weights"]:
            rows.append([host, "weights", terminal.count(len(sizes), "file"), amount(sum(sizes)), ""])
    terminal.table(["HOST", "KIND", "NAME", "SIZE", ""], rows)
    total = sum(item["size"] for items in found.values() for item in items)
    terminal.say(f"This frees up to {amount(total)}; images may share layers with those that stay.")
