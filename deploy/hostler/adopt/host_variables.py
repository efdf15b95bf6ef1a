"""The variables of a script that runs on the host, where its own folder and the usual ways to find it are known."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from . import shell_syntax
from .launch_file import absolute
from .proposal import Proposal
from .shell_state import Variables
from .shell_syntax import Part
from .words import HOME, Place, Word

_TRIMMED = re.compile(r"\$\{(\w+)(?:\[0\])?(##\*/|%/\*|:-\$0|)\}")


class HostVariables(Variables):
    home = HOME

    def __init__(self, env: Mapping[str, Word], given: Mapping[str, str], folder: str, proposal: Proposal) -> None:
        pinned = {name: Word(value) for name, value in given.items()}
        super().__init__({**env, **pinned}, [], proposal.secrecy)
        self.values = {"HOME": [Word(HOME)], "PWD": [Word(folder)], **self.values}
        # The user's `--env` beats the script's own assignments.
        self.pinned = set(pinned)
        # The undecided variables that were used.
        self.assumed: dict[str, None] = {}

    @property
    def folder(self) -> str:
        return "".join(word.text for word in self._lookup("PWD") or [])

    def start(self, script: str, arguments: Sequence[Word]) -> None:
        self.values |= {"0": [Word(script)], "BASH_SOURCE": [Word(script)], "@": list(arguments)}

    def put(self, name: str, words: list[Word]) -> None:
        if name not in self.pinned:
            super().put(name, words)

    def _lookup(self, name: str) -> list[Word] | None:
        if name in self.undecided:
            self.assumed[name] = None
        return super()._lookup(name)

    def _computed(self, part: Part, used: list[Place], whole: bool) -> list[Word | None]:
        text = None
        if (found := _TRIMMED.fullmatch(part.source)) and (values := self._lookup(found[1])):
            head, slash, tail = values[0].text.rpartition("/")
            text = {"##*/": tail, "%/*": head if slash else tail}.get(found[2], values[0].text)
        elif part.source.startswith("$(") and not part.source.startswith("$(("):
            text = self._output(part.source[2:-1], used[0])
        return super()._computed(part, used, whole) if text is None else [Word(text)]

    def _output(self, source: str, place: Place) -> str | None:
        """Of the commands that only work on a path's text."""
        folder, output = self.folder, None
        for command in shell_syntax.commands(source, place.name, Proposal(), numbered=False):
            if command.end not in ("&&", ";", "\n"):
                return None
            match [word.text for word in self.words(command.tokens) if not word.text.startswith("-")]:
                case ["cd", path]:
                    folder = absolute(path, folder)
                case ["pwd"]:
                    output = folder
                case ["dirname", path] if "\0?" not in path:
                    output = posixpath.dirname(path) or "."
                case ["basename", path] if "\0?" not in path:
                    output = posixpath.basename(path)
                case ["realpath" | "readlink", path]:
                    output = absolute(path, folder)
                case _:
                    return None
        return output
