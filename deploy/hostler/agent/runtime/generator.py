"""Asks the host's own Quadlet what a unit would become, without installing it."""

from __future__ import annotations

import os
import re
import shutil
import tempfile

from ...shared import commands, disk
from ...shared.failure import Failure
from ..state import layout
from ..system import systemd
from . import podman, unit_files

# What a container unit can refer to.
_COMPANIONS = (".network", ".volume", ".pod", ".image", ".build")
_SHARED_DROPINS = re.compile(r"(container|(.*\.)?(network|volume|pod|image|build))\.d")


def convert(service: str, unit: str) -> str:
    converted = generate(service, unit)
    _require_known_keys(service, converted)
    return converted


def generate(service: str, unit: str) -> str:
    """Without asking systemd what it makes of the result."""
    with tempfile.TemporaryDirectory(prefix="hostler-", dir=layout.RUNTIME) as scratch:
        _copy_companions(scratch)
        with open(f"{scratch}/{service}.container", "w", encoding="utf-8") as file:
            file.write(unit)
        units, errors = _dry_run({"QUADLET_UNIT_DIRS": scratch})
    converted = units.get(f"{service}.service", "").replace(scratch, layout.QUADLETS)
    if not converted:
        lines = errors.replace(scratch, layout.QUADLETS).splitlines()
        raise Failure(
            f"This host's Quadlet refuses the unit of {service}. Check its `unit:` keys against "
            "`man podman-systemd.unit` there; `PodmanArgs` takes any option of `podman run`.",
            [line for line in lines if "Loading source" not in line][-commands.LOG_TAIL :],
        )
    return converted


def of_installed(service: str) -> str:
    """What a reload would make of the installed files. Empty if Quadlet refuses them."""
    return _dry_run({})[0].get(f"{service}.service", "")


def _dry_run(env: dict[str, str]) -> tuple[dict[str, str], str]:
    """The units by name, and the errors. The exit code says little: podman 4.9 gives 0 for a dropped unit."""
    options = ["-dryrun", *([] if layout.ROOTFUL else ["-user"])]
    done = commands.attempt([podman.generator() or "quadlet", *options], env=env)
    parts = re.split(r"(?m)^---(\S+\.service)---\n", done.stdout)
    return dict(zip(parts[1::2], parts[2::2])), done.stderr


def _copy_companions(scratch: str) -> None:
    for folder in reversed(unit_files.quadlet_folders()):
        for name in disk.names(folder):
            if _SHARED_DROPINS.fullmatch(name) and os.path.isdir(f"{folder}/{name}"):
                shutil.copytree(f"{folder}/{name}", f"{scratch}/{name}", dirs_exist_ok=True)
            elif name.endswith(_COMPANIONS) and os.path.isfile(f"{folder}/{name}"):
                shutil.copyfile(f"{folder}/{name}", f"{scratch}/{name}")


def _require_known_keys(service: str, converted: str) -> None:
    """systemd only warns about a key or value that it does not know, and runs the unit without it."""
    if not commands.which("systemd-analyze"):
        return
    with tempfile.TemporaryDirectory(prefix="hostler-", dir=layout.RUNTIME) as scratch:
        path = f"{scratch}/{service}.service"
        with open(path, "w", encoding="utf-8") as file:
            file.write(converted)
        argv = ["systemd-analyze", *systemd.SCOPE, "--man=no", "verify", path]
        # The trailing colon would add the host's units; without it only this one is read, which is quick.
        done = commands.attempt(argv, env={"SYSTEMD_UNIT_PATH": scratch})
    ignored = re.findall(rf"(?m)^{re.escape(path)}:\d+: (.*(?:Unknown|Failed to parse|Invalid).*)", done.stderr)
    # Before podman 5.3 nothing reads or renames [Quadlet], and nothing needs to.
    if ignored := [line for line in ignored if "section 'Quadlet'" not in line]:
        raise Failure(f"systemd would ignore part of the unit of {service}. Correct its `unit:` keys.", ignored)
