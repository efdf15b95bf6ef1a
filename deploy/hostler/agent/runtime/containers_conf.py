"""The few settings of containers.conf that `podman info` does not show. Python 3.9 has no TOML parser."""

from __future__ import annotations

import os
import re
from functools import cache

from ...shared import disk
from ..state import layout

_SYSTEM = ("/usr/share/containers/containers.conf", "/etc/containers/containers.conf")
_STRING = r""""[^"\n]*"|'[^'\n]*'"""


def _files() -> list[str]:
    """A later one wins."""
    own = f"{os.environ.get('XDG_CONFIG_HOME') or layout.CONFIG}/containers/containers.conf"
    usual = [_SYSTEM[0]]
    for path in (_SYSTEM[1], own):
        usual += [path, *(f"{path}.d/{name}" for name in disk.names(f"{path}.d") if name.endswith(".conf"))]
    only, last = os.environ.get("CONTAINERS_CONF"), os.environ.get("CONTAINERS_CONF_OVERRIDE")
    return [*([only] if only else usual), *([last] if last else [])]


@cache
def _without_comments(text: str) -> str:
    text = "\n".join(line for line in text.splitlines() if line and line[0] != "#")
    return re.sub(f"({_STRING})|#.*", r"\1", text)


def strings(table: str, key: str, default: list[str]) -> list[str]:
    """A setting that is a list of strings, or one string."""
    found = default
    for path in _files():
        parts = re.split(r"(?m)^\s*\[([\w.]+)\]\s*$", _without_comments(disk.peek(path)))
        body = dict(zip(parts[1::2], parts[2::2])).get(table, "")
        if setting := re.search(rf"(?m)^\s*{key}\s*=\s*({_STRING}|\[[^]]*\])", body):
            values = [quoted[1:-1] for quoted in re.findall(_STRING, setting[1])]
            found = [*found, *values] if re.search(r"\{\s*append\s*=\s*true", setting[1]) else values
    return found


def string(table: str, key: str) -> str:
    return "".join(strings(table, key, []))
