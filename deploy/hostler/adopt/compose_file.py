"""Reads a Compose project into one tree: its overrides, includes and `extends`, with the line of every value."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..config import yaml_loader
from ..config.problems import BadConfig, KeyPath
from ..errors import Invalid
from . import env_files, words
from .interpolation import Interpolation
from .launch_file import LaunchFile, is_file
from .proposal import Proposal
from .words import HOME, Place, Word

_REPLACING_TAG = re.compile(r"(?m)^([ \t]*[\w.\"'-]+:[ \t]+)!(?:reset|override)\b")
_REPLACED_WHOLE = {"command", "entrypoint", "test"}
_LIST_OR_MAPPING = {"environment", "labels", "annotations", "sysctls", "networks", "depends_on"}
_DEFAULT_NAME = re.compile(r"(docker-)?compose\.ya?ml")
_DISABLED_LINE = re.compile(r"-|[a-z_][\w.-]*:( |$)")
_MOST_FILES = 200


@dataclass(frozen=True)
class Node:
    value: "dict[str, Node] | list[Node] | str | None"
    place: Place
    # From the project's folder to the one from which this value's relative paths start.
    folder: str = "."
    # Tagged `!reset` or `!override`.
    replaces: bool = False
    # From the `.env` of an included file. The project's own variables beat them.
    variables: Mapping[str, Word] = field(default_factory=dict)

    @property
    def keys(self) -> dict[str, "Node"]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> list["Node"]:
        """One value stands for a list of one."""
        return self.value if isinstance(self.value, list) else [] if self.value is None else [self]

    def __getitem__(self, key: str) -> "Node":
        return self.keys.get(key) or Node(None, self.place)

    def word(self, interpolation: Interpolation) -> Word:
        if isinstance(self.value, dict | list):
            raise Invalid(f"{self.place.name}: must be text. Quote a value that has `: ` or starts with a bracket.")
        return interpolation.word(self.value or "", self.place, self.variables)


class Project:
    def __init__(self, file: LaunchFile, proposal: Proposal) -> None:
        self.file, self.proposal, self.reads = file, proposal, 0
        self.variables = {"HOME": Word(HOME), "PWD": Word(file.host_folder), **env_files.given(file, proposal)}
        self.interpolation = Interpolation(self.variables, proposal.secrecy)
        if not file.env_files:
            self.variables.update(self._dotenv(file.path.parent) | self.variables)
        self.included_variables: dict[str, Word] = {}
        self.root = self._project([file.path, *self._overrides()], ".")
        if not self.root["services"].keys:
            raise Invalid(f"{file.path}: has no `services`, so it is not a Compose file. Check the name.")

    def text(self, node: Node) -> str:
        return node.word(self.interpolation).text

    def _dotenv(self, folder: Path) -> dict[str, Word]:
        return env_files.quoted(folder / ".env", self.proposal, self.variables) if is_file(folder / ".env") else {}

    def _overrides(self) -> list[Path]:
        path = self.file.path
        if self.file.more:
            return [Path(name) for name in self.file.more]
        if listed := self.variables.get("COMPOSE_FILE"):
            first, *others = (path.parent / name for name in listed.text.split(":"))
            if first == path:
                return others
        if not _DEFAULT_NAME.fullmatch(path.name):
            return []
        names = [f"{stem}.override.{end}" for stem in ("compose", "docker-compose") for end in ("yml", "yaml")]
        return [path.parent / name for name in names if is_file(path.parent / name)][:1]

    def _project(self, paths: list[Path], folder: str) -> Node:
        root = Node(None, Place(str(paths[0])))
        for path in paths:
            own = self._read(path, folder)
            services = {name: self._extended(own, name, path, folder) for name in own["services"].keys}
            for entry in own["include"].items:
                included = self._included(entry, path, folder)
                root = _merged(root, replace(included, value={**included.keys, "name": root["name"]}))
            root = _merged(root, replace(own, value={**own.keys, "services": replace(own["services"], value=services)}))
        return root

    def _included(self, entry: Node, path: Path, folder: str) -> Node:
        names = [self.text(each) for each in (entry["path"] if entry.keys else entry).items]
        if (others := [key for key in entry.keys if key != "path"]) or not names:
            what = f"its {others[0]} is not read" if others else "it names no file"
            raise Invalid(f"{entry.place.name}: {what}. Adopt the included file itself, with --folder and --env-file.")
        files, outer = [self._beside(path, name, entry) for name in names], self.included_variables
        self.included_variables = self._dotenv(files[0].parent) | outer
        included = self._project(files, posixpath.join(folder, posixpath.dirname(names[0])))
        self.included_variables = outer
        return included

    def _extended(self, root: Node, name: str, path: Path, folder: str, depth: int = 0) -> Node:
        service = root["services"][name]
        if (extends := service["extends"]).value is None:
            return service
        base = self.text(extends["service"] if extends.keys else extends)
        if other := self.text(extends["file"]):
            path, folder = self._beside(path, other, extends), posixpath.join(folder, posixpath.dirname(other))
            root = self._read(path, folder)
        if base not in root["services"].keys or depth > yaml_loader.MOST_DEPTH:
            raise Invalid(f"{extends.place.name}: extends itself, or a service that {path} lacks. Correct its name.")
        own = {key: node for key, node in service.keys.items() if key != "extends"}
        return _merged(self._extended(root, base, path, folder, depth + 1), replace(service, value=own))

    def _beside(self, path: Path, name: str, node: Node) -> Path:
        if "\0" in name:
            raise Invalid(f"{node.place.name}: the file's name {Word(name).why_unknown()}")
        if not is_file(path.parent / name):
            raise Invalid(f"{node.place.name}: {path.parent / name} is not here. Copy it from the host.")
        return path.parent / name

    def _read(self, path: Path, folder: str) -> Node:
        self.reads += 1
        if self.reads > _MOST_FILES:
            raise Invalid(f"{path}: is read after {_MOST_FILES} other files. Check that no file includes itself.")
        text = words.read(path)
        lines = text.split("\n")
        tagged = {number for number, line in enumerate(lines, 1) if _REPLACING_TAG.match(line)}
        document = yaml_loader.load_text(_REPLACING_TAG.sub(r"\1", text), str(path))
        # The loader drops the entry in `{name: }`, which means nothing for a volume or a network.
        if problems := [each for each in document.problems if each.path[-1:] not in (("volumes",), ("networks",))]:
            raise BadConfig(problems)
        places = {number: Place(f"{path}:{number}", _comments(lines, number)) for number in document.lines.values()}

        def node(value: Any, at: KeyPath) -> Node:
            if isinstance(value, dict):
                value = {key: node(item, (*at, key)) for key, item in value.items()}
            elif isinstance(value, list):
                value = [node(item, (*at, index)) for index, item in enumerate(value)]
                if at[2:] and at[-1] in _LIST_OR_MAPPING and all(isinstance(each.value, str) for each in value):
                    value = dict(map(_setting, value))
            elif isinstance(value, bool | yaml_loader.Plain) and str(value).lower() in ("true", "false"):
                value = str(value).lower()
            number = document.lines.get(at)
            return Node(
                value, places[number] if number else Place(str(path)), folder, number in tagged, self.included_variables
            )

        return node(document.data, ())


def _setting(item: Node) -> tuple[str, Node]:
    name, equals, value = str(item.value).partition("=")
    return name, replace(item, value=value if equals else None)


def _comments(lines: list[str], number: int) -> list[str]:
    """Those right above a line, and the one at its end."""
    first = number - 1
    while first and lines[first - 1].lstrip().startswith("#"):
        first -= 1
    beside = re.match(r"""(?:[^"'#]|"[^"]*"|'[^']*')*\s(#.*)""", "".join(lines[number - 1 : number]))
    comments = [*lines[first : number - 1], *([beside[1]] if beside else [])]
    texts = [comment.strip().lstrip("#").strip() for comment in comments]
    return [text for text in texts if text and not _DISABLED_LINE.match(text)]


def _merged(base: Node, over: Node, key: str = "") -> Node:
    if over.replaces or key in _REPLACED_WHOLE:
        return over
    if isinstance(base.value, dict) and isinstance(over.value, dict):
        changed = {name: _merged(base[name], node, name) for name, node in over.value.items()}
        kept = {name: node for name, node in (base.value | changed).items() if not (node.replaces and not node.value)}
        return replace(base, value=kept)
    if isinstance(base.value, list) or (key == "env_file" and base.value):
        return replace(over, value=base.items + over.items)
    return base if over.value is None and base.keys else over
