"""A running command's input and output, over SSH or on this machine. Errors come on the output too."""

import os
import socket
import subprocess

from .ssh.connection import Connection


class Channel:
    """A socket and not pipes: closing a pipe that another greenlet waits on aborts gevent's loop."""

    def __init__(self, command: str) -> None:
        self._socket, far = socket.socketpair()
        with far:
            os.set_blocking(far.fileno(), True)
            try:
                self._start(command, far.fileno())
            except BaseException:
                self._socket.close()
                raise

    def _start(self, command: str, stream: int) -> None:
        raise NotImplementedError

    def send(self, data: bytes, /) -> int:
        return self._socket.send(data)

    def sendall(self, data: bytes, /) -> None:
        self._socket.sendall(data)

    def recv(self, size: int, /) -> bytes:
        try:
            return self._socket.recv(size)
        except ConnectionResetError:  # The command ended before it had read all its input.
            return b""

    def settimeout(self, seconds: float | None, /) -> None:
        self._socket.settimeout(seconds)

    def close(self) -> None:
        self._socket.close()


class LocalChannel(Channel):
    def _start(self, command: str, stream: int) -> None:
        subprocess.Popen(["sh", "-c", command], stdin=stream, stdout=stream, stderr=stream)


class SshChannel(Channel):
    def __init__(self, connection: Connection, command: str) -> None:
        self._connection = connection
        super().__init__(command)

    def _start(self, command: str, stream: int) -> None:
        self._session = self._connection.start(command, [stream] * 3)

    def close(self) -> None:
        if self._socket.fileno() != -1:
            super().close()
            self._session.end()
