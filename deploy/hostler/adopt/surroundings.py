"""What a file leaves to whoever runs it: its folder, the home folder, and variables that have a default."""

import re

from .container import Container
from .launch_file import LaunchFile
from .proposal import Proposal
from .words import HOME, Word


def _home(container: Container, file: LaunchFile, proposal: Proposal) -> str | None:
    """In a rootful service `~` is root's home, which need not be that of whoever started the container."""
    if container.runtime == "quadlet" or not proposal.rootful:
        return file.home
    return file.home or container.home or file.likely_home


def settle_home(container: Container, file: LaunchFile, proposal: Proposal) -> None:
    home = _home(container, file, proposal)
    words = [*container.command, *(word for words in container.options.values() for word in words)]
    if not any(HOME in word.text for word in words):
        return
    if proposal.rootful and container.runtime != "quadlet" and not file.home and home != "/root":
        whose = home or "root's home"
        proposal.doubt(
            (),
            f"~ is taken to be {whose}. If the server's files are in another, add --home FOLDER, or they are missed.",
        )
    if home:

        def settled(words: list[Word]) -> list[Word]:
            return [word.saying(word.text.replace(HOME, home.rstrip("/"))) for word in words]

        container.folder = container.folder.replace(HOME, home)
        container.command = settled(container.command)
        container.options = {name: settled(words) for name, words in container.options.items()}


def doubt_guesses(container: Container, file: LaunchFile, proposal: Proposal) -> None:
    folder = file.host_folder
    parent = folder.rpartition("/")[0]
    printed = str(proposal.service)
    is_used = folder in printed or (parent.count("/") > 1 and parent in printed)
    if container.runtime != "quadlet" and not file.folder and is_used:
        proposal.doubt((), f"Relative paths start at {folder}, as here. If the host differs, add --folder FOLDER.")
    keys = [name for name in proposal.defaulted if re.search("API_?KEY", name)]
    if keys and "api_key" not in proposal.service:
        proposal.doubt(("listen",), f"The server has no key. If the host set ${keys[0]}, add `api_key`.")
    if names := [f"${name}" for name in dict.fromkeys(proposal.defaulted)]:
        proposal.doubt(
            (), f"Nothing here sets {', '.join(names)}, so the defaults count. If the host does, add --env NAME=VALUE."
        )
