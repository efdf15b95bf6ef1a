"""Sockets that lead to a command on a host, for libraries that want a real one."""

import socket
from contextlib import suppress

import gevent

from ..errors import Unreachable
from ..shared.protocol import Request, Tunnel
from ..shared.types.progress import Progress
from .commands import Command, unheard
from .link import Link


def open_socket(
    link: Link, action: Tunnel[Request, None], request: Request, progress: Progress = unheard
) -> socket.socket:
    """The action answers once, and from then on passes raw bytes."""
    command = link.open(action, request, heartbeat=False)
    try:
        command.result(progress)
    except BaseException:
        command.close()
        raise
    command.channel.settimeout(None)
    near, far = socket.socketpair()
    gevent.spawn(_towards_host, far, command)
    gevent.spawn(_from_host, command, far)
    return near


def _towards_host(far: socket.socket, command: Command[None]) -> None:
    with suppress(OSError, Unreachable):
        while data := far.recv(1 << 16):
            command.send(data)
    command.close()
    far.close()


def _from_host(command: Command[None], far: socket.socket) -> None:
    with suppress(OSError, ValueError):
        far.sendall(command.unread)
        while data := command.channel.recv(1 << 16):
            far.sendall(data)
    with suppress(OSError):
        far.shutdown(socket.SHUT_WR)
