"""The processes of a container, which needs no cgroup controller."""

from __future__ import annotations

from ...shared import disk


def family(first: int) -> list[int]:
    """A process and its descendants."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, disk.names("/proc")):
        fields = disk.peek(f"/proc/{name}/stat").rpartition(")")[2].split()
        if fields and fields[0] != "Z":
            children.setdefault(int(fields[1]), []).append(int(name))
    found = [first]
    for pid in found:
        found += children.get(pid, [])
    return found


def are_frozen(first: int) -> bool:
    """Paused with their cgroup, or stopped by a signal. The first may be an init, which does no work."""
    cgroup = disk.peek(f"/proc/{first}/cgroup").rpartition("0::")[2].strip()
    states = {disk.peek(f"/proc/{pid}/stat").rpartition(")")[2][1:2] for pid in family(first)[1:] or [first]}
    return states == {"T"} or "frozen 1" in disk.peek(f"/sys/fs/cgroup{cgroup}/cgroup.events")
