"""Sockets that lead to a command on a host, for libraries that want a real one."""

import socket
from contextlib import suppress

import gevent

from ..errors import Unreachable
from ..host.shapes import Progress
from .link import Call, Link, unheard


def open_socket(link: Link, action: str, request: object, progress: Progress = unheard) -> socket.socket:
    """The action answers once, and from then on passes raw bytes."""
    call = link.start(action, request, heartbeat=False)
    try:
        call.result(progress)
    except BaseException:
        call.close()
        raise
    call.channel.settimeout(None)
    near, far = socket.socketpair()
    gevent.spawn(_towards_host, far, call)
    gevent.spawn(_from_host, call, far)
    return near


def _towards_host(far: socket.socket, call: Call) -> None:
    with suppress(OSError, Unreachable):
        while data := far.recv(1 << 16):
            call.send(data)
    call.close()
    far.close()


def _from_host(call: Call, far: socket.socket) -> None:
    with suppress(OSError, ValueError):
        far.sendall(call.unread)
        while data := call.channel.recv(1 << 16):
            far.sendall(data)
    with suppress(OSError):
        far.shutdown(socket.SHUT_WR)
