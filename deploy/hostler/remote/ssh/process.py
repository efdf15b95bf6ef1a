"""Runs `ssh`. gevent's Popen would fork this process for it, which takes longer than `ssh -G` does."""

import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress

import gevent
import gevent.event

from ...errors import Unreachable


class Process:
    """It writes to files, since what it leaves running would keep a pipe open."""

    def __init__(
        self, argv: Sequence[str], output: str, errors: str, variables: Mapping[str, str], has_terminal: bool = True
    ) -> None:
        streams = [(0, os.devnull, os.O_RDONLY), (1, output, os.O_WRONLY), (2, errors, os.O_WRONLY | os.O_APPEND)]
        loop = gevent.get_hub().loop
        loop.install_sigchld()  # Else the end of a quick first process could be missed.
        try:
            self._pid = os.posix_spawnp(
                argv[0],
                list(argv),
                {**os.environ, **variables},
                file_actions=[(os.POSIX_SPAWN_OPEN, *stream, 0) for stream in streams],
                setsid=not has_terminal,
                setsigdef=[signal.SIGPIPE],
            )
        except OSError as error:
            raise Unreachable(f"`ssh` cannot be started: {error.strerror}. Install OpenSSH's client.") from None
        self._ending = gevent.event.AsyncResult()
        self._watcher = loop.child(self._pid)
        self._watcher.start(self._note_end)

    def _note_end(self) -> None:
        self._ending.set(os.waitstatus_to_exitcode(self._watcher.rstatus))
        self._watcher.close()

    def wait(self, seconds: float) -> int | None:
        """Its exit code, or None if it still runs."""
        code: int | None = self._ending.wait(seconds)
        return code

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._ending.ready():
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGTERM)
