"""Who listens on a TCP port."""

from __future__ import annotations

import os
import socket
from contextlib import suppress

from ...shared import disk
from . import processes

_ESTABLISHED, _LISTENING = "01", "0A"


def reachable(listen: str) -> str:
    """The address at which a server that listens on `listen` is called from its own host."""
    return {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(listen, listen)


def socket_for(address: str) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)


def bind_error(address: str, port: int) -> OSError | None:
    with socket_for(address) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((address, port))
        except OSError as error:
            return error
    return None


def has_default_route() -> bool:
    return any(row.split()[1] == "00000000" for row in disk.peek("/proc/net/route").splitlines())


def listeners() -> list[tuple[str, int, int, str]]:
    """Address, port, owner's UID and socket inode of every listener in the host's network."""
    found = []
    for table, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        for row in (line.split() for line in disk.peek(f"/proc/net/{table}").splitlines()[1:]):
            if row[3] == _LISTENING:
                words, _, port = row[1].partition(":")
                packed = b"".join(bytes.fromhex(words[at : at + 8])[::-1] for at in range(0, len(words), 8))
                found.append((socket.inet_ntop(family, packed), int(port, 16), int(row[7]), row[9]))
    return found


def of_cgroup(cgroup: str) -> dict[int, str]:
    """The ports, with their addresses, on which the processes of a unit listen in the host's network."""
    if not cgroup:
        return {}
    folders = (folder for folder, _, _ in os.walk(f"/sys/fs/cgroup{cgroup}"))
    pids = [pid for folder in folders for pid in disk.peek(f"{folder}/cgroup.procs").split()]
    sockets: set[str] = set()
    hidden_owners: set[int] = set()
    for pid in pids:
        try:
            descriptors = os.listdir(f"/proc/{pid}/fd")
        except PermissionError:
            # A rootless container's other users hide their sockets, but not who owns them.
            hidden_owners.update(map(int, disk.peek(f"/proc/{pid}/status").partition("Uid:")[2].split()[:1]))
        except OSError:
            continue
        else:
            for descriptor in descriptors:
                with suppress(OSError):  # It has been closed since.
                    sockets.add(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return {
        port: address
        for address, port, owner, inode in listeners()
        if f"socket:[{inode}]" in sockets or owner in hidden_owners
    }


def of_process(pid: int) -> dict[int, str]:
    """The same for the cgroup of a process: a container's, given its first process."""
    return of_cgroup(processes.cgroup_of(pid))


def connections_open(pid: int, port: int) -> int:
    """To a port, or with 0 to any, in the network namespace of a process. Any account may read that table."""
    rows = [line.split() for table in ("tcp", "tcp6") for line in disk.peek(f"/proc/{pid}/net/{table}").splitlines()]
    if not rows:
        raise OSError(f"The connections of process {pid} cannot be read.")
    wanted = {f"{port:04X}"} if port else {row[1][-4:] for row in rows if row[3] == _LISTENING}
    return sum(row[3] == _ESTABLISHED and row[1][-4:] in wanted for row in rows)


def connections_accepted(pid: int) -> int:
    """How many TCP connections the network namespace of a process has accepted so far."""
    rows = [line.split() for line in disk.peek(f"/proc/{pid}/net/snmp").splitlines() if line.startswith("Tcp:")]
    return int(dict(zip(*rows))["PassiveOpens"]) if rows else 0
