"""Where things live on a host, for root and for a rootless user."""

from __future__ import annotations

import os
import pwd

from ...shared import store_paths

UID = os.geteuid()
ROOTFUL = UID == 0
HOME = os.path.expanduser("~")
RUNTIME = "/run" if ROOTFUL else f"/run/user/{UID}"
SYSTEM_QUADLETS = "/etc/containers/systemd"
CONFIG = f"{HOME}/.config"
USER_QUADLETS = ".config/containers/systemd"

# The state does not move with `store`, so that a moved store can be noticed.
STATE = "/var/lib/hostler/state" if ROOTFUL else f"{HOME}/.local/state/hostler"
DEFAULT_STORE = "/var/lib/hostler" if ROOTFUL else f"{HOME}/.local/share/hostler"
QUADLETS = SYSTEM_QUADLETS if ROOTFUL else f"{HOME}/{USER_QUADLETS}"
UNITS = "/etc/systemd/system" if ROOTFUL else f"{CONFIG}/systemd/user"
RUNTIME_UNITS = f"{RUNTIME}/systemd/{'system' if ROOTFUL else 'user'}"

# Outranks every unit folder that people write to, masks included, and a reboot empties it.
OVERRIDES = f"{RUNTIME_UNITS}.control"

QUADLET_SEARCH = [f"{RUNTIME}/containers/systemd", QUADLETS] + (
    ["/usr/share/containers/systemd"] if ROOTFUL else [f"{SYSTEM_QUADLETS}/users", f"{SYSTEM_QUADLETS}/users/{UID}"]
)
UNIT_SEARCH = [f"{UNITS}.control", OVERRIDES, UNITS, RUNTIME_UNITS] + ([] if ROOTFUL else ["/etc/systemd/user"])

# The system's daemon, and the account's own.
DOCKER_SOCKETS = ["/run/docker.sock", f"{RUNTIME}/docker.sock"]
DOCKER_DAEMONS = [
    "/usr/bin/dockerd",
    "/usr/sbin/dockerd",
    "/usr/local/bin/dockerd",
    "/snap/docker",
    f"{HOME}/bin/dockerd",
]


def move_config(of_systemd: str, of_quadlet: str) -> None:
    """For a user whose systemd has an XDG_CONFIG_HOME. It runs before any module that uses these is imported."""
    global QUADLETS, UNITS
    QUADLETS, UNITS = f"{of_quadlet}/containers/systemd", f"{of_systemd}/systemd/user"
    QUADLET_SEARCH[1], UNIT_SEARCH[0], UNIT_SEARCH[2] = QUADLETS, f"{UNITS}.control", UNITS


def user() -> str:
    return pwd.getpwuid(UID).pw_name


def expand(path: str) -> str:
    return store_paths.expand_home(path, HOME)


def store(configured: str | None) -> str:
    return DEFAULT_STORE if configured is None else expand(configured)


def unit_file(service: str) -> str:
    return f"{QUADLETS}/{service}.container"
