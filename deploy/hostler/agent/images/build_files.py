"""What a Containerfile declares: its arguments, its stages, and which newer syntax each of them uses."""

from __future__ import annotations

import re
import shlex
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...shared.types.images import SourceFacts, Stage

_STEPS = ("RUN", "COPY", "ADD")
_NEWER_OPTIONS = ("--exclude", "--parents", "--link")
_FOR_THE_SHELL = ("RUN", "CMD", "ENTRYPOINT", "HEALTHCHECK", "SHELL")
_TRIMMED_VARIABLE = "${NAME%...}"
_TRIMMING = re.compile(r"(?<!\\)\$\{\w+[%#]")
_CMAKE = re.compile(r"\bcmake\s+(--build|--preset|-[BDGS]|\.)")
_HEREDOC = re.compile(r"""\d*<<-?(["']?)([A-Za-z_][\w.-]*)\1""")
_CONTEXT = re.compile(r"`([\w-]+)` named (?:build )?context|--build-context[ =]([\w-]+)=")
_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|\S)+""")


class Instruction(NamedTuple):
    # Where it starts, from 0.
    line: int
    keyword: str
    rest: str
    heredocs: list[str]


def read(name: str, text: str) -> SourceFacts:
    arguments: dict[str, str] = {}
    stages: list[Stage] = []
    trims_everywhere = False
    for _, keyword, rest, _ in instructions(text):
        # podman expands the lines above the first stage, and every FROM, whichever stages it builds.
        trims = keyword not in _FOR_THE_SHELL and _TRIMMING.search(rest)
        if trims and (keyword == "FROM" or not stages):
            trims_everywhere = True
        elif trims:
            _note_syntax(stages[-1], _TRIMMED_VARIABLE)
        if keyword == "FROM":
            stages.append(_stage(rest))
        elif keyword == "ARG":
            for argument, _, default in (word.partition("=") for word in _unquoted(rest)):
                # The first default is kept, as that is the one that FROM lines see.
                arguments[argument] = arguments.get(argument) or default
                if stages:
                    stages[-1]["arguments"].append(argument)
        elif stages and keyword in _STEPS:
            _note_step(stages[-1], rest)
    # Only a comment can tell a named context from a short image name.
    contexts = {before or after for before, after in _CONTEXT.findall(text)} - {stage["name"] for stage in stages}
    for stage in stages:
        stage["contexts"] = [need for need in stage["needs"] if need in contexts]
        if trims_everywhere:
            _note_syntax(stage, _TRIMMED_VARIABLE)
    return {"file": name, "arguments": arguments, "stages": stages, "found": {}}


def instructions(text: str) -> Iterator[Instruction]:
    lines, pending, first = enumerate(text.lstrip("\ufeff").splitlines()), "", 0
    for number, line in lines:
        if line.strip()[:1] in ("", "#"):
            continue
        first = first if pending else number
        if line.rstrip().endswith("\\"):
            pending += line.rstrip()[:-1] or " "
            continue
        keyword, rest = [*(pending + line).split(None, 1), ""][:2]
        pending = ""
        # A heredoc's body is taken out, or Python's `from a import b as c` in it would be read as a stage.
        bodies = [_body(lines, end) for end in _heredocs(rest)] if keyword.upper() in _STEPS else []
        yield Instruction(first, keyword.upper(), rest, bodies)


def _body(lines: Iterator[tuple[int, str]], end: str) -> str:
    return "\n".join(takewhile(lambda line: line.strip() != end, (line for _, line in lines)))


def options(rest: str) -> list[str]:
    return list(takewhile(lambda word: word.startswith("--"), rest.split()))


def _heredocs(rest: str) -> list[str]:
    return [found[2] for found in map(_HEREDOC.fullmatch, _WORD.findall(rest)) if found]


def _unquoted(rest: str) -> list[str]:
    try:
        return shlex.split(rest)
    except ValueError:
        return rest.split()


def _stage(rest: str) -> Stage:
    words = [word for word in rest.split() if not word.startswith("--")]
    return {
        "name": words[2] if len(words) > 2 else "",
        "needs": words[:1],
        "contexts": [],
        "arguments": [],
        "syntax": [],
    }


def _note_step(stage: Stage, rest: str) -> None:
    if _heredocs(rest):
        _note_syntax(stage, "a heredoc")
    if _CMAKE.search(rest):
        stage["runs_cmake"] = True
    for word in options(rest):
        stage["needs"] += re.findall(r"(?:^--|[=,])from=([^,]+)", word)
        if (option := word.partition("=")[0]) in _NEWER_OPTIONS:
            _note_syntax(stage, option)
        if "type=cache" in word and "ccache" in word:
            stage["keeps_ccache"] = True


def _note_syntax(stage: Stage, feature: str) -> None:
    if feature not in stage["syntax"]:
        stage["syntax"].append(feature)
