"""Reads a program's options from its help text."""

from __future__ import annotations

import re

_LONG = re.compile(r"(?<![\w-])--[A-Za-z][\w-]*(?:\.\w[\w-]*)*")
_FLAG = re.compile(r"--?[A-Za-z][\w.-]*")
# Options start near the margin. Deeper lines are descriptions, which mention other flags.
_ENTRY = re.compile(r" {0,8}\t?(--?[A-Za-z].*)")
_WORD = re.compile(r"\{[^}]*\}|<[^>]*>\S*?(?=,?\s|$)|\[[^\]]*\]|[^\s,]+(?:,[^\s-][^\s,]*)*")
# Not <a|b>, which often names kinds of value, as in <path|off>.
_CHOICES = re.compile(r"\{[\w.+-]+(,[\w.+-]+)+\}|\[?[a-z0-9][a-z0-9_.-]*(\|[a-z0-9][a-z0-9_.-]*)+\]?")
_PLACEHOLDER = re.compile(r"[<\[{]|[A-Z][A-Z0-9_]*\b|\.\.\.")
_ALLOWED = re.compile(r"allowed values: ((?:[\w.-]+,\s+)+[\w.-]+)")
_FEWEST_OPTIONS = 5


def mentioned(text: str) -> set[str]:
    return set(_LONG.findall(text))


def options(text: str) -> dict[str, list[str]]:
    """In the form of `ProbeDetails.options`. Empty unless the text plainly is a list of options."""
    entries: list[list[str]] = []
    for line in text.splitlines():
        entry = _ENTRY.fullmatch(line)
        if entry:
            # llama.cpp pads between spellings; any other wide gap starts the description.
            head, *description = re.split(r"(?<![,\s])\s{2,}|\t", entry[1], maxsplit=1)
            entries.append([head, *description])
        elif entries:
            entries[-1].append(line)
    found: dict[str, list[str]] = {}
    for head, *description in entries:
        found.update(_entry(head, " ".join(description)))
    return found if len(found) >= _FEWEST_OPTIONS else {}


def _entry(head: str, description: str) -> dict[str, list[str]]:
    groups: list[tuple[list[str], list[str]]] = []
    for word in _WORD.findall(re.sub(r"(--[\w-]+)=", r"\1 ", head)):
        if _FLAG.fullmatch(word):
            if not groups or groups[-1][1]:
                groups.append(([], []))
            groups[-1][0].append(word)
        elif groups and (_PLACEHOLDER.match(word) or not groups[-1][1]):
            groups[-1][1].append(word)
        else:
            break
    return {" ".join(spellings): _takes(values, description) for spellings, values in groups}


def _takes(values: list[str], description: str) -> list[str]:
    if "argument has been removed" in description:
        return ["*", "removed"]
    if not values:
        return ["0", ""]
    allowed = _ALLOWED.search(description)
    listed = values[0] if _CHOICES.fullmatch(values[0]) else allowed[1] if allowed else ""
    return ["*", "", *re.findall(r"[\w.+-]+", listed)]
