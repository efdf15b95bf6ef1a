"""Commands and file transfers, in the shape in which pyinfra's SSH connector asks paramiko for them."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from gevent import socket

from ..errors import HostlerError
from ..remote.ssh.connection import Connection
from ..remote.ssh.multiplexing import Session

# Login scripts may print before a file's content.
_FILE_STARTS = b"@hostler-file\n"


class _Input:
    def __init__(self, stream: socket.socket) -> None:
        self.close = stream.close
        self._stream = stream

    def write(self, data: bytes) -> None:
        with suppress(ConnectionError):  # The command has ended, and its status says how.
            self._stream.sendall(data)


class _Output:
    def __init__(self, stream: socket.socket, session: Session) -> None:
        self.file: IO[bytes] = stream.makefile("rb")
        stream.close()
        self.channel = self
        self._session = session

    def __iter__(self) -> Iterator[str]:
        with self.file:
            yield from (line.decode(errors="replace") for line in self.file)

    def recv_exit_status(self) -> int:
        status = self._session.exit_status()
        return -1 if status is None else status


class Client:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def exec_command(self, command: str, get_pty: bool = False) -> tuple[_Input, _Output, _Output]:
        near, far = zip(*(socket.socketpair() for _ in range(3)), strict=True)
        with far[0], far[1], far[2], _as_os_error():
            self._connection.prove_if_idle()
            session = self._connection.start(command, [each.fileno() for each in far], get_pty)
        return _Input(near[0]), _Output(near[1], session), _Output(near[2], session)

    def putfo(self, file: IO[bytes] | IO[str], path: str) -> None:
        stdin, stdout, stderr = self.exec_command(f"cat >{shlex.quote(path)}")
        while chunk := file.read(1 << 16):
            stdin.write(chunk.encode() if isinstance(chunk, str) else chunk)
        stdin.close()
        _require_success(stdout, stderr)

    def getfo(self, path: str, file: IO[bytes]) -> None:
        stdin, stdout, stderr = self.exec_command(f"echo {_FILE_STARTS.decode().strip()}; cat <{shlex.quote(path)}")
        stdin.close()
        if any(line.endswith(_FILE_STARTS) for line in stdout.file):
            shutil.copyfileobj(stdout.file, file)
        _require_success(stdout, stderr)

    def ssh_command(self) -> list[str]:
        """For another program. Whatever host it names gets this one, and it makes no connection of its own."""
        with _as_os_error():
            self._connection.prove()
            path = self._connection.master().path
        return ["ssh", "-F", os.devnull, "-oProxyCommand=false", "-S", path.replace("%", "%%")]


def _require_success(stdout: _Output, stderr: _Output) -> None:
    complaint = "".join(stderr).strip()
    if stdout.recv_exit_status():
        raise OSError(complaint or "The connection was lost.")


@contextmanager
def _as_os_error() -> Iterator[None]:
    """pyinfra fails one host for an OSError, and the whole run for any other."""
    try:
        yield
    except HostlerError as error:
        raise ConnectionError(error.message) from None
