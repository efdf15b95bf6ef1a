"""What a unit waits for before it starts its server."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from .hardware import Hardware

# A `Volume` of the user's whose source is a path that needs no quoting. It may hold systemd's specifiers.
OWN_VOLUME = re.compile(r"(?P<source>[/%][\w@%+=./-]*)(:[\w@%+=./,-]*)+")


def own_paths(volumes: Iterable[str]) -> list[str]:
    return [found["source"] for line in volumes if (found := OWN_VOLUME.fullmatch(line))]


def devices(hardware: Hardware, rdma: bool) -> list[str]:
    return [*hardware.passed_files, "/dev/infiniband"] if rdma else hardware.passed_files


def cdi_specs(folders: Iterable[str]) -> list[str]:
    """Patterns for a shell. The usual folders are always among them, so that another podman makes the same unit."""
    return [re.sub(r"[^\w./-]", "?", folder) + "/*" for folder in dict.fromkeys(["/etc/cdi", "/var/run/cdi", *folders])]


def mount_units(paths: Iterable[str]) -> list[str]:
    """The mount units that could hold these paths. systemd passes over those that do not exist."""
    names = (f"{_escaped(folder)}.mount" for path in paths for folder in _folders(path))
    return [name for name in dict.fromkeys(names) if len(name) < 256]


def _folders(path: str) -> Iterator[str]:
    parts = PurePosixPath(path).parts[1:]
    return ("/".join(parts[:depth]) for depth in range(1, len(parts) + 1))


def _escaped(folder: str) -> str:
    """As `systemd-escape --path` does."""
    quoted = re.sub(rb"^\.|[^\w:./]", lambda found: b"\\x%02x" % found[0][0], folder.encode())
    return quoted.decode().replace("/", "-")
