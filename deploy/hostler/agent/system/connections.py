"""The kernel's account of a server's TCP connections: how much went each way, and when. It needs no privilege."""

from __future__ import annotations

import fcntl
import json
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ...shared import commands
from ...shared.failure import Failure
from ..state import layout

# From linux/sock_diag.h, inet_diag.h, netlink.h and nsfs.h.
_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST, _INFO = 4, 20, 0x301, 2
_ESTABLISHED = 1
_TCP_CLOSINGS = 0b101
_NS_GET_USERNS = 0xB701
_HEADER, _DIAG_MESSAGE, _INFO_NEEDED = 16, 72, 136


class Connection(NamedTuple):
    id: bytes
    is_open: bool
    # Bytes that the client has acknowledged, and bytes from it.
    sent: int
    received: int
    # In seconds.
    since_sent: float
    since_received: float


class Table:
    """The connections to one port of this host, seen from where its server runs. Raises OSError if none can be read."""

    def __init__(self, address: str, port: int) -> None:
        self._port = port
        sockets: list[socket.socket] = []
        with suppress(OSError, Failure, ValueError):
            pid, inner_port = _published(address, port)
            if pid and (sockets := _sockets_beside(pid)):
                self._port = inner_port
        # The host's own network has a server that is in no container, or a rootless one's forwarder.
        self._asking, self._closings = sockets or _sockets()
        self._asking.settimeout(5)
        self._closings.setblocking(False)

    def read(self) -> list[Connection]:
        """Those that are open, and the last state of those that have closed since the previous reading."""
        found: list[Connection] = []
        for family in (socket.AF_INET, socket.AF_INET6):
            request = struct.pack("=BBBxI48x", family, socket.IPPROTO_TCP, 1 << _INFO - 1, 1 << _ESTABLISHED)
            self._asking.send(struct.pack("=IHH8x", _HEADER + len(request), _BY_FAMILY, _DUMP_REQUEST) + request)
            found += self._connections(self._asking)
        with suppress(OSError):  # There are no more, or too many to keep.
            for connection in self._connections(self._closings):
                found.append(connection)
        return found

    def close(self) -> None:
        self._asking.close()
        self._closings.close()

    def _connections(self, source: socket.socket) -> Iterator[Connection]:
        while True:
            for kind, message in _parts(source.recv(1 << 16), "=IH", _HEADER):
                if kind != _BY_FAMILY:
                    return
                info = dict(_parts(message[_DIAG_MESSAGE:], "=HH", 4)).get(_INFO, b"")
                if int.from_bytes(message[4:6], "big") == self._port and len(info) >= _INFO_NEEDED:
                    since_sent, since_received, sent, received = struct.unpack_from("=44xI4xI64xQQ", info)
                    is_open = message[1] == _ESTABLISHED
                    yield Connection(message[44:52], is_open, sent, received, since_sent / 1e3, since_received / 1e3)


def _parts(data: bytes, header_format: str, header_size: int) -> Iterator[tuple[int, bytes]]:
    """Netlink's messages and their attributes both start with a length and a type, and are aligned to four bytes."""
    at = 0
    while at + header_size <= len(data):
        length, kind = struct.unpack_from(header_format, data, at)
        yield kind, data[at + header_size : at + length]
        at += max((length + 3) & ~3, header_size)


def _published(address: str, port: int) -> tuple[int, int]:
    """The first process of the container that publishes a port, and the port inside it. Zeros if there is none."""
    for container in json.loads(commands.run(["podman", "ps", "--format=json"], timeout=10)):
        for each in container.get("Ports") or []:
            offset, bound = port - each["host_port"], each["host_ip"]
            if 0 <= offset < each["range"] and bound in (address, "", "0.0.0.0", "::") and each["protocol"] == "tcp":
                return container["Pid"], each["container_port"] + offset
    return 0, 0


def _sockets() -> list[socket.socket]:
    asking, closings = (socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) for _ in range(2))
    with suppress(OSError):
        closings.bind((0, _TCP_CLOSINGS))
    return [asking, closings]


def _sockets_beside(pid: int) -> list[socket.socket]:
    """Sockets in the network of `pid`. A child makes them, as only a process with one thread may enter it."""
    import ctypes

    enter = ctypes.CDLL(None).setns
    near, far = socket.socketpair()
    with open(f"/proc/{pid}/ns/net") as network, near, far:
        child = os.fork()
        if child == 0:
            try:
                if not layout.ROOTFUL:
                    enter(fcntl.ioctl(network, _NS_GET_USERNS), 0)
                if enter(network.fileno(), 0) == 0:
                    made = _sockets()
                    socket.send_fds(far, [b"."], [each.fileno() for each in made])
            finally:
                os._exit(0)
        far.close()
        os.waitpid(child, 0)
        return [socket.socket(fileno=descriptor) for descriptor in socket.recv_fds(near, 1, 2)[1]]
