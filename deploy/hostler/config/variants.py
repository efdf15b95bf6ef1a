"""`--vary KEY=A,B`: the variants of a service that a sweep tries."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
    # By key, as it was typed.
    values: Mapping[str, Any]

    def __str__(self) -> str:
        return ", ".join(f"{key}={yaml_writer.flow(value)}" for key, value in self.values.items())

    def concealed(self) -> "Variant":
        """For all that is printed or stored."""
        return Variant(_concealed(dict(self.values)))

    def nested(self) -> dict[str, Any]:
        """As the keys of a service."""
        keys: dict[str, Any] = {}
        for key, value in self.values.items():
            *outer, last = key.split(".")
            mapping = keys
            for part in outer:
                mapping = mapping.setdefault(part, {})
            mapping[last] = value
        return keys


def _concealed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _concealed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_concealed, value))
    return type(value)(credentials.hide(value)) if isinstance(value, str) else value


def of(pairs: Sequence[str]) -> list[Variant]:
    """Every combination."""
    texts: dict[str, list[str]] = {}
    for pair in pairs:
        key, _, listed = (part.strip() for part in pair.partition("="))
        _require_variable(key, list(texts))
        texts[key] = list(dict.fromkeys(_split(listed)))
        if "" in texts[key]:
            raise Invalid(f'--vary {key} lacks a value. Write {key}=A,B, with "" for an empty one and null for none.')
    if (number := math.prod(map(len, texts.values()))) > MOST_VARIANTS:
        raise Invalid(f"--vary makes {number} trials, and a sweep takes at most {MOST_VARIANTS}. Vary less at a time.")
    choices = [[_value(key, text) for text in each] for key, each in texts.items()]
    return [Variant(dict(zip(texts, values, strict=True))) for values in itertools.product(*choices)]


def as_declared(keys: Sequence[str], stack: Sequence[layers.Layer], service: str) -> Variant:
    """What the config has for those keys."""
    declared, values = layers.merge(stack)["services"][service], {}
    for key in keys:
        value = declared
        for part in path_of(key):
            value = value.get(part) if isinstance(value, dict) else None
        values[key] = value
    return Variant(values)


def path_of(key: str) -> list[str]:
    """In a layer, where flags are spelt in full."""
    head, *inner = key.split(".")
    return [head, layers.flag_of(inner[0]), *inner[1:]] if head == "args" and inner else [head, *inner]


def _require_variable(key: str, earlier: Sequence[str]) -> None:
    head = key.partition(".")[0]
    if head in _FIXED:
        raise Invalid(f"--vary {key}: `{head}` is not a setting of the server. Change it with an apply.")
    if head not in Service.model_fields or "" in key.split("."):
        hint = did_you_mean(head, Service.model_fields) if head != "services" else ""
        raise Invalid(
            f"--vary {key}: a service has no such key.{hint} Write it as within the service, as in args.chunk."
        )
    for other in earlier:
        if all(one == two for one, two in zip(path_of(key), path_of(other), strict=False)):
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
