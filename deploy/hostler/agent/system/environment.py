"""Makes podman read the store and the config that it reads in a unit, whatever the login shell exports."""

from __future__ import annotations

import codecs
import os
import re

from ...shared import commands
from ..state import layout

# With one of these, podman is only a client of some other podman.
REMOTE = ("CONTAINER_HOST", "CONTAINER_CONNECTION")
_FOR_PODMAN = re.compile(
    r"XDG_(CONFIG|DATA|CACHE)_HOME|CONTAINERS?_\w+|PODMAN_\w+|STORAGE_(DRIVER|OPTS)"
    r"|REGISTRY_AUTH_FILE|REGISTRIES_CONFIG_PATH|DOCKER_CONFIG"
)
_SYSTEMCTL = ["systemctl", *([] if layout.ROOTFUL else ["--user"])]
_ENVIRONMENT_D = "/usr/lib/systemd/user-environment-generators/30-systemd-environment-d-generator"

# What this process was started with, and what systemd gives a unit.
LOGIN: dict[str, str] = {}
UNIT: dict[str, str] = {}


def adopt(is_unit: bool) -> None:
    LOGIN.update(os.environ)
    UNIT.update(os.environ if is_unit else _of_manager())
    for name in _for_podman(LOGIN):
        del os.environ[name]
    os.environ.update({name: value for name, value in _for_podman(UNIT).items() if name not in REMOTE})
    if not layout.ROOTFUL and not _is_usual(UNIT.get("XDG_CONFIG_HOME") or layout.CONFIG):
        _follow_config()


def _for_podman(variables: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if _FOR_PODMAN.fullmatch(name)}


def _of_manager() -> dict[str, str]:
    if not os.path.exists(f"{layout.RUNTIME}/systemd/private"):
        return {}
    lines = commands.run([*_SYSTEMCTL, "show-environment"], timeout=30).split("\n")
    return {name: _unquote(value) for name, _, value in (line.partition("=") for line in lines if line)}


def _unquote(value: str) -> str:
    if not value.startswith("$'"):
        return value
    return os.fsdecode(codecs.decode(value[2:-1].encode(), "unicode_escape").encode("latin-1"))


def _is_usual(config: str) -> bool:
    return os.path.realpath(config) == os.path.realpath(layout.CONFIG)


def _follow_config() -> None:
    """XDG_CONFIG_HOME moves systemd's own folder only if the manager was started with it, as through PAM.

    Quadlet's folder also follows environment.d. Neither follows `systemctl set-environment`.
    """
    import shlex

    first = shlex.split(commands.run([*_SYSTEMCTL, "show", "--property=UnitPath", "--value"]))[0]
    of_systemd = of_quadlet = os.path.dirname(os.path.dirname(first))
    if os.access(_ENVIRONMENT_D, os.X_OK):
        for word in shlex.split(commands.run([_ENVIRONMENT_D], env={"XDG_CONFIG_HOME": of_systemd})):
            if word.startswith("XDG_CONFIG_HOME=/"):
                of_quadlet = os.path.normpath(word.partition("=")[2])
    layout.move_config(*(layout.CONFIG if _is_usual(each) else each for each in (of_systemd, of_quadlet)))


def differences() -> list[str]:
    """The variables through which podman may see something else in the login shell than here."""
    login, own = _for_podman(LOGIN), _for_podman(dict(os.environ))
    return sorted(name for name in {*login, *own} if login.get(name) != own.get(name))


def as_in_login(argv: list[str]) -> list[str]:
    """The command line that runs `argv` with the login shell's variables, given `env=LOGIN`."""
    return ["env", *(f"--unset={name}" for name in differences() if name not in LOGIN), *argv]
