"""A digest is an algorithm, a colon and a hash."""

from __future__ import annotations

import hashlib
from typing import Any


def hasher(digest: str, size: int) -> Any:
    """The Hub names small files by their git blob hash, which covers a header."""
    if digest.startswith("git-sha1:"):
        return hashlib.sha1(b"blob %d\0" % size)
    return hashlib.sha256()
