"""What podman needs besides its binary. Its own errors for these come late or are unclear."""

from __future__ import annotations

import os
import re
import socket
from typing import TYPE_CHECKING

from ...shared import commands, disk, podman_support
from ...shared.failure import Failure
from ...shared.versions import version_numbers
from ..state import layout
from ..system import environment
from . import containers_conf, podman

if TYPE_CHECKING:
    from ...shared.types.hosts import Podman

_USUAL_INIT = f"/usr/libexec/podman/{podman_support.INIT}"
_HELPER_FOLDERS = ["/usr/local/libexec/podman", "/usr/local/lib/podman", "/usr/libexec/podman", "/usr/lib/podman"]


def installer_problem() -> str | None:
    """Why no package can be installed here, and what to do instead."""
    if os.statvfs("/usr").f_flag & os.ST_RDONLY:
        return "/usr is read-only. Add it to the host's image, or layer it with `rpm-ostree install`, and reboot."
    if not (commands.which("apt-get") or commands.which("dnf")):
        return "the host has neither apt nor dnf. Install it by hand."
    return None


def missing_init() -> str | None:
    """The init's configured path, or else its name, if podman will not find it."""
    if path := containers_conf.string("containers", "init_path") or containers_conf.string("engine", "init_path"):
        return None if os.path.exists(path) else path
    if os.path.exists(_USUAL_INIT):
        return None
    beside_podman = os.path.dirname(os.path.realpath(commands.which("podman") or ""))
    folders = [
        os.environ.get("CONTAINERS_HELPER_BINARY_DIR", ""),
        *containers_conf.strings("engine", "helper_binaries_dir", _HELPER_FOLDERS),
        *environment.UNIT.get("PATH", os.environ["PATH"]).split(":"),
    ]
    paths = [f"{folder.replace('$BINDIR', beside_podman)}/{podman_support.INIT}" for folder in folders if folder]
    return None if any(os.access(path, os.X_OK) for path in paths) else podman_support.INIT


def uses_pasta(installed: Podman | None) -> bool:
    """Whether pasta forwards a published port. It keeps to the client's IP version; slirp4netns arrives by IPv4."""
    if layout.ROOTFUL:
        return False
    chosen = containers_conf.string("network", "default_rootless_network_cmd")
    return chosen == "pasta" if chosen else installed is None or version_numbers(installed["version"]) >= (5, 0)


def require_for(service: str, converted: str, address: str) -> None:
    """Refuses a unit, as Quadlet has converted it, whose podman would not start the container."""
    unset = " ".join(re.findall(r"(?m)^UnsetEnvironment=(.*)", converted)).split()
    for name in environment.REMOTE:
        if name in environment.UNIT and name not in unset:
            raise Failure(
                f"systemd gives {name} to every unit, and a Quadlet cannot run through a remote podman. Take it out "
                f"of the manager's environment, or give {service} `unit: {{Service: {{UnsetEnvironment: {name}}}}}`."
            )
    command = " ".join(re.findall(r"(?m)^ExecStart=(.*)", converted))
    options = {word.partition("=")[0] for word in command.split() if word != "--init=false"}
    if "--init" in options and "--init-path" not in options and (missing := missing_init()):
        raise Failure(f"{service} cannot start: {podman_support.init_advice(missing)}")
    if ":" in address and not options & {"--network", "--net"} and _pasta_lacks_ipv6():
        raise Failure(
            f"{service} cannot listen on {address}: rootless podman's pasta forwards no IPv6 port on a host that has "
            "no IPv6 network. Use an IPv4 `listen` or `network: host`, or upgrade passt."
        )


def _pasta_lacks_ipv6() -> bool:
    """Found by running pasta, as its versions differ in what they need."""
    if not (uses_pasta(podman.describe()) and commands.which("pasta")):
        return False
    return not _pasta_forwards("::1") and _pasta_forwards("127.0.0.1")


def _pasta_forwards(address: str) -> bool:
    with socket.socket() as finder:
        finder.bind(("127.0.0.1", 0))
        port = finder.getsockname()[1]
    nothing_else = ["-u", "none", "-T", "none", "-U", "none"]
    return not commands.attempt(["pasta", "--config-net", "-t", f"{address}/{port}", *nothing_else, "true"]).returncode


def id_problem() -> list[str] | None:
    """Why rootless podman has only one user ID, with which it cannot unpack an ordinary image; then the fix."""
    pause = disk.peek(f"{layout.RUNTIME}/libpod/tmp/pause.pid").strip()
    # That process holds the IDs that podman found when it first ran after the boot.
    held = {len(disk.peek(f"/proc/{pause}/{kind}id_map").splitlines()) for kind in "ug"} if pause else {0}
    if layout.ROOTFUL or min(held) > 1 or _squashes_owners():
        return None
    user, migrate = layout.user(), "`podman system migrate`, which stops that user's containers"
    source = re.search(r"(?m)^subid:[ \t]*(?!files)(\w+)", disk.peek("/etc/nsswitch.conf"))
    if source and commands.which("getsubids") and commands.attempt(["getsubids", user]).returncode:
        cause = f"{source[1]}, which /etc/nsswitch.conf names for `subid`, has no subordinate IDs for {user}."
        return [cause, f"Assign some there, then as {user} run {migrate}."]
    owner = re.compile(rf"(?m)^\s*({re.escape(user)}|{layout.UID}):")
    if not source and (files := [path for path in ("/etc/subuid", "/etc/subgid") if not owner.search(disk.peek(path))]):
        add = f"`usermod --add-subuids FIRST-LAST --add-subgids FIRST-LAST {user}`"
        fix = f"As root, run {add} with 65536 unused IDs. Then as {user} run {migrate}."
        return [f"{user} has no line in {' or '.join(files)}.", fix]
    if min(held) == 1:
        return [f"podman has been running since before {user} had subordinate IDs.", f"As {user}, run {migrate}."]
    return None


def _squashes_owners() -> bool:
    own = f"{os.environ.get('XDG_CONFIG_HOME') or layout.CONFIG}/containers/storage.conf"
    paths = [os.environ.get("CONTAINERS_STORAGE_CONF", own), "/etc/containers/storage.conf"]
    settings = "\n".join([*map(disk.peek, paths), os.environ.get("STORAGE_OPTS", "")])
    return bool(re.search(r"""(?m)^[^#\n]*ignore_chown_errors\s*=\s*["']?true""", settings))
