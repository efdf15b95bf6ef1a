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
