"""Makes a short image name mean Docker Hub, as build files expect. The host's own settings are not changed."""

from __future__ import annotations

import re

from ...shared import disk
from ..runtime import podman
from ..state import layout

_SEARCH = 'unqualified-search-registries = ["docker.io"]\n'
_SEARCH_SETTING = r"(?ms)^\s*unqualified-search-registries\s*=\s*\[.*?\]"


def variables(scratch: str) -> dict[str, str]:
    path = f"{scratch}/registries.conf"
    if podman.version() >= (6,):
        # From here on, naming another main file would also drop the mirrors in registries.conf.d.
        disk.write(path, _SEARCH)
        return {"CONTAINERS_REGISTRIES_CONF_OVERRIDE": path}
    own = disk.read(f"{layout.HOME}/.config/containers/registries.conf")
    settings = own if own is not None else disk.peek("/etc/containers/registries.conf")
    if "[registries." in re.sub(r"(?m)#.*", "", settings):
        return {}  # The file is in the old format, which cannot be mixed with this setting.
    disk.write(path, _SEARCH + re.sub(_SEARCH_SETTING, "", settings))
    return {"CONTAINERS_REGISTRIES_CONF": path}
