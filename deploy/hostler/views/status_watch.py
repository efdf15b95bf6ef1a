"""`hostler status --watch`: each host sends its samples on one SSH command, and the view follows them."""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from typing import NoReturn

import gevent

from ..bridge.session import Session
from ..console import graphs, questions, screen, terminal
from ..errors import HostlerError, Unreachable
from ..run.fleet.host import Host
from ..shared import actions
from ..shared.types.samples import FollowRequest
from . import status, status_frames, status_table
from .status import CONNECTING, HostStatus
from .status_history import History

_MOST_PAUSE_SECONDS = 15
# How much later than it is due a sample may come, before the last one is no longer shown.
_GRACE_SECONDS = 10
_DRAW_SECONDS, _PAGE_SECONDS = 0.25, 6


class Board:
    """What each host has last said."""

    def __init__(self, session: Session, every: float) -> None:
        self._session, self._every = session, every
        self._found = {host.name: HostStatus(trouble=CONNECTING, error="No answer yet.") for host in session.hosts}
        self._heard: dict[str, float] = {}
        self.history = History(graphs.levels_for(sys.stdout.encoding))
        self._followers = [gevent.spawn(self._follow, host) for host in session.hosts]

    def now(self) -> dict[str, HostStatus]:
        for follower in self._followers:
            if follower.exception:
                raise follower.exception
        found = dict(self._found)
        for host, heard in self._heard.items():
            if not found[host].trouble and (age := time.monotonic() - heard) > self._every + _GRACE_SECONDS:
                found[host] = HostStatus(trouble="silent", error=f"It has sent nothing for {terminal.duration(age)}.")
        status.judge_groups(found)
        return found

    def _follow(self, host: Host) -> None:
        pause = 1
        while True:
            try:
                for found in self._samples(host):
                    self._note(host, found)
                    self._heard[host.name], pause = time.monotonic(), 1
            except HostlerError as error:
                self._note(host, status.failed(error))
                if not isinstance(error, Unreachable) and host.name not in self._heard:
                    # A wrong sudo password, for one, would get the account locked.
                    self._found[host.name].error = f"{error.message} It is not asked again."
                    return
            time.sleep(pause)
            pause = min(2 * pause, _MOST_PAUSE_SECONDS)

    def _samples(self, host: Host) -> Iterator[HostStatus]:
        is_narrowed = bool(self._session.options.services)
        request: FollowRequest = {**status.request_for(host, is_narrowed), "every": self._every}
        self._session.reach(host)
        with closing(host.link.follow(actions.FOLLOW_SAMPLES, request)) as samples:
            for sample in samples:
                yield status.of_sample(self._session.fleet, host, is_narrowed, sample)

    def _note(self, host: Host, found: HostStatus) -> None:
        self._found[host.name] = found
        self.history.add(host.name, found)


def run(session: Session, every: float, as_json: bool) -> NoReturn:
    board = Board(session, every)
    if terminal.is_live(sys.stdout) and not as_json:
        _draw(board, every)
    _print(board, every, as_json)


def _print(board: Board, every: float, as_json: bool) -> NoReturn:
    """For a pipe or a file: one table after another, or a line of JSON each time."""
    deadline = time.monotonic() + _GRACE_SECONDS
    while time.monotonic() < deadline and any(each.trouble == CONNECTING for each in board.now().values()):
        time.sleep(_DRAW_SECONDS)
    while True:
        found = board.now()
        if as_json:
            terminal.say(json.dumps({"time": round(time.time(), 3), **status.document(found)}))
        else:
            width = status_table.MOST_COLUMNS
            lines = [*status_table.lines(found, width, board.history), *status_frames.warnings(found, width)]
            terminal.say("\n".join([time.strftime("%Y-%m-%d %H:%M:%S"), *(line.text for line in lines), ""]))
        time.sleep(every)


def _draw(board: Board, every: float) -> NoReturn:
    began, shown = time.monotonic(), None
    with screen.taken() as draw:
        while True:
            seconds, size = int(time.monotonic() - began), shutil.get_terminal_size()
            if (seconds, size) != shown and not questions.is_asking():
                draw(status_frames.frame(board.now(), board.history, size, seconds // _PAGE_SECONDS, every), size)
                shown = seconds, size
            time.sleep(_DRAW_SECONDS)
