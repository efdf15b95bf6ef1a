"""The host's processor, memory and disk."""

from __future__ import annotations

import fcntl
import os
import socket
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import disk, instruction_sets

if TYPE_CHECKING:
    from ...shared.types.hosts import Machine

_ADDRESS_AND_MASK = (0x8915, 0x891B)  # SIOCGIFADDR and SIOCGIFNETMASK
_LOCAL_BRIDGES = ("podman", "cni-", "docker", "virbr")


def describe(store: str, proc: str = "/proc") -> Machine:
    flags: list[str] = []
    with open(f"{proc}/cpuinfo") as processors:
        # Only as far as the first: the kernel takes milliseconds over each.
        flags = next((line.split() for line in processors if line.startswith(("flags", "Features"))), flags)
    return {
        "architecture": os.uname().machine,
        "cpu_features": [feature for feature in instruction_sets.ALL if feature in flags],
        "cores": os.cpu_count() or 1,
        "ram": memory("MemTotal", proc),
        "store_free": disk.free_space(store),
        "interfaces": _interfaces(proc),
        "rdma": os.path.isdir("/dev/infiniband"),
    }


def memory(figure: str, proc: str = "/proc") -> int:
    return int(disk.peek(f"{proc}/meminfo").partition(f"{figure}:")[2].split()[0]) * 1024


def counts_threads(cgroups: str = "/sys/fs/cgroup") -> bool:
    return "pids" in disk.peek(f"{cgroups}/cgroup.controllers").split() or os.path.isdir(f"{cgroups}/pids")


def _interfaces(proc: str) -> dict[str, str]:
    routes = [row.split() for row in disk.peek(f"{proc}/net/route").splitlines()[1:]]
    routed = [row[0] for row in sorted(routes, key=lambda row: (row[1] != "00000000", int(row[6])))]
    # A tunnel may have no route in the main table, which is all that /proc shows.
    others = [name for name in disk.names(f"{proc}/sys/net/ipv4/conf") if name != "lo"]
    found = {}
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as asker:
        for name in dict.fromkeys(routed + others):
            with suppress(OSError):
                address, mask = (
                    fcntl.ioctl(asker, code, name.encode().ljust(40, b"\0"))[20:24] for code in _ADDRESS_AND_MASK
                )
                if not name.startswith(_LOCAL_BRIDGES):
                    found[name] = f"{socket.inet_ntoa(address)}/{bin(int.from_bytes(mask, 'big')).count('1')}"
    return found
