"""Joins the SSH command's input and output to a shell or a command in a server's container."""

from __future__ import annotations

import fcntl
import os
import socket
import subprocess
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions, commands
from ...shared import shell_frames as frames
from ...shared.failure import Failure
from ..runtime import podman, server_variables
from ..state import deployed

if TYPE_CHECKING:
    from ...shared.types.hosts import Container, ShellRequest
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Record

# The variables come on descriptor 3, so that no command line or file has a secret. It answers with its process ID.
_ENTERING = """\
hostler_script=
while IFS= read -r hostler_line; do hostler_script="$hostler_script$hostler_line
"; done <&3
echo $$ >&3
exec 3>&-
[ $# -gt 0 ] || set -- "$(command -v bash || echo /bin/sh)"
eval "$hostler_script"
exec "$@"
"""
_DESCRIPTOR = 3
_HANGING_UP = 'kill -s HUP -- "-$0" || kill -s HUP "$0"'
# Only sending shows that the controller is gone while input waits for a command that does not read it.
_HEARTBEAT_SECONDS = 2


@actions.OPEN_SHELL.handler
def enter(request: ShellRequest, progress: Progress) -> Iterator[None]:
    container, record = _running(request["names"])
    release = deployed.release(record["store"], container["name"], container["release"] or "")
    script = server_variables.as_script(container["pid"], release["entrypoint"] if release else "")
    if request["terminal"]:
        script += server_variables.exports({b"TERM": os.fsencode(request["terminal"]["term"])})
    yield None
    _Visit(container["id"], request).attend(script)


def _running(names: list[str]) -> tuple[Container, Record]:
    asked = names[0]
    for name in map(deployed.present_name, names):
        if (record := deployed.record(name)) and record["release"]:
            if (container := podman.container(name)) and container["running"]:
                return container, record
            why = (
                "is stopped. Start it with"
                if record["state"] == "stopped"
                else "does not run. See `hostler logs`, or try"
            )
            raise Failure(f"{asked} {why} `hostler start --service {asked}`.")
    raise Failure(f"{asked} is not deployed. Run `hostler apply`.")


class _Visit:
    def __init__(self, container: str, request: ShellRequest) -> None:
        self._container, self._terminal = container, request["terminal"]
        self._sending = threading.Lock()
        self._inner_pid = b""
        self._near, far = socket.socketpair()
        if self._terminal:
            self._input, theirs = os.openpty()
            fcntl.ioctl(theirs, termios.TIOCSWINSZ, frames.window(self._terminal["lines"], self._terminal["columns"]))
            self._outputs, streams = {frames.OUTPUT: self._input}, [theirs] * 3
        else:
            (stdin, self._input), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
            self._outputs, streams = {frames.OUTPUT: output, frames.ERRORS: errors}, [stdin, stdout, stderr]
        options = ["--interactive", "--preserve-fds=1", "--detach-keys=", *(["--tty"] if self._terminal else [])]
        with far:
            self._podman = subprocess.Popen(
                ["podman", "exec", *options, container, "/bin/sh", "-c", _ENTERING, "sh", *request["command"]],
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                close_fds=False,
                start_new_session=True,
                preexec_fn=lambda: self._equip_child(far.fileno()),
            )
        for stream in set(streams):
            os.close(stream)

    def _equip_child(self, descriptor: int) -> None:
        os.dup2(descriptor, _DESCRIPTOR)
        os.set_inheritable(_DESCRIPTOR, True)
        if self._terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)  # So that podman hears of a new size.

    def attend(self, script: bytes) -> None:
        readers = [threading.Thread(target=self._pass_output, args=each, daemon=True) for each in self._outputs.items()]
        for thread in [*readers, threading.Thread(target=self._pass_input, args=(script,), daemon=True)]:
            thread.start()
        while self._podman.returncode is None:
            try:
                self._podman.wait(_HEARTBEAT_SECONDS)
            except subprocess.TimeoutExpired:
                self._send(frames.OUTPUT, b"")
        code = self._podman.returncode
        for thread in readers:
            thread.join()
        self._send(frames.EXIT, bytes([code if code >= 0 else 128 - code]))

    def _send(self, kind: bytes, data: bytes) -> None:
        with self._sending:
            try:
                sys.stdout.buffer.write(frames.packed(kind, data))
                sys.stdout.buffer.flush()
            except OSError:
                self._hang_up()

    def _pass_output(self, kind: bytes, stream: int) -> None:
        with suppress(OSError):  # How a terminal says that its other side has closed.
            while data := os.read(stream, frames.CHUNK_BYTES):
                self._send(kind, data)

    def _pass_input(self, script: bytes) -> None:
        with suppress(OSError):  # If podman has failed, its output says why.
            self._near.sendall(script)
            self._near.shutdown(socket.SHUT_WR)
            self._inner_pid = self._near.recv(64).strip()
        with suppress(OSError):
            for kind, data in frames.unpacked(lambda size: os.read(0, size)):
                self._take(kind, data)
        self._hang_up()

    def _take(self, kind: bytes, data: bytes) -> None:
        with suppress(OSError):  # The command need not read its input.
            if kind == frames.SIZE:
                fcntl.ioctl(self._input, termios.TIOCSWINSZ, data)
            elif not data and not self._terminal:
                os.close(self._input)
            while kind == frames.INPUT and data:
                data = data[os.write(self._input, data) :]

    def _hang_up(self) -> None:
        """The controller is gone. Without this, the command would run on beside the server."""
        if self._inner_pid.isdigit() and self._podman.poll() is None:
            with suppress(Failure):
                commands.attempt(
                    ["podman", "exec", self._container, "/bin/sh", "-c", _HANGING_UP, self._inner_pid.decode()]
                )
        os._exit(0)
