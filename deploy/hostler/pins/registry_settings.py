"""What the controller's podman and docker are told about registries. Neither needs to be installed."""

import ipaddress
import os
import socket
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from ..shared import registry_scopes

T = TypeVar("T")
ETC = Path("/etc")
# Podman's name for its login files, in a list of credential helpers.
LOGIN_FILES = "containers-auth.json"


class _Table(BaseModel):
    prefix: str = ""
    location: str = ""
    insecure: bool = False


class _OldList(BaseModel):
    registries: list[str] = []


class _RegistriesConf(BaseModel):
    registry: list[_Table] = []
    # The first format, with `[registries.insecure]`.
    registries: dict[str, _OldList] = {}
    helpers: list[str] | None = Field(None, alias="credential-helpers")


class _DockerDaemon(BaseModel):
    insecure: list[str] | None = Field(None, alias="insecure-registries")


def config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def read(path: Path, parse: Callable[[str], T], problems: list[str]) -> T | None:
    """A broken file is passed over, since a public image needs none. The parser's words could quote a secret."""
    try:
        text = path.read_text()
        return parse(text) if text.strip() else None
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        problems.append(f"{path} cannot be read: {error.strerror}.")
    except ValueError:
        problems.append(f"{path} is malformed, and was passed over.")
    return None


class Settings:
    """For one repository. What could not be used is added to `problems`."""

    def __init__(self, registry: str, repository: str) -> None:
        self.registry, self.name = registry, f"{registry}/{repository}"
        self.problems: list[str] = []
        self.helpers = [LOGIN_FILES]
        self._tables: dict[str, tuple[_Table, Path]] = {}
        for path in _registries_confs():
            if conf := read(path, _as_toml, self.problems):
                self._take(conf, path)

    def _take(self, conf: _RegistriesConf, path: Path) -> None:
        """A later file replaces the helpers, and any table with the same prefix."""
        if conf.helpers is not None:
            self.helpers = conf.helpers or [LOGIN_FILES]
        old = [_Table(location=each, insecure=True) for each in conf.registries.get("insecure", _OldList()).registries]
        self._tables |= {(table.prefix or table.location).rstrip("/"): (table, path) for table in conf.registry + old}

    def marked_insecure_in(self) -> Path | None:
        """The file that lets this registry do without a trusted certificate, or without TLS."""
        if prefix := registry_scopes.longest_prefix(self._tables, self.name):
            table, path = self._tables[prefix]
            # With another location, `insecure` is about that one.
            if table.insecure and table.location.rstrip("/") in ("", prefix):
                return path
        for path in (folder / "daemon.json" for folder in _docker_folders()):
            daemon = read(path, _DockerDaemon.model_validate_json, self.problems)
            if daemon and any(_covers(entry, self.registry) for entry in daemon.insecure or []):
                return path
        return None

    def certificates(self, suffix: str) -> list[Path]:
        """The user's come before the system's."""
        folders = [*_own_podman_folders(), ETC / "containers", *_docker_folders()]
        return [file for each in folders for file in _files(each / "certs.d" / self.registry, suffix)]


def _as_toml(text: str) -> _RegistriesConf:
    return _RegistriesConf.model_validate(tomllib.loads(text))


def _files(folder: Path, suffix: str) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.suffix == suffix)
    except OSError:
        return []


def _own_podman_folders() -> list[Path]:
    """Only podman 6 follows XDG_CONFIG_HOME for these settings."""
    return list(dict.fromkeys([config_home() / "containers", Path.home() / ".config/containers"]))


def _docker_folders() -> list[Path]:
    """Those of a rootless daemon, of Docker Desktop, and of the system's daemon."""
    return [config_home() / "docker", Path.home() / ".docker", ETC / "docker"]


def _registries_confs() -> Iterator[Path]:
    """A file of the user's own replaces the system's, and its drop-ins too."""
    own, system = _own_podman_folders(), ETC / "containers"
    named = os.environ.get("CONTAINERS_REGISTRIES_CONF") or os.environ.get("REGISTRIES_CONFIG_PATH")
    main = next((each for each in own if os.path.exists(each / "registries.conf")), system)
    yield Path(named) if named else main / "registries.conf"
    for folder in [*([system] if named or main == system else []), *reversed(own)]:
        yield from _files(folder / "registries.conf.d", ".conf")


def _covers(entry: str, registry: str) -> bool:
    """Docker takes HOST:PORT, or a network in which the registry's address lies."""
    if entry.removeprefix("http://").removeprefix("https://").rstrip("/") == registry:
        return True
    if "/" not in entry:
        return False
    try:
        network = ipaddress.ip_network(entry, strict=False)
        found = socket.getaddrinfo(urlsplit(f"//{registry}").hostname, None)
        addresses = [
            address for each in found if (address := ipaddress.ip_address(each[4][0])).version == network.version
        ]
    except (ValueError, OSError):
        return False
    return bool(addresses) and all(address in network for address in addresses)
