"""What stands for a working tree where a build has a repository's URL. Nothing can be fetched from one."""

from __future__ import annotations

import os

_SCHEME = "working-tree://"


def of(path: str) -> str:
    """`path` is as the config has it, and so is the same on every controller."""
    return _SCHEME + os.path.normpath(path)


def inside(url: str, submodule: str) -> str:
    return f"{url}/{submodule}"


def is_one(url: str) -> bool:
    return url.startswith(_SCHEME)
