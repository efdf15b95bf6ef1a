"""`hostler init`."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from string import Template

import click

from ..console import terminal
from ..errors import Invalid
from .completion import project_inventories

_INVENTORY = "inventories/hosts.py"
_SERVICES = "group_data/servers.yaml"
_SKELETON = {
    _INVENTORY: "hosts.py.in",
    _SERVICES: "servers.yaml.in",
    "group_data/all.yaml": "all.yaml.in",
    "deploy.py": "deploy.py.in",
    "config.py": "config.py.in",
    ".gitignore": "gitignore.in",
}
_PLACEHOLDER = "my-host.invalid"


def _host_names(ctx: click.Context, option: click.Parameter, names: Sequence[str]) -> Sequence[str]:
    for name in names:
        if not re.fullmatch(r"@local|\w[\w.-]*|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]+", name):
            raise click.BadParameter(
                f"{name!r} is not a host's name or address. Put a user or a port in ~/.ssh/config, under `Host NAME`."
            )
    return list(dict.fromkeys(names))


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--host", "hosts", multiple=True, metavar="NAME", callback=_host_names, help="As `ssh` knows it. Repeatable."
)
def init(folder: Path, hosts: Sequence[str]) -> None:
    """Start a project with one small service. Overwrites nothing.

    \b
    Examples:
      hostler init fleet --host gpu1
      hostler init . --host gpu1 --host gpu2
    """
    written = []
    for name, text in _files(hosts or [_PLACEHOLDER]).items():
        if is_new := _create(folder / name, text):
            written.append(name)
        terminal.say(f"wrote {folder / name}" if is_new else f"kept  {folder / name}, which exists")
    if _SERVICES in written:
        terminal.say(f"\n{_SERVICES} declares one server, `chat`: a tiny model on the CPU, to prove a host.")
    terminal.say("\nNext:", "bold")
    if folder.resolve() != Path.cwd():
        terminal.say(f"  cd {shlex.quote(str(folder))}")
    if _INVENTORY in written and not hosts:
        terminal.say(f"  # In {_INVENTORY}, put your host in place of {_PLACEHOLDER}.")
    elif _INVENTORY not in written and hosts:
        terminal.say(f"  # See that {_INVENTORY} has {', '.join(hosts)} in its list `servers`.")
    inventory = f" {_INVENTORY}" if len(project_inventories(folder)) > 1 else ""
    terminal.say(f"  hostler check{inventory}    # shows what would change, and changes nothing")
    terminal.say(f"  hostler apply{inventory}    # shows the same, asks, and does it")


def _files(hosts: Sequence[str]) -> dict[str, str]:
    from ..config import editor_schema

    skeleton = Path(__file__).parents[1] / "skeleton"
    files = {
        name: Template((skeleton / source).read_text()).substitute(hosts=json.dumps(list(hosts)))
        for name, source in _SKELETON.items()
    }
    return {**files, "hostler.schema.json": json.dumps(editor_schema.document(), indent=2) + "\n"}


def _create(path: Path, text: str) -> bool:
    if os.path.lexists(path):
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Invalid(
            f"Cannot write {path}: {error.filename or path}: {error.strerror}. Correct that, or choose another folder."
        ) from None
    return True
