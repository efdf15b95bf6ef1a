"""JSON files that carry a format version."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from . import disk
from .failure import Failure

if TYPE_CHECKING:
    from .types.releases import FileState

FORMAT = 1


def load(path: str) -> Any:
    text = disk.read(path)
    if text is None:
        return None
    try:
        document = json.loads(text)
        if document["format"] > FORMAT:
            raise Failure(
                f"{path} has format {document['format']}, and this Hostler reads up to {FORMAT}. Upgrade Hostler."
            )
        return document["data"]
    except (ValueError, KeyError, TypeError):
        raise Failure(f"{path} is damaged. Restore it from a backup, or move it away and apply again.") from None


def as_file(data: Any) -> FileState:
    return {"text": json.dumps({"format": FORMAT, "data": data}, indent=1) + "\n", "mode": 0o600}


def save(path: str, data: Any) -> None:
    file = as_file(data)
    disk.write(path, file["text"], file["mode"])
