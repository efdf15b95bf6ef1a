"""The processes of a container, which needs no cgroup controller."""

from __future__ import annotations

from ...shared import disk


def stat_of(pid: int) -> list[str]:
    """The fields of /proc/PID/stat after the name, which may hold spaces. Empty if it is gone."""
    return disk.peek(f"/proc/{pid}/stat").rpartition(")")[2].split()


def cgroup_of(pid: int) -> str:
    return disk.peek(f"/proc/{pid}/cgroup").partition("0::")[2].strip()


def family(first: int) -> list[int]:
    """A process and its descendants."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, disk.names("/proc")):
        fields = stat_of(int(name))
        if fields and fields[0] != "Z":
            children.setdefault(int(fields[1]), []).append(int(name))
    found = [first]
    for pid in found:
        found += children.get(pid, [])
    return found


def are_frozen(first: int) -> bool:
    """Paused with their cgroup, or stopped by a signal. The first may be an init, which does no work."""
    states = {"".join(stat_of(pid)[:1]) for pid in family(first)[1:] or [first]}
    return states == {"T"} or "frozen 1" in disk.peek(f"/sys/fs/cgroup{cgroup_of(first)}/cgroup.events")
