"""The CDI spec through which podman passes NVIDIA GPUs."""

from __future__ import annotations

import os
import re
import time
from typing import TYPE_CHECKING

from ...shared import cdi_specs, commands, disk
from ...shared.failure import Failure
from ...shared.versions import version_numbers
from ..system import gpus
from . import containers_conf, podman

if TYPE_CHECKING:
    from ...shared.types.releases import Gpu

# A spec in a later folder wins.
_FOLDERS = ("/etc/cdi", "/var/run/cdi")


def folders() -> list[str]:
    """The folders that podman reads. From 5.5 on containers.conf sets them; 5.5's default lacked /var/run/cdi."""
    installed = podman.describe()
    release = version_numbers(installed["version"]) if installed else ()
    if release < (5, 5):
        return list(_FOLDERS)
    usual = list(_FOLDERS[:1] if release == (5, 5) else _FOLDERS)
    return containers_conf.strings("engine", "cdi_spec_dirs", usual) or usual


def _specs(searched: list[str]) -> list[tuple[str, str]]:
    """The path and text of each, the winner first."""
    paths = [f"{folder}/{name}" for folder in searched for name in disk.names(folder)]
    texts = [(path, disk.peek(path)) for path in reversed(paths) if path.endswith((".yaml", ".json"))]
    return [(path, text) for path, text in texts if re.search(r"""kind"?:\s*["']?nvidia\.com/gpu\b""", text)]


def _in_use(searched: list[str]) -> tuple[str, str] | None:
    """The winner among those that this podman can parse, if it can parse any."""
    specs = _specs(searched)
    installed = podman.describe() if len(specs) > 1 else None
    readable = [
        spec for spec in specs if not (installed and cdi_specs.is_too_new(_version_of(spec[1]), installed["version"]))
    ]
    return next(iter(readable or specs), None)


def version() -> str | None:
    """The oldest, since podman passes over a spec that it cannot parse."""
    return min(
        (found for _, text in _specs(folders()) if (found := _version_of(text))),
        key=version_numbers,
        default=None,
    )


def _version_of(text: str) -> str | None:
    found = re.search(r"""cdiVersion"?:\s*["']?v?([\d.]+)""", text)
    return found.group(1) if found else None


def _device(card: Gpu, text: str) -> str | None:
    """What a spec calls a card. Jetson's has only indexes, as have those of older toolkits, and WSL2's only `all`."""
    if card["uuid"] in text:
        return f"{cdi_specs.KIND}={card['uuid']}"
    names = set(re.findall(r"""\bname"?:\s*["']?([\w:.-]+)""", text))
    # Beside other cards' UUIDs, an index is that of a card that has been replaced.
    if any("-" in name for name in names) or card["uuid"].startswith("MIG-"):
        return None
    if names == {"all"}:
        return cdi_specs.EVERY_GPU
    return next(
        (f"{cdi_specs.KIND}={name}" for name in (str(card["index"]), f"gpu{card['index']}") if name in names), None
    )


def with_devices(cards: list[Gpu]) -> list[Gpu]:
    _, text = _in_use(folders()) or ("", "")
    return [{**card, "device": _device(card, text) or card["device"]} for card in cards]


def problem(cards: list[Gpu], driver: str) -> str | None:
    searched = folders()
    if spec := _in_use(searched):
        return _fault(*spec, cards, driver)
    if unread := _specs(list(_FOLDERS)):
        return f"this podman reads CDI specs only from {' and '.join(searched)}, and so not {unread[0][0]}"
    return f"there is no CDI spec for the NVIDIA GPUs in {' or '.join(searched)}"


def _fault(path: str, text: str, cards: list[Gpu], driver: str | None) -> str | None:
    versions = set(re.findall(r"libcuda\.so\.(\d{3,}\.[\d.]*\d)", text))
    if versions and driver and driver not in versions:
        return f"{path} is for driver {min(versions)}, and the host runs {driver}"
    for named in re.findall(r"""hostPath"?:\s*["']?(/[^\s"',]+)""", text):
        if not os.path.exists(named):
            return f"{path} names {named}, which is gone"
    return next((f"{path} lacks {card['uuid']}" for card in cards if not _device(card, text)), None)


def regenerate(searched: list[str]) -> str:
    """Needs root. Returns a sentence on what was done."""
    if not commands.which("nvidia-ctk"):
        raise Failure(
            "The NVIDIA GPUs need a new CDI spec, and nvidia-ctk is missing. Install nvidia-container-toolkit."
        )
    path, _ = _in_use(searched) or (f"{searched[0]}/nvidia.yaml", "")
    generate = ["nvidia-ctk", "cdi", "generate", f"--format={path.rpartition('.')[2]}"]
    new, installed = commands.run(generate, timeout=120), podman.describe()
    if installed and cdi_specs.is_too_new(_version_of(new), installed["version"]):
        new = commands.run([*generate, f"--feature-flag={cdi_specs.OLDER_FORMAT}"], timeout=120)
    if fault := _fault("The spec that it makes", new, *gpus.nvidia()):
        raise Failure(f"{fault}, so {path} was left as it is. Upgrade nvidia-container-toolkit.")
    old = disk.read(path)
    if new == old:
        return f"{path} is up to date"
    if old is None:
        disk.write(path, new)
        return f"wrote {path}"
    copy = f"{path}.before-{time.strftime('%Y%m%d-%H%M%S')}"
    while os.path.lexists(copy):
        copy += "+"
    disk.write(copy, old)
    disk.write(path, new)
    return f"wrote {path}; the old spec is at {copy}"
