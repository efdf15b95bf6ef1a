"""Takes a release's unit and entrypoint apart, so that two can be compared flag by flag and line by line."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from ...config.yaml_loader import Plain
from ...release import naming
from ...shared.types.releases import Release

_HERE_DOCUMENT = re.compile(r"(?s)<<'(\w+)'\n.*?^\1$", re.MULTILINE)
_ROW = re.compile(r"""(?s)(?:'[^']*'|"(?:\\.|[^"\\])*"|\\[^\n]|[^'"\\])+""")
# The forms in which the entrypoint sets a variable: as a default in double quotes, or as a word.
_ASSIGNMENT = re.compile(r'(?s)(?:\[ -n "\$\{\w+\+set\}" \] \|\| )?(?:export )?(\w+)=(?:"\$\{\w+-(.*)\}"|(.*))')
# These come and go with the model, the draft and the image's own variables.
_GUARD = re.compile(r"(?s)\[ .* \] \|\| (?:missing|unset) .*")


class Part(NamedTuple):
    kind: Literal["flag", "variable", "command", "entrypoint", "unit"]
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}".strip()


def of_command(release: Release) -> dict[Part, Any]:
    """The flags, the variables and the other words. A flag's value is as `args` would have it."""
    variables: dict[str, str] = {}
    rows: list[list[str]] = []
    for statement in _statements(release):
        if statement.startswith("exec "):
            rows = [_words(row) for row in _ROW.findall(statement.removeprefix("exec "))]
        elif (found := _ASSIGNMENT.fullmatch(statement)) and found[2] != f"${found[1]}":
            variables[found[1]] = found[2] or " ".join(_words(found[3] or ""))
    own = {name: variables.pop(name) for name in list(variables) if name.startswith("hostler_")}
    words: list[str] = []
    uses: dict[str, list[list[str]]] = {}
    for row in rows:
        row = [re.sub(r"\$(hostler_\w+)", lambda name: own.get(name[1], name[0]), word) for word in row if word != "$@"]
        if row and re.match(r"--?[^\W\d]", row[0]):
            flag, *attached = row[0].split("=", 1)  # A name is shown as it is, and a value may have to be hidden.
            uses.setdefault(flag, []).append([*attached, *row[1:]])
        else:
            words += row
    return {
        Part("command"): words,
        **{Part("flag", flag): _flag_value(each) for flag, each in uses.items()},
        **{Part("variable", name): value for name, value in variables.items()},
    }


def _statements(release: Release) -> list[str]:
    script, node = _HERE_DOCUMENT.sub("", release["entrypoint"]), release["checks"]["node"]
    # A node's edition differs whenever its flags or its pins do.
    return naming.statements(script.replace(node["edition"], "EDITION") if node else script)


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:  # A user's template can write any shell.
        return [text.strip()]


def _flag_value(uses: list[list[str]]) -> Any:
    if len(uses) > 1:
        return uses
    if len(uses[0]) != 1:
        return uses[0] or True
    try:
        # As numbers, 0 would equal false, and 1 would equal 1.0.
        return json.loads(uses[0][0], parse_int=Plain, parse_float=Plain) if uses[0][0][:1] == "{" else uses[0][0]
    except ValueError:
        return uses[0][0]


def _lines(release: Release) -> Iterator[tuple[Part, str]]:
    for line in release["unit"].replace(release["id"], "RELEASE").split("\n"):
        key, is_setting, value = line.strip().partition("=")
        if is_setting and key[:1] not in "#;":
            yield Part("unit", key), value
    for statement in _statements(release) if "gateway" not in release else ():
        if not (statement.startswith("exec ") or _ASSIGNMENT.fullmatch(statement) or _GUARD.fullmatch(statement)):
            yield Part("entrypoint"), statement


def lines_only_in(release: Release, other: Release) -> list[tuple[Part, str]]:
    """Those of the unit, and those of the entrypoint that are no part of the command."""
    return list((Counter(_lines(release)) - Counter(_lines(other))).elements())
