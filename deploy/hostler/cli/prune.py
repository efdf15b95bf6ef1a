"""`hostler prune`."""

import sys
from typing import TYPE_CHECKING

import click

from ..console import terminal
from .scope import Scope, takes_inventory, yes_option

if TYPE_CHECKING:
    from ..run.fleet.host import Target
    from ..shared.types.pruning import PruneAnswer, PruneItem, PruneRequest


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
    from ..run.fleet.host import on_each
    from ..run.report import summary
    from ..run.rollout import switching
    from ..run.supply import needs
    from ..shared import actions
    from ..shared.sizes import amount

    found: dict[Target, list[PruneItem]] = {}
    notes: dict[Target, list[str]] = {}

    def ask(target: "Target", only: "list[PruneItem] | None" = None) -> None:
        config = target.declared.config
        request: PruneRequest = {
            "store": config.store,
            "who": switching.who(),
            "keep": config.keep_releases if keep is None else keep,
            "services": list(scope.services),
            "declared": needs.of(target),
            "spared": [kind for kind, _ in needs.unknown(target)],
            "dry": dry,
            "only": only,
        }
        answer = target.link.call(actions.PRUNE, request)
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
        on_each(chosen, lambda target: ask(target, found[target]))
        freed = sum(item["size"] for target in chosen if not target.error for item in found[target])
        terminal.say(f"Freed {amount(freed)}.")
    for target in targets:
        for note in notes.get(target, ()):
            terminal.tell(f"{target.name}: {note}", "yellow")
    sys.exit(summary.complain(targets))


def _why_more_stays(target: "Target", answer: "PruneAnswer") -> list[str]:
    from ..plan.host import sharing_note
    from ..run.supply import needs

    notes = list(dict.fromkeys(why for _, why in needs.unknown(target)))
    if answer["sharers"]:
        notes.append(sharing_note(target.plan.snapshot["store"], answer["sharers"]))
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
    terminal.say(f"This frees up to {amount(total)}; images may share layers with those that stay.")
