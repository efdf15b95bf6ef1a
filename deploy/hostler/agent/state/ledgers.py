"""Ledgers: the JSON files in the state folder, each a dictionary."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...shared import disk, documents, file_locks
from . import layout


def path_of(name: str) -> str:
    return f"{layout.STATE}/{name}.json"


def read(name: str) -> dict[str, Any]:
    return documents.load(path_of(name)) or {}


@contextmanager
def editing(name: str) -> Iterator[dict[str, Any]]:
    """A ledger, locked against the jobs that run beside this one and saved at the end."""
    with file_locks.exclusive(f"{layout.STATE}/{name}.lock"):
        entries = read(name)
        yield entries
        documents.save(path_of(name), entries)


def create_folder() -> None:
    disk.make_folder(layout.STATE)
    os.chmod(layout.STATE, 0o700)
