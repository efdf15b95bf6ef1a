"""Which podman is supported, and the advice for one that is not."""

from __future__ import annotations

from .versions import version_numbers

OLDEST = (4, 9)
INIT = "catatonit"


def objection(version: str, quadlet: bool = True, mask: str | None = None) -> str | None:
    """Why this podman cannot be used, or None."""
    if version_numbers(version) >= OLDEST:
        if mask:
            return f"{mask} masks podman's Quadlet generator. Remove that file, as root."
        return None if quadlet else f"podman {version} is installed without its Quadlet generator. Reinstall podman."
    lack = "has no Quadlet" if version_numbers(version) < (4, 4) else "has too early a Quadlet"
    return (
        f"podman {version} {lack}; Hostler needs podman 4.9 or newer, "
        "as in Debian 13, Ubuntu 24.04 and RHEL 9.4. Upgrade this host."
    )


def init_advice(missing: str) -> str:
    if missing == INIT:
        return f"podman has no init for its containers. Install {INIT}."
    return f"podman's init, {missing}, does not exist. Correct `init_path` in containers.conf."
