"""known_hosts as OpenSSH reads it.

paramiko stops at the first line with a marker, and knows neither patterns nor the system's file. A host that it
misses is a new one to it, whose changed key it would accept.
"""

import base64
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from paramiko import HostKeys, MissingHostKeyPolicy, PKey, SSHException
from paramiko.pkey import UnknownKeyType

SYSTEM_FILE = "/etc/ssh/ssh_known_hosts"


class Revoked(SSHException):
    """known_hosts marks the host's key as revoked."""


class _Entry(NamedTuple):
    marker: str
    hosts: str
    kind: str
    key: str


class _AnyOf:
    """paramiko compares the server's key with one of its type. OpenSSH accepts any that is listed."""

    def __init__(self) -> None:
        self.keys: list[PKey] = []

    def __ne__(self, other: object) -> bool:
        return other not in self.keys

    def get_base64(self) -> str:
        return self.keys[0].get_base64()


class _ByType(dict[str, _AnyOf]):
    def keys(self) -> Any:
        return list(self)  # paramiko takes the first by index.


class UnlessRevoked(MissingHostKeyPolicy):
    """Goes before the policy for a host that is not known, and so before any password is sent."""

    def __init__(self, policy: MissingHostKeyPolicy) -> None:
        self._policy = policy

    def missing_host_key(self, client: Any, hostname: str, key: PKey) -> None:
        if client.get_host_keys().has_revoked(hostname, key):
            raise Revoked("revoked host key")
        self._policy.missing_host_key(client, hostname, key)


class KnownHosts:
    """Takes the place of paramiko's HostKeys, of which connecting uses only `get`."""

    def __init__(self, files: Sequence[str]) -> None:
        self._entries = [entry for file in (*files, SYSTEM_FILE) for entry in _read(file)]

    def get(self, name: str) -> "_ByType | None":
        found = _ByType()
        for entry in self._of(name, ""):
            with suppress(ValueError, SSHException, UnknownKeyType):
                key = PKey.from_type_string(entry.kind, base64.b64decode(entry.key))
                if not self.has_revoked(name, key):
                    found.setdefault(entry.kind, _AnyOf()).keys.append(key)
        return found or None

    def has_revoked(self, name: str, key: PKey) -> bool:
        return any(entry.key == key.get_base64() for entry in self._of(name, "@revoked"))

    def _of(self, name: str, marker: str) -> list[_Entry]:
        return [entry for entry in self._entries if entry.marker == marker and _names(entry.hosts, name.lower())]


def _read(file: str) -> list[_Entry]:
    try:
        return _parse(Path(file).read_text(errors="replace"))
    except OSError:
        return []


@lru_cache(8)
def _parse(text: str) -> list[_Entry]:
    rows = [line.split() for line in text.splitlines() if line.strip()[:1] not in ("", "#")]
    marked = [row if row[0].startswith("@") else ["", *row] for row in rows]
    return [_Entry(*row[:4]) for row in marked if len(row) >= 4]


def _names(hosts: str, name: str) -> bool:
    if hosts.startswith("|"):
        with suppress(ValueError, IndexError, AssertionError):
            return HostKeys.hash_host(name, hosts) == hosts
        return False
    matching = [pattern for pattern in hosts.lower().split(",") if _fits(pattern.removeprefix("!"), name)]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def _fits(pattern: str, name: str) -> bool:
    # Brackets are part of a name with a port.
    return fnmatchcase(name, pattern.replace("[", "[[]")) if "*" in pattern or "?" in pattern else pattern == name
