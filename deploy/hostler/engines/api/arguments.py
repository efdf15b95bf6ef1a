"""Turns `args` into words."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from ...config.yaml_loader import Plain

_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?", re.ASCII)


def with_defaults(defaults: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    merged = {flag: value for flag, value in defaults.items() if flag not in chosen and opposite(flag) not in chosen}
    for flag, value in chosen.items():
        both = isinstance(value, dict) and isinstance(defaults.get(flag), dict)
        merged[flag] = {**defaults[flag], **value} if both else value
    return merged


def opposite(flag: str) -> str:
    return f"--{flag.removeprefix('--no-')}" if flag.startswith("--no-") else f"--no-{flag.lstrip('-')}"


def rows(args: Mapping[str, Any], engine_has: Callable[[str], bool]) -> list[list[str]]:
    """One row for each use of a flag."""
    found: list[list[str]] = []
    for flag, value in args.items():
        if value is True:
            found.append([flag])
        elif value is False:
            found += [[opposite(flag)]] if flag.startswith("--") and engine_has(opposite(flag)) else []
        elif not isinstance(value, list):
            found.append([flag, _word(value)])
        else:
            repeats = value if value and isinstance(value[0], list) else [value]
            found += [[flag, *map(_word, words)] for words in repeats]
    return found


def _word(value: Any) -> str:
    return str(value) if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    """An unquoted number keeps the digits that were typed."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json(str(key))}: {_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_json, value)) + "]"
    if isinstance(value, Plain) and _JSON_NUMBER.fullmatch(value):
        return str(value)
    return json.dumps(value, ensure_ascii=False)
