"""`hostler adopt`."""

from pathlib import Path

import click

from ..console import terminal


@click.command()
@click.argument("unit", metavar="FILE.container", type=click.Path(path_type=Path))
@click.option(
    "--entrypoint",
    metavar="SCRIPT",
    type=click.Path(path_type=Path),
    help="The script that the unit starts. It is read, and never run.",
)
def adopt(unit: Path, entrypoint: Path | None) -> None:
    """Print the group data for a hand-written unit. Contacts nothing.

    Drop-ins beside the file are read too. What to check, and what could not be carried over, is in comments and on
    stderr.

    \b
    Examples:
      hostler adopt chat.container > group_data/gpu1.yaml
      hostler adopt chat.container --entrypoint start.sh > group_data/gpu1.yaml
    """
    from ..adopt import adoption

    adopted = adoption.adopt(unit, entrypoint)
    terminal.say(adopted.text)
    for heading, lines in (("To check:", adopted.doubts), ("Not carried over:", adopted.leftovers)):
        if lines:
            terminal.tell(heading, "yellow")
            terminal.tell("\n".join(f"  {terminal.one_line(line)}" for line in lines))
