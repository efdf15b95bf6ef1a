"""One host's connection: found again or made, kept for a short while, and replaced when it is dead."""

import atexit
import os
import secrets
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import gevent.lock

from ...errors import Unreachable
from . import login, settings, sockets
from .multiplexing import Full, Gone, Master, Session, Silent
from .settings import Settings, Target

T = TypeVar("T")
_KEEP_SECONDS = 60
_IDLE_SECONDS = 10
# For one that is not to be kept, in case this process is killed.
_ORPHAN_SECONDS = 5
# How long a connection has to take a command. One from an earlier run may have died while the laptop slept.
_ANSWER_SECONDS, _KEPT_ANSWER_SECONDS = 15, 4
# More than one is needed only where sshd's MaxSessions is low, or other runs use them too.
_MOST_MASTERS = 10


class NoAnswer(Unreachable):
    """A command was sent over a connection that seems dead. The next gets a new one."""


def twice_if_unanswered(start: Callable[[], T]) -> T:
    """For a command that does no harm if the first try starts too, late."""
    try:
        return start()
    except NoAnswer:
        return start()


class Connection:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._masters: dict[int, Master] = {}
        self._turn = gevent.lock.RLock()
        self.reconnections = 0

    @cached_property
    def _settings(self) -> Settings:
        return settings.read(self._target)

    @property
    def host_name(self) -> str:
        """The name or address that the SSH config leads to."""
        return self._settings.values["hostname"]

    def master(self, number: int = 0) -> Master:
        """It may turn out to be dead."""
        with self._turn:
            if number not in self._masters:
                self._masters[number] = self._find_or_make(number)
            return self._masters[number]

    def start(self, command: str, streams: Sequence[int], wants_tty: bool = False) -> Session:
        """Sends the command at most once."""
        number = 0
        for _ in range(2 * _MOST_MASTERS):
            master = self.master(number)
            seconds = _ANSWER_SECONDS if master.heard else _KEPT_ANSWER_SECONDS
            try:
                return master.start(command, streams, wants_tty, self._settings.values["forwardagent"] != "no", seconds)
            except Full:
                number = min(number + 1, _MOST_MASTERS - 1)
            except Gone:
                self._retire(number, master)
            except Silent:
                self._retire(number, master)
                raise NoAnswer(f"The connection was lost, or silent for {seconds} s.") from None
        raise Unreachable("sshd lets the user log in, and starts no command. Check its MaxSessions.")

    def prove(self) -> None:
        """Replaces the connection if it is dead."""
        with open(os.devnull, "r+") as nothing:
            twice_if_unanswered(lambda: self.start("true", [nothing.fileno()] * 3)).end()

    def prove_if_idle(self) -> None:
        """Goes before a command that must not be sent twice. By the wall clock, which counts a laptop's sleep."""
        if time.time() - (self.master().heard or 0) > _IDLE_SECONDS:
            self.prove()

    def start_afresh(self) -> None:
        for number, master in list(self._masters.items()):
            self._retire(number, master)

    def _retire(self, number: int, master: Master) -> None:
        """Commands that lose one connection together share the next."""
        with self._turn:
            if self._masters.get(number) is master:
                del self._masters[number]
                self.reconnections += 1
                master.retire()

    def _find_or_make(self, number: int) -> Master:
        target, found, values = self._target, self._settings, self._settings.values
        users_path = None if number else values.get("controlpath")
        if users_path and (master := Master.at(users_path)):
            return master
        if found.insisted & {"controlmaster", "controlpersist", "controlpath"}:
            master = login.log_in(target, found, sockets.path_for(secrets.token_hex(8)), str(_ORPHAN_SECONDS))
            atexit.register(master.end)
            return master
        path = sockets.path_for(f"{found.fingerprint}-{number}")
        if users_path and not found.is_unset("controlmaster"):
            path = users_path
        persist = str(_KEEP_SECONDS) if found.is_unset("controlpersist") else values["controlpersist"]
        return Master.at(path) or login.log_in(target, found, path, persist)
