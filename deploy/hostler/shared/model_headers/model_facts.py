"""Describes a model from its headers and small files. Whatever is wrong with them comes back as defects."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from . import checkpoints, gguf, weight_files
from .files import Defect, Files, blank_facts

if TYPE_CHECKING:
    from ..types.models import ModelFacts


_MOST_DEFECTS = 12


def describe(files: Files, entry: str | None) -> ModelFacts:
    """`entry` is the file that the engine is given, or None for the whole folder."""
    facts = blank_facts()
    if entry is None:
        checkpoints.describe(files, facts)
    elif entry.endswith(".safetensors"):
        weight_files.weigh(files, files.present([entry]), facts)
    elif entry.endswith(".gguf") and files.sizes.get(entry) == 0:
        files.note("cut", f"{entry} is empty")
    else:
        gguf.describe(files, entry, facts)
    facts["defects"] = files.defects[:_MOST_DEFECTS]
    return facts


def read_piece(path: str, start: int, length: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(length)


def on_disk(paths: dict[str, str]) -> Files:
    def fetch(name: str, start: int, length: int) -> bytes:
        try:
            return read_piece(paths[name], start, length)
        except OSError as error:
            raise Defect("unread", f"{name} cannot be opened: {error.strerror}") from None

    # Regular files only, since opening a pipe would wait for ever.
    return Files({name: os.path.getsize(path) for name, path in paths.items() if os.path.isfile(path)}, fetch)
