"""Starts commands on a connection that `ssh -M` holds, through its control socket. See OpenSSH's PROTOCOL.mux.

`ssh -S` does the same. But it shows each command in the process list, with the sudo password that pyinfra puts there,
and does not tell a dead connection from a slow command.
"""

import os
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from socket import send_fds

import gevent
from gevent import socket

_HELLO, _VERSION = 0x00000001, 4
_NEW_SESSION, _TERMINATE, _STOP_LISTENING = 0x10000002, 0x10000005, 0x10000009
_EXITED, _OPENED = 0x80000004, 0x80000006
_NO_ESCAPE_CHARACTER = 0xFFFFFFFF
_GREETING_SECONDS = 5
_FLUSH_SECONDS = 1


class Gone(Exception):
    """The master has ended, and was asked nothing."""


class Silent(Exception):
    """The host has not answered. If it does later, it will still start the command."""


class Full(Exception):
    """The connection takes no more commands, as at sshd's MaxSessions."""


class _Control:
    """One conversation with a master."""

    def __init__(self, path: str) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.settimeout(_GREETING_SECONDS)
            self.socket.connect(path)
            self.send(_HELLO, _VERSION)
            self.receive()
        except BaseException:
            self.socket.close()
            raise

    def send(self, *fields: int | bytes) -> None:
        body = b"".join(map(_packed, fields))
        self.socket.sendall(_packed(body))

    def receive(self) -> tuple[int, bytes]:
        """A message's type, and the rest of it."""
        body = self._exactly(int.from_bytes(self._exactly(4)))
        return int.from_bytes(body[:4]), body[4:]

    def _exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self.socket.recv(size - len(data))):
                raise ConnectionResetError
            data += more
        return data


def _packed(field: int | bytes) -> bytes:
    return struct.pack(">I", field) if isinstance(field, int) else _packed(len(field)) + field


class Session:
    """A command that has been started."""

    def __init__(self, control: _Control) -> None:
        self._control = control

    def exit_status(self, seconds: float | None = None) -> int | None:
        """Waits for its end. None if it was killed or the connection was lost."""
        with self._control.socket, suppress(OSError):
            self._control.socket.settimeout(seconds)
            while (message := self._control.receive())[0] != _EXITED:
                pass
            return int.from_bytes(message[1][4:])
        return None

    def end(self) -> None:
        """Not at once, since ssh would drop the input that it has yet to pass on."""
        gevent.spawn(self.exit_status, _FLUSH_SECONDS)


class Master:
    """While this object is open the connection counts as in use, so ControlPersist does not end it in mid-run."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._hold = _Control(path)
        # When the host last answered over it, in this run.
        self.heard: float | None = None

    @classmethod
    def at(cls, path: str) -> "Master | None":
        """Clears the path if the process behind it is dead or frozen."""
        try:
            return cls(path)
        except (ConnectionError, TimeoutError):
            with suppress(OSError):
                os.unlink(path)
        except OSError:
            pass
        return None

    def start(
        self, command: str, streams: Sequence[int], wants_tty: bool, wants_agent: bool, seconds: float
    ) -> Session:
        """Returns once the host has agreed, which takes one round trip. `streams` are its input, output and errors."""
        try:
            control = _Control(self.path)
        except OSError:
            raise Gone from None
        try:
            flags = (wants_tty, False, wants_agent, False)  # The others are for X11 and a subsystem.
            control.send(_NEW_SESSION, 0, b"", *flags, _NO_ESCAPE_CHARACTER, b"vt100", os.fsencode(command))
            for stream in streams:
                send_fds(control.socket, [b"\0"], [stream])
            control.socket.settimeout(seconds)
            answer, _ = control.receive()
        except OSError:
            control.socket.close()
            raise Silent from None
        self.heard = time.time()
        if answer != _OPENED:
            control.socket.close()
            raise Full
        return Session(control)

    def retire(self) -> None:
        """Frees its path. It ends after the commands that it carries, which may be another run's."""
        self._let_go(_STOP_LISTENING)

    def end(self) -> None:
        self._let_go(_TERMINATE)

    def _let_go(self, request: int) -> None:
        with self._hold.socket, suppress(OSError):
            self._hold.send(request, 0)
            self._hold.receive()
