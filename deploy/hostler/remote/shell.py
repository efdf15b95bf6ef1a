"""Joins this process's input, output and terminal to a command in a server's container."""

import os
import signal
import sys
import termios
import tty
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import gevent
import gevent.lock
import gevent.select

from ..errors import Unreachable
from ..shared import actions
from ..shared import shell_frames as frames
from ..shared.types.hosts import ShellRequest, TerminalKind
from .commands import Command, as_unreachable
from .link import Link

_STDIN, _STDOUT, _STDERR = range(3)


def run(link: Link, names: list[str], words: Sequence[str]) -> int:
    """Returns the command's exit code. It gets a terminal only if no stream is redirected, as one would alter bytes."""
    terminal = None
    if all(map(os.isatty, (_STDIN, _STDOUT, _STDERR))):
        columns, lines = os.get_terminal_size(_STDOUT)
        terminal = TerminalKind(term=os.environ.get("TERM", "dumb"), lines=lines, columns=columns)
    request = ShellRequest(names=names, command=list(words), terminal=terminal)
    with closing(link.open(actions.OPEN_SHELL, request, heartbeat=False)) as command:
        command.result()
        command.channel.settimeout(None)
        sender = _Sender(command)
        typing = gevent.spawn(sender.pass_input)
        try:
            if terminal is None:
                return _pass_output(command)
            with _raw_terminal(sender):
                return _pass_output(command)
        finally:
            typing.kill()


class _Sender:
    def __init__(self, command: Command[None]) -> None:
        self._command, self._turn = command, gevent.lock.RLock()

    def _send(self, kind: bytes, data: bytes) -> None:
        with self._turn:
            self._command.feed(frames.packed(kind, data))

    def pass_input(self) -> None:
        with suppress(OSError):
            while (
                sys.stdin and gevent.select.select([_STDIN], [], []) and (data := os.read(_STDIN, frames.CHUNK_BYTES))
            ):
                self._send(frames.INPUT, data)
        self._send(frames.INPUT, b"")

    def pass_size(self) -> None:
        columns, lines = os.get_terminal_size(_STDOUT)
        self._send(frames.SIZE, frames.window(lines, columns))


@contextmanager
def _raw_terminal(sender: _Sender) -> Iterator[None]:
    before = termios.tcgetattr(_STDIN)
    resizing = gevent.signal_handler(signal.SIGWINCH, sender.pass_size)
    tty.setraw(_STDIN, termios.TCSADRAIN)
    try:
        yield
    finally:
        resizing.cancel()
        termios.tcsetattr(_STDIN, termios.TCSADRAIN, before)


def _pass_output(command: Command[None]) -> int:
    def receive(size: int) -> bytes:
        with as_unreachable():
            return command.channel.recv(size)

    for kind, data in frames.unpacked(receive, command.unread):
        if kind == frames.EXIT:
            return data[0]
        stream = sys.stdout if kind == frames.OUTPUT else sys.stderr
        stream.buffer.write(data)
        stream.buffer.flush()
    raise Unreachable("The connection was lost before the command had ended.")
