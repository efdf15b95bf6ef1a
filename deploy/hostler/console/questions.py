"""Asks on the terminal, one question at a time, while the other hosts' connections go on."""

import getpass
import signal
import sys
import termios
from types import FrameType

import gevent
import gevent.lock

from . import terminal
from .activity import ACTIVITY

# Held while a question is open. Take it first to look for an answer that another host has got meanwhile.
TURN = gevent.lock.RLock()


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def is_asking() -> bool:
    if is_free := TURN.acquire(blocking=False):
        TURN.release()
    return not is_free


def ask(question: str, is_secret: bool = True) -> str:
    with TURN:
        ACTIVITY.close()
        settings = termios.tcgetattr(sys.stdin)
        leave = signal.getsignal(signal.SIGINT)

        def restore_and_leave(number: int, frame: FrameType | None) -> None:
            """Ctrl-C ends the process at once, which would leave the terminal without its echo."""
            termios.tcsetattr(sys.stdin, termios.TCSANOW, settings)
            if callable(leave):
                leave(number, frame)

        signal.signal(signal.SIGINT, restore_and_leave)
        try:
            return str(gevent.get_hub().threadpool.apply(_read, (terminal.safe(question), is_secret)))
        finally:
            signal.signal(signal.SIGINT, leave)


def _read(question: str, is_secret: bool) -> str:
    if not is_secret:
        print(question, end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip()
    try:
        return getpass.getpass(question)
    except EOFError:
        return ""
