"""Several API keys in one secret. They are a row of CSV, which is how llama.cpp reads LLAMA_API_KEY."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .types.releases import Checks


def split(value: str) -> list[str]:
    try:
        return [key for row in csv.reader([value]) for key in row if key]
    except csv.Error:  # As at a line break, which no key has.
        return [value]


def join(fields: Iterable[str]) -> str:
    return ",".join('"' + each.replace('"', '""') + '"' if "," in each or '"' in each else each for each in fields)


def to_send(value: str | None, checks: Checks) -> str | None:
    """One key that the server takes, from the value of its `key_secret`."""
    return next(iter(split(value)), None) if value and checks.get("key_list") else value
