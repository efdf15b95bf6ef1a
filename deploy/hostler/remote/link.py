"""Asks a host to carry out actions. Each is one SSH command, and its request travels on standard input."""

import json
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from typing import Any

import gevent
import gevent.lock

from ..errors import HostlerError, Unreachable
from ..shared import actions
from ..shared.protocol import Action, Call, Feed, Job, Request, Result, Tunnel, Upload
from ..shared.types.messages import CallLine, JobCall
from ..shared.types.progress import Progress
from . import program
from .commands import SILENCE_SECONDS, Command, Connection, as_unreachable, unheard


class Link:
    def __init__(self, connection: Connection, rootful: bool, run_as: str | None = None) -> None:
        self.connection = connection
        self._account = "root" if rootful else run_as
        # sshd allows ten commands at once on a connection, and more would cost another login.
        # Long ones may take seven, which leaves three.
        self.long_turns = gevent.lock.BoundedSemaphore(3)  # Jobs and uploads.
        self.offer_turns = gevent.lock.BoundedSemaphore(2)  # Sharing files with other hosts.
        self.reading_turns = gevent.lock.BoundedSemaphore(2)  # Sending files to the controller.

    def call(
        self,
        action: Call[Request, Result],
        request: Request,
        progress: Progress = unheard,
        root: bool = False,
        limit: float | None = None,
    ) -> Result:
        with closing(self._start(action, request, program.packed(action), root)) as command:
            result: Result = command.result(progress, limit)
            return result

    def follow(self, action: Feed[Request, Result], request: Request) -> Generator[Result, None, None]:
        with closing(self._start(action, request, program.packed(action))) as command:
            yield from command.results()

    def open(self, action: Tunnel[Request, Result], request: Request, heartbeat: bool = True) -> Command[Result]:
        """The caller closes it. Heartbeats would get in among raw bytes."""
        return self._start(action, request, program.packed(action), heartbeat=heartbeat)

    def attend(self, job: Job[Any, Result], call: JobCall) -> Command[Result]:
        """For `remote.jobs`, which follows a job through lost connections."""
        return self._start(actions.ATTEND_JOB, call, program.packed(job))

    def upload(self, action: Upload[Request, None], request: Request, payload: Iterable[bytes]) -> None:
        """Sending has no time limit, since the host may stop to hash a file. Its heartbeats show that it is alive."""
        mishaps: list[Exception] = []

        def send() -> None:
            try:
                for chunk in payload:
                    if not command.feed(chunk):
                        return  # The command has ended, and its output says why.
            except Exception as error:
                mishaps.append(error)
                command.close()

        with self.long_turns, closing(self._start(action, request, program.packed(action))) as command:
            sender = gevent.spawn(send)
            try:
                command.result()
            except HostlerError as error:
                raise mishaps[0] if mishaps else error from None
            finally:
                sender.kill()

    def _start(
        self, action: Action[Request, Any], request: Request, code: bytes, root: bool = False, heartbeat: bool = True
    ) -> Command[Any]:
        account = "root" if root else self._account
        with as_unreachable():
            command: Command[Any] = Command(self.connection.open(program.command(account)), account)
        try:
            command.channel.settimeout(SILENCE_SECONDS)
            if account:
                command.pass_sudo(self.connection)
            line = json.dumps(CallLine(action=action.name, request=request, heartbeat=heartbeat)).encode()
            with suppress(Unreachable):  # If the command has ended, its output says why.
                command.send(b"%d\n%b%b\n" % (len(code), code, line))
        except BaseException:
            command.close()
            raise
        return command
