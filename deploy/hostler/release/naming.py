"""The hashes that name images, trees and releases. What goes into one is part of the format: a change restarts."""

import hashlib
import json
import re
from collections.abc import Mapping

_VERSION = 1
_SHELL_PIECE = re.compile(r"""(?s)'[^']*'|"(?:\\.|[^"\\])*"|\\.|<<.*|(?P<comment>(?<![^\s;])\#[^\n]*)|.""")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps([_VERSION, *parts], sort_keys=True).encode()).hexdigest()[:12]


def slug(text: str) -> str:
    """The last part of a URL or a path, as a name that a folder, an image and a unit can all have."""
    last = re.split(r"[@?]", text.rstrip("/").rpartition("/")[2])[0].partition(":")[0].removesuffix(".git")
    return re.sub(r"[^a-z0-9]+", "-", last.lower())[:48].strip("-") or "unnamed"


def release_id(unit: str, entrypoint: str, path_digests: Mapping[str, str | None]) -> str:
    settings = [line.strip() for line in unit.split("\n") if line.strip() and line.lstrip()[0] not in "#;"]
    return digest(settings, statements(entrypoint), path_digests)


def statements(script: str) -> list[str]:
    """Less comments and empty lines. Inside quotes both are text, and so is everything after a here-document."""
    lines = [""]
    for piece in _SHELL_PIECE.finditer(script):
        if piece.group() == "\n":
            lines.append("")
        elif piece["comment"] is None:
            lines[-1] += piece.group()
    return [line.strip(" \t") for line in lines if line.strip(" \t")]
