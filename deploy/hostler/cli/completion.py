"""`hostler completion`, and what it offers for an inventory."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..console import terminal

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script for tab completion.

    \b
    Examples:
      eval "$(hostler completion bash)"      in ~/.bashrc, and likewise for zsh
      hostler completion fish > ~/.config/fish/completions/hostler.fish
    """
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    kind = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    terminal.say(kind(ctx.find_root().command, {}, "hostler", "_HOSTLER_COMPLETE").source())


def project_inventories(project: Path = Path()) -> list[str]:
    """Not an `__init__.py`, a module that inventories import, or an editor's lock."""
    return sorted(map(str, (project / "inventories").glob("[!._]*.py")))


def inventories(ctx: click.Context, argument: click.Parameter, typed: str) -> list["CompletionItem"]:
    """The project's own, or else whatever files the shell finds."""
    from click.shell_completion import CompletionItem

    names = [name for name in project_inventories() if name.startswith(typed)]
    return [CompletionItem(name) for name in names] or [CompletionItem(typed, type="file")]
