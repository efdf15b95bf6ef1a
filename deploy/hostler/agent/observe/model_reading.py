"""Reads the headers of models that are on this host."""

from __future__ import annotations

import base64
import os
from typing import TYPE_CHECKING

from ...shared import actions
from ...shared.model_headers.files import blank_facts, parts_of
from ...shared.model_headers.model_facts import describe, on_disk, read_piece

if TYPE_CHECKING:
    from ...shared.types.files import FilePiece
    from ...shared.types.models import ModelFacts, MountedModel, StoredModel
    from ...shared.types.progress import Progress


_MOST_LINK_HOPS = 40
_LOADED_SUFFIXES = (".json", ".safetensors", ".bin", ".pt", ".pth", ".model", ".jinja", ".txt", ".py")


@actions.READ_STORED_MODEL.handler
def of_stored(request: StoredModel, progress: Progress) -> ModelFacts:
    return describe(on_disk(request["paths"]), request["entry"])


@actions.READ_MOUNTED_MODEL.handler
def of_mounted(request: MountedModel, progress: Progress) -> ModelFacts:
    top, entry = request["top"], request["entry"]
    if not os.path.isdir(top):
        # The mount itself follows a link.
        return describe(on_disk({os.path.basename(top): top}), os.path.basename(top))
    if entry and not os.path.isdir(f"{top}/{entry}"):
        inner = {name: name for name in parts_of(entry)}
    else:
        inner = {name: f"{entry}/{name}" if entry else name for name in _names(f"{top}/{entry or ''}")}
        entry = None
    files = on_disk({name: f"{top}/{path}" for name, path in inner.items()})
    loaded = [path for name, path in inner.items() if entry or name.endswith(_LOADED_SUFFIXES)]
    if outside := [path for path in loaded if _leaves(top, path)]:
        others = f", as do {len(outside) - 1} more" if outside[1:] else ""
        files.note(
            "link", f"{outside[0]} links to {os.path.realpath(f'{top}/{outside[0]}')} by a way out of {top}{others}"
        )
    if not os.access(top, os.X_OK if entry else os.R_OK | os.X_OK):
        return {**blank_facts(), "defects": [["unread", f"{top} cannot be read"]]}
    return describe(files, entry)


@actions.READ_FILE_PIECE.handler
def piece(request: FilePiece, progress: Progress) -> str:
    """For the controller, which is reading a model that this host has only some files of."""
    return base64.b64encode(read_piece(request["path"], request["start"], request["length"])).decode()


def _names(folder: str) -> list[str]:
    """Two levels, which is as deep as a model's own files lie."""
    top = _listed(folder)
    return [*top, *(f"{name}/{below}" for name in top for below in _listed(f"{folder}/{name}"))]


def _listed(folder: str) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError:
        return []


def _leaves(top: str, path: str) -> bool:
    """Whether a path's links lead out of `top`. Any absolute link does, as the container mounts `top` elsewhere."""
    walked: list[str] = []
    ahead, hops = path.split("/"), 0
    while ahead and hops < _MOST_LINK_HOPS:
        step = ahead.pop(0)
        here = "/".join([top, *walked, step])
        if step == "..":
            if not walked:
                return True
            walked.pop()
        elif step not in ("", ".") and os.path.islink(here):
            if (link := os.readlink(here)).startswith("/"):
                return True
            ahead, hops = link.split("/") + ahead, hops + 1
        elif step not in ("", "."):
            walked.append(step)
    return False
