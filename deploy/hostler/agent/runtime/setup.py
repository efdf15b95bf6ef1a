"""Makes a host ready: packages, linger and Hostler's own folders."""

from __future__ import annotations

import os
import re
import time
from typing import TYPE_CHECKING

from ...shared import actions, commands, disk, podman_support
from ...shared.failure import Failure
from ..state import identity, layout, ledgers
from ..system import systemd
from . import cdi, podman

if TYPE_CHECKING:
    from ...shared.types.hosts import LeftForRoot, RootWork
    from ...shared.types.progress import Progress


# Debian and Ubuntu only recommend what rootless containers and published ports cannot do without.
_APT_COMPANIONS = {
    "podman": [
        *("aardvark-dns", "catatonit", "crun", "dbus-user-session", "nftables", "passt", "slirp4netns", "uidmap"),
        "iptables",  # The netavark of podman 4.9's time runs it for every rootful container.
    ],
}
_APT_ENV = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_MODE": "l"}


@actions.SET_UP_AS_USER.handler
def without_root(store: str, progress: Progress) -> LeftForRoot:
    """Does what a user is often allowed to do alone, and says what is left for root."""
    linger = layout.ROOTFUL or os.path.exists(f"/var/lib/systemd/linger/{layout.user()}")
    # By name, since logind would take the owner of the session, who may have come through sudo.
    linger = (
        linger or not commands.attempt(["loginctl", "--no-ask-password", "enable-linger", layout.user()]).returncode
    )
    try:
        disk.make_folder(store)
    except PermissionError:
        return {"linger": not linger, "store": True}
    if not os.access(store, os.W_OK):
        raise Failure(
            f"{layout.user()} cannot write to the store {store}. Change its owner, or choose another `store`."
        )
    return {"linger": not linger, "store": False}


@actions.SET_UP_AS_ROOT.handler
def as_root(work: RootWork, progress: Progress) -> None:
    if work["packages"]:
        progress("install", ", ".join(work["packages"]))
        _install(work["packages"], progress)
    if work["linger"]:
        commands.run(["loginctl", "enable-linger", work["linger"]])
    if work["store"] and not os.path.exists(work["store"]):
        disk.make_folder(work["store"])
        commands.run(["chown", f"{work['owner']}:", "--", work["store"]])
    if work["cdi"]:
        progress("note", cdi.regenerate(work["cdi"]))


def _install(packages: list[str], progress: Progress) -> None:
    def show(line: str) -> None:
        progress("install", line)

    if commands.which("apt-get"):
        apt = ["apt-get", "-q", "-o", "DPkg::Lock::Timeout=300"]
        commands.stream([*apt, "update"], show, _APT_ENV)
        offered = _apt_candidate("podman") if "podman" in packages else None
        if offered and (objection := podman_support.objection(offered)):
            raise Failure(f"This host's packages offer only an old podman, so none was installed. {objection}")
        companions = [each for package in packages for each in _APT_COMPANIONS.get(package, []) if _apt_candidate(each)]
        wanted = [*packages, *companions, "ca-certificates"]
        commands.stream([*apt, "install", "-y", "--no-install-recommends", "--no-upgrade", *wanted], show, _APT_ENV)
    elif commands.which("dnf"):
        commands.stream(["dnf", "install", "-y", *packages], show)
    else:
        raise Failure(f"This host has neither apt nor dnf. Install {' and '.join(packages)} on it, then apply again.")


def _apt_candidate(package: str) -> str | None:
    found = re.search(r"Candidate: (?:\d+:)?(\d[\d.]*)", commands.run(["apt-cache", "policy", package]))
    return found.group(1) if found else None


@actions.FINISH_SETUP.handler
def finish(request: None, progress: Progress) -> None:
    """Verifies the set-up as the service's own user, and notes what snapshots rely on."""
    installed = podman.describe()
    if installed is None:
        raise Failure("podman is still missing after its installation. Install it by hand, then apply again.")
    if objection := podman_support.objection(installed["version"], installed["quadlet"], podman.generator_mask()):
        raise Failure(objection)
    await_systemd(None, progress)
    ledgers.create_folder()
    with ledgers.editing("host") as host:
        identity.require_own(host)
        host["podman"], host["machine"] = installed, identity.own()
        host.setdefault("naming_key", os.urandom(32).hex())


@actions.AWAIT_SYSTEMD.handler
def await_systemd(request: None, progress: Progress) -> None:
    """A user's manager starts a moment after linger is turned on."""
    if layout.ROOTFUL:
        return
    deadline = time.monotonic() + 20
    while not systemd.is_up():
        if time.monotonic() > deadline:
            raise Failure(f"systemd runs no manager for {layout.user()}. See `systemctl status user@{layout.UID}`.")
        time.sleep(0.1)
    os.environ["XDG_RUNTIME_DIR"] = layout.RUNTIME
    if not os.path.exists(f"{layout.RUNTIME}/bus"):
        # The manager is older than the user's bus, which was installed just now.
        systemd.reload()
        commands.attempt([*systemd.SYSTEMCTL, "start", "dbus.socket"])
