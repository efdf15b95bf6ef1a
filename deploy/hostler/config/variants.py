"""`--vary KEY=A,B`: the variants of a service that a sweep tries."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..console import credentials
from ..errors import Invalid
from . import layers, yaml_writer
from .problems import BadConfig, did_you_mean
from .schema import Service

MOST_VARIANTS = 64
# These say whether and where a server runs, and what it takes over from.
_FIXED = ("state", "nodes", "replaces", "renamed_from")
_QUOTES_AND_BRACKETS = re.compile(r""""(?:\\.|[^"\\])*"|'(?:''|[^'])*'|[][{}]""")


@dataclass(frozen=True)
class Variant:
    # Both are by key, as it was typed.
    values: Mapping[str, Any]
    paths: Mapping[str, Sequence[str]]

    def __str__(self) -> str:
        return ", ".join(f"{key}={yaml_writer.flow(value)}" for key, value in self.values.items())

    def for_display(self) -> "Variant":
        return replace(self, values=_without_tokens(dict(self.values)))

    def for_the_record(self) -> str:
        """What a host keeps has nothing that might be a credential."""
        return credentials.hide_with_urls(str(self))

    def nested(self) -> dict[str, Any]:
        """As the keys of a service."""
        keys: dict[str, Any] = {}
        for key, value in self.values.items():
            *outer, last = self.paths[key]
            mapping = keys
            for part in outer:
                mapping = mapping.setdefault(part, {})
            mapping[last] = value
        return keys

    def as_in(self, declared: Mapping[str, Any]) -> "Variant":
        """With the values that a service's merged config has for the same keys."""
        values = {}
        for key, path in self.paths.items():
            value: Any = declared
            for part in _spelt(path):
                value = value.get(part) if isinstance(value, Mapping) else None
            values[key] = value
        return replace(self, values=values)


def _without_tokens(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_tokens(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_tokens, value))
    return type(value)(credentials.hide_tokens(value)) if isinstance(value, str) else value


def of(pairs: Sequence[str], declared: Mapping[str, Any]) -> list[Variant]:
    """Every combination. `declared` is the service's merged config."""
    texts: dict[str, list[str]] = {}
    paths: dict[str, list[str]] = {}
    for pair in pairs:
        key, _, listed = (part.strip() for part in pair.partition("="))
        _require_variable(key, path := _path_of(key, declared), paths)
        paths[key], texts[key] = path, list(dict.fromkeys(_split(listed)))
        if "" in texts[key]:
            raise Invalid(f'--vary {key} lacks a value. Write {key}=A,B, with "" for an empty one and null for none.')
    if (number := math.prod(map(len, texts.values()))) > MOST_VARIANTS:
        raise Invalid(f"--vary makes {number} trials, and a sweep takes at most {MOST_VARIANTS}. Vary less at a time.")
    choices = [[_value(key, text) for text in each] for key, each in texts.items()]
    return [Variant(dict(zip(texts, values, strict=True)), paths) for values in itertools.product(*choices)]


def _path_of(key: str, declared: Mapping[str, Any]) -> list[str]:
    """Dots part it, except within a name that the config has, such as a file's or that of a dotted flag."""
    head, *inner = key.split(".")
    section = declared.get(head)
    for length in range(len(inner), 1, -1):
        path = [head, ".".join(inner[:length]), *inner[length:]]
        if isinstance(section, Mapping) and _spelt(path)[1] in section:
            return path
    return [head, *inner]


def _spelt(path: Sequence[str]) -> list[str]:
    """As in a layer, where flags are written in full."""
    head, *inner = path
    return [head, layers.flag_of(inner[0]), *inner[1:]] if head == "args" and inner else [head, *inner]


def _require_variable(key: str, path: Sequence[str], earlier: Mapping[str, Sequence[str]]) -> None:
    head = path[0]
    if head in _FIXED:
        raise Invalid(f"--vary {key}: `{head}` is not a setting of the server. Change it with an apply.")
    if head not in Service.model_fields or "" in path:
        hint = did_you_mean(head, Service.model_fields) if head != "services" else ""
        raise Invalid(
            f"--vary {key}: a service has no such key.{hint} Write it as within the service, as in args.chunk."
        )
    for other, its_path in earlier.items():
        if all(one == two for one, two in zip(_spelt(path), _spelt(its_path), strict=False)):
            raise Invalid(f"--vary {key} sets what --vary {other} sets. Give all values of a key at once: KEY=A,B.")


def _split(listed: str) -> list[str]:
    """At commas, except inside a value that begins with a quote or a bracket."""
    values: list[str] = []
    while True:
        listed = listed.lstrip()
        comma = listed.find(",", _length_of_yaml(listed))
        if comma < 0:
            return [*values, listed]
        values.append(listed[:comma].rstrip())
        listed = listed[comma + 1 :]


def _length_of_yaml(text: str) -> int:
    """Of the quoted or bracketed value that the text begins with. An unclosed one is left for YAML to refuse."""
    if not text.startswith(tuple("[{\"'")):
        return 0
    depth = 0
    for token in _QUOTES_AND_BRACKETS.finditer(text):
        depth += (token.group() in ("[", "{")) - (token.group() in ("]", "}"))
        if depth == 0:
            return token.end()
    return len(text)


def _value(key: str, text: str) -> Any:
    document = layers.typed_value(text, f"--vary {key}")
    if document.problems:
        raise BadConfig(document.problems)
    return document.data
