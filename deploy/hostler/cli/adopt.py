"""`hostler adopt`."""

import re
from pathlib import Path

import click

from ..console import terminal

_FILE = click.Path(path_type=Path)


def _settings(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if not all(re.match(r"[A-Za-z_]\w*=", text) for text in texts):
        raise click.BadParameter("must be NAME=VALUE.")
    return dict(text.partition("=")[::2] for text in texts)


def _host_folder(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and not text.startswith(("/", "~/") if parameter.name == "folder" else "/"):
        raise click.BadParameter("must be a path on the host that starts with /.")
    return text


@click.command()
@click.argument("file", type=_FILE)
@click.argument("more", nargs=-1)
@click.option(
    "--service", "services", metavar="NAME", multiple=True, help="Adopt this container of the file. Repeatable."
)
@click.option(
    "--folder", metavar="FOLDER", callback=_host_folder, help="The file's folder on the host. Default: its folder here."
)
@click.option("--home", metavar="FOLDER", callback=_host_folder, help="What ~ and $HOME mean in the file.")
@click.option(
    "--env", metavar="NAME=VALUE", multiple=True, callback=_settings, help="A variable that the file uses. Repeatable."
)
@click.option("--env-file", metavar="FILE", multiple=True, type=_FILE, help="A file of them, in place of .env.")
@click.option(
    "--entrypoint", metavar="SCRIPT", type=_FILE, help="The script that the container starts, to be read too."
)
def adopt(
    file: Path,
    more: tuple[str, ...],
    services: tuple[str, ...],
    folder: str | None,
    home: str | None,
    env: dict[str, str],
    env_file: tuple[Path, ...],
    entrypoint: Path | None,
) -> None:
    """Print the group data for a server that you run today.

    FILE is a Compose file, a Quadlet unit, or a script or systemd unit that calls `docker run` or `podman run`. MORE is
    further Compose files, or the script's arguments. Environment files beside FILE are read too. Nothing is run, and no
    host is contacted. What to check, and what was not carried over, is in comments and on stderr.

    \b
    Examples:
      hostler adopt compose.yaml --folder /srv/llm > group_data/gpu1.yaml
      hostler adopt compose.yaml compose.gpu.yaml --service vllm
      hostler adopt run.sh --env MODEL=big.gguf
      hostler adopt vllm.service
      hostler adopt chat.container --entrypoint start.sh
    """
    from ..adopt import adoption
    from ..adopt.launch_file import LaunchFile

    adopted = adoption.adopt(LaunchFile(file, more, entrypoint, services, folder, home, env, env_file))
    terminal.say(adopted.text)
    for heading, lines in (("To check:", adopted.doubts), ("Not carried over:", adopted.leftovers)):
        if lines:
            terminal.tell(heading, "yellow")
            terminal.tell("\n".join(f"  {terminal.one_line(line)}" for line in lines))
