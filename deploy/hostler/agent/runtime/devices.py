"""Tries the GPUs' devices as a service would: a user's systemd keeps the groups that it started with."""

from __future__ import annotations

import grp
import os
import pwd
import struct
from typing import TYPE_CHECKING

from ...shared import actions, commands, disk
from ...shared.failure import Failure
from ..state import layout
from ..system import systemd
from . import cdi

if TYPE_CHECKING:
    from ...shared.types.hosts import DeviceAccess
    from ...shared.types.progress import Progress

_ACL_USER = 2
# WSL2 reaches all GPUs through this one.
_WSL_DEVICE = "/dev/dxg"
# systemd makes $ of $$.
_LIST_USABLE = 'for device; do [ -r "$$device" ] && [ -w "$$device" ] && echo "$$device"; done; true'


@actions.TRY_DEVICES.handler
def access(devices: list[str], progress: Progress) -> DeviceAccess | None:
    if not systemd.is_up() or not commands.which("podman"):
        return None
    if os.path.exists(_WSL_DEVICE):
        devices = [_WSL_DEVICE if device == "/dev/nvidiactl" else device for device in devices]
    try:
        usable = _usable(devices)
        through_groups = [device for device in usable if _needs_group(device)]
        runtime = commands.run(["podman", "info", "--format={{.Host.OCIRuntime.Name}}"]) if through_groups else None
    except Failure as failure:
        progress("note", f"access to the GPUs could not be tried: {failure.message}")
        return None
    own = pwd.getpwuid(layout.UID)
    return {
        "uid": layout.UID,
        "denied": {device: _group_of(device) for device in devices if device not in usable},
        "through_groups": through_groups,
        "configured_groups": [_name(gid) for gid in os.getgrouplist(own.pw_name, own.pw_gid)],
        "runtime": runtime and os.path.basename(runtime.strip()),
        "selinux_blocks": selinux_blocks(devices),
        "cdi_version": cdi.version(),
        "nvidia_driver": disk.peek("/sys/module/nvidia/version").strip() or None,
    }


def selinux_blocks(devices: list[str], folder: str = "/sys/fs/selinux") -> bool:
    """For a labelled container. Render nodes have a switch of their own."""
    switches = ["container_use_devices"]
    if all(device.startswith("/dev/dri/") for device in devices):
        switches.append("container_use_dri_devices")
    is_allowed = any(disk.peek(f"{folder}/booleans/{switch}").startswith("1") for switch in switches)
    return disk.peek(f"{folder}/enforce").strip() == "1" and not is_allowed


def _usable(devices: list[str]) -> list[str]:
    if layout.ROOTFUL:
        return list(filter(os.path.exists, devices))
    as_service = ["systemd-run", "--user", "--quiet", "--collect", "--wait", "--pipe", "sh", "-c", _LIST_USABLE]
    return commands.run([*as_service, "sh", *devices], timeout=20).split()


def _needs_group(device: str) -> bool:
    info = os.stat(device)
    return layout.UID not in (0, info.st_uid) and info.st_mode & 0o006 != 0o006 and not _granted_by_name(device)


def _granted_by_name(device: str) -> bool:
    """Whether an ACL names the user, as logind's does for whoever sits at the machine."""
    try:
        entries = os.getxattr(device, "system.posix_acl_access")[4:]
    except OSError:
        return False
    return any(tag == _ACL_USER and uid == layout.UID for tag, _, uid in struct.iter_unpack("<HHI", entries))


def _group_of(device: str) -> str | None:
    return _name(os.stat(device).st_gid) if os.path.exists(device) else None


def _name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)
