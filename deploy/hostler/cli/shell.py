"""`hostler shell`."""

import sys
from collections.abc import Sequence

import click

from ..console import terminal
from ..errors import HostlerError, Invalid
from .scope import Scope, takes_inventory


class _EndsWithCommand(click.Command):
    """What follows `--` is the parameter `words`, and is never taken for an INVENTORY."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.allow_extra_args = True
        if (left := super().parse_args(ctx, args[:end])) and not ctx.resilient_parsing:
            ctx.fail("Put `--` before the command, as in `hostler shell --service chat -- ls -l`.")
        ctx.params["words"] = args[end + 1 :]
        return left

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND]"]


@click.command(cls=_EndsWithCommand)
@takes_inventory
def shell(scope: Scope, words: Sequence[str]) -> None:
    """Open a shell or run a command in a server's container. It has the server's variables.

    \b
    Examples:
      hostler shell --service chat
      hostler shell inventories/fleet.py --limit gpu1 --service chat -- ls -l /models/main
    """
    session = scope.session(viewing=True)
    from ..remote import shell as remote_shell

    found = [
        (host, name) for host in session.hosts for name, each in host.inputs.items() if each.service.state != "absent"
    ]
    if not found:
        raise Invalid("Every selected service is declared absent. Choose another with --service.")
    if len(names := list(dict.fromkeys(name for _, name in found))) > 1:
        raise Invalid(f"A shell is for one service. Choose with --service: {', '.join(names)}.")
    if len(found) > 1:
        raise Invalid(
            f"{names[0]} is on several hosts. Choose with --limit: {', '.join(each.name for each, _ in found)}."
        )
    ((host, name),) = found
    try:
        session.reach(host)
        sys.exit(remote_shell.run(host.link, [name, *host.declared.former_names(name)], words))
    except HostlerError as error:
        terminal.complain(error, host.name)
        sys.exit(error.exit_code)
