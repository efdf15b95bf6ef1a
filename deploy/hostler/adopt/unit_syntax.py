"""A unit's value becomes words in two steps: Quadlet splits it, and systemd expands the command that results."""

import re
import sys
from collections.abc import Mapping

from ..release import quoting
from .words import HOME, UNKNOWN, left_to_systemd

_SURROGATES = range(0xD800, 0xE000)
_NAMED = dict(zip("abfnrtv\\\"'s", "\a\b\f\n\r\t\v\\\"' ", strict=True))
_ESCAPE = re.compile(r"""\\(?:([abfnrtv\\"'s])|(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|([0-3][0-7]{2})|$)""")


class BadEscape(ValueError):
    """Quadlet ignores the whole line that has one."""


def split(value: str, escapes: bool = True) -> list[str]:
    """A quote may start anywhere and need not be closed, and escapes work inside both kinds."""
    words: list[str] = []
    word: list[str] | None = None
    quote, at = "", 0
    while at < len(value):
        character, at = value[at], at + 1
        if not quote and character in " \t\n\r":
            if word is not None:
                words.append("".join(word))
            word = None
            continue
        word = [] if word is None else word
        if character == "\\" and escapes:
            text, at = _unescape(value, at - 1)
            word.append(text)
        elif character == quote:
            quote = ""
        elif not quote and character in "\"'":
            quote = character
        else:
            word.append(character)
    return words if word is None else [*words, "".join(word)]


def split_plain(value: str) -> list[str]:
    """Unlike Quadlet, systemd keeps a backslash that starts no escape."""
    return split(re.sub(rf"{_ESCAPE.pattern}|\\", lambda found: "\\\\" if found[0] == "\\" else found[0], value))


def _unescape(value: str, at: int) -> tuple[str, int]:
    if not (found := _ESCAPE.match(value, at)):
        raise BadEscape
    if not (found[2] or found[3]):
        return _NAMED.get(found[1], ""), found.end()
    code = int(found[2][1:], 16) if found[2] else int(found[3], 8)
    if not 0 < code <= sys.maxunicode:
        raise BadEscape
    return "\ufffd" if code in _SURROGATES else chr(code), found.end()


def specify(text: str, unit: str) -> str:
    """Expands the specifiers that follow from the unit's name, and marks the others."""
    prefix, _, instance = unit.partition("@")
    known = {"%": "%", "n": f"{unit}.service", "N": unit, "p": prefix, "j": prefix.rpartition("-")[2]}
    if not unit.endswith("@"):
        known["i"] = instance
    return re.sub(r"%([%A-Za-z0-9])", lambda found: known.get(found[1], left_to_systemd(found[0])), text)


def substitute(text: str, variables: Mapping[str, str]) -> str:
    """Inside a word, systemd replaces only `${NAME}` and `$$`. It has no `${NAME:-default}`."""

    def value(found: re.Match[str]) -> str:
        if not found[1]:
            return "$"
        return variables.get(found[1], HOME if found[1] == "HOME" else left_to_systemd(found[0]))

    return re.sub(r"\$\$|\$\{(\w+)\}", value, text)


def expand(word: str, unit: str, variables: Mapping[str, str]) -> list[str]:
    """`$NAME` as a word of its own becomes any number of words."""
    if found := re.fullmatch(r"\$(\w+)", word):
        if found[1] in variables:
            return split(variables[found[1]], escapes=False)
        word = f"${{{found[1]}}}"
    return [substitute(specify(word, unit), variables)]


def as_line(text: str) -> str:
    """Escapes text for a unit key that takes its whole line as one value."""
    return "".join(part if index % 2 else quoting.unit_text(part) for index, part in enumerate(UNKNOWN.split(text)))


def as_word(text: str) -> str:
    """Escapes and quotes text as one word, for a unit key whose line is split into words."""
    line = as_line(text)
    if re.fullmatch(r"[\w@%+=:,./${}-]+", line, re.ASCII):
        return line
    line = line.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in line) + '"'
