"""The inventory argument and the options that narrow it."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from . import completion

if TYPE_CHECKING:
    from ..bridge.session import Options, Session
    from ..run.fleet.selection import Selection

Command = Callable[..., None]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")


@dataclass(frozen=True)
class Scope:
    inventory: str
    limit: Sequence[str]
    exclude: Sequence[str]
    services: Sequence[str]
    data: Sequence[str]

    def _open(self, **how: bool) -> tuple[Any, "Options"]:
        import logging

        from .. import startup
        from ..console import interruption, unexpected

        startup.collect_less_garbage()
        with startup.one_scan_for_plugins(), startup.without_invoke():
            from ..bridge import inventories
        from ..bridge.session import Options

        interruption.handle(quietly=not how.get("applying"))
        unexpected.quieten_gevent()
        logging.getLogger("pyinfra").setLevel(logging.CRITICAL)
        state = inventories.open_state(self.inventory, self.limit, self.exclude, self.data)
        return state, Options(self.inventory, [*self.limit, *self.exclude], self.data, self.services, **how)

    def selection(self) -> "Selection":
        opened = self._open()
        from ..bridge.session import selection_of

        return selection_of(*opened)

    def session(self, **how: bool) -> "Session":
        opened = self._open(**how)
        from ..bridge.session import Session

        return Session(*opened)


def _pairs(ctx: click.Context, option: click.Parameter, values: Sequence[str]) -> Sequence[str]:
    if wrong := [value for value in values if "=" not in value]:
        raise click.BadParameter(f"{wrong[0]} is not KEY=VALUE.")
    return values


def _only_inventory() -> str:
    # People run a command from the folder in which they have just edited a file.
    is_inside = Path.cwd().name in ("group_data", "inventories")
    found = completion.project_inventories(Path("..") if is_inside else Path())
    if len(found) > 1:
        raise click.UsageError(f"inventories/ holds several inventories. Name one: {', '.join(found)}.")
    if not found:
        raise click.UsageError(
            f"No INVENTORY is given, and there is no inventories/*.py in {os.getcwd()}. "
            "Name one, go to the project's folder, or start a project with `hostler init`."
        )
    return found[0]


def takes_inventory(function: Command) -> Command:
    """Gives the command a `Scope` as its first argument."""

    @click.argument("inventory", required=False, type=click.Path(dir_okay=False), shell_complete=completion.inventories)
    @click.option("--limit", multiple=True, metavar="HOSTS", help="Only this host, group or glob. Repeatable.")
    @click.option("--exclude", multiple=True, metavar="HOSTS", help="Leave out this host, group or glob. Repeatable.")
    @click.option("--service", multiple=True, metavar="NAME", help="Only this service. Repeatable.")
    @click.option(
        "--data",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_pairs,
        help="Override a key, as in services.chat.port=8001.",
    )
    @functools.wraps(function)
    def command(
        inventory: str | None,
        limit: Sequence[str],
        exclude: Sequence[str],
        service: Sequence[str],
        data: Sequence[str],
        **rest: Any,
    ) -> None:
        function(Scope(_only_inventory() if inventory is None else inventory, limit, exclude, service, data), **rest)

    return command


def takes_inventory_and(name: str, metavar: str, is_one: Callable[[str], object]) -> Callable[[Command], Command]:
    """For further arguments, which the command gets as the tuple `name`. `is_one` tells them from an INVENTORY."""

    def decorate(function: Command) -> Command:
        scoped = takes_inventory(click.argument(name, nargs=-1, metavar=metavar)(function))

        @functools.wraps(scoped)
        def command(inventory: str | None, **rest: Any) -> None:
            if inventory is not None and is_one(inventory):
                inventory, rest[name] = None, (inventory, *rest[name])
            scoped(inventory=inventory, **rest)

        return command

    return decorate
