"""The SSH config, corrected where pyinfra would not act on it as OpenSSH does."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from pyinfra.connectors.sshuserclient.client import get_ssh_config

from ..errors import Invalid

_SYSTEM_FILE = "/etc/ssh/ssh_config"
_STRICTNESS = "stricthostkeychecking"


def lookup(file: str | None, name: str) -> dict[str, Any]:
    """A host's settings. ProxyJump and HostKeyAlias are then the caller's to follow."""
    try:
        found = _corrected(file).settings(name)
        int(found.get("port", 22))
    except Exception as error:  # pyinfra's parser raises plain Exceptions.
        raise Invalid(
            f"The SSH config cannot be read: {error}. Correct it, or name another as `ssh_config_file`."
        ) from None
    if file is None and _STRICTNESS not in found:
        # The system's file may have syntax that paramiko lacks, so only this setting is taken from it.
        with suppress(Exception):
            found[_STRICTNESS] = get_ssh_config(_SYSTEM_FILE).lookup(name)[_STRICTNESS]
    return found


class _Corrected:
    def __init__(self, config: Any) -> None:
        self._original: Callable[[str], dict[str, Any]] = config.lookup if config else lambda name: {}
        self._ours: set[str] = set()
        if config:
            config.lookup = self._for_pyinfra

    def settings(self, name: str) -> dict[str, Any]:
        self._ours.add(name)
        found = self._original(name)
        if found.get("proxycommand") or found.get("proxyjump", "").lower() == "none":
            found.pop("proxyjump", None)
        return found

    def _for_pyinfra(self, name: str) -> dict[str, Any]:
        found = self._original(name)
        if name in self._ours:
            found.pop("proxyjump", None)
            if "hostkeyalias" in found:
                found["hostname"] = found["hostkeyalias"]
        # OpenSSH skips a key file that is missing, where paramiko gives up before it tries the agent.
        if keys := [path for path in found.pop("identityfile", []) if os.path.isfile(os.path.expanduser(path))]:
            found["identityfile"] = keys
        return found


@cache
def _corrected(file: str | None) -> _Corrected:
    return _Corrected(get_ssh_config(file))
