"""One action that is under way on a host: what is sent to it, and its replies."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Generic, Protocol

from ..errors import HostlerError, Unreachable
from ..shared.protocol import MARK, Result
from ..shared.types.messages import Reply
from ..shared.types.progress import Progress, Step
from . import program
from .channels import Channel

# The host sends a heartbeat every two seconds.
SILENCE_SECONDS = 15
_MOST_LINE_BYTES = 64 << 20
_MOST_STRAY_LINES = 200


class Connection(Protocol):
    @property
    def reconnections(self) -> int: ...
    @property
    def host_name(self) -> str: ...
    def open(self, command: str) -> Channel: ...
    def reconnect(self) -> None: ...
    def sudo_password(self) -> str: ...


def unheard(step: Step, detail: str) -> None:
    """For a call whose progress nobody watches."""


class Command(Generic[Result]):
    """One action that is under way."""

    def __init__(self, channel: Channel, account: str | None = None) -> None:
        self.channel = channel
        self._account = account
        self.unread = b""
        self._stray: list[str] = []

    def send(self, data: bytes) -> None:
        with as_unreachable():
            self.channel.sendall(data)

    def feed(self, data: bytes) -> bool:
        """Waits for as long as the command does not read. False if it cannot any more."""
        while data:
            try:
                sent = self.channel.send(data)
            except TimeoutError:
                continue
            except OSError:
                sent = 0
            if not sent:
                return False
            data = data[sent:]
        return True

    def _read_more(self) -> None:
        with as_unreachable():
            data = self.channel.recv(1 << 16)
        if not data:
            raise self._ended()
        if len(self.unread) > _MOST_LINE_BYTES:
            raise HostlerError("The host sends output without end. Check its login scripts.")
        self.unread += data

    def _ended(self) -> HostlerError:
        lines = [line for line in [*self._stray, *self.unread.decode(errors="replace").splitlines()] if line.strip()]
        started = [index for index, line in enumerate(lines) if program.READY.decode() in line]
        if started or not lines:
            # The lines before the mark came from a login script.
            return Unreachable("The connection was lost.", lines[started[0] + 1 :] if started else [])
        if any(program.NO_ACCOUNT in line for line in lines):
            return HostlerError(
                f"There is no account {self._account}. Correct the name, or run `useradd -m {self._account}` there."
            )
        if self._account and any("sudo" in line or "not allowed to" in line for line in lines):
            message = (
                f"This needs {self._account}, and sudo did not allow it. Give the SSH user sudo to {self._account}."
            )
            return HostlerError(message, lines[-5:])
        return HostlerError("Hostler needs python3 3.9 or newer on the host, and could not start it.", lines[-5:])

    def pass_sudo(self, connection: Connection) -> None:
        answered = False
        while program.READY not in self.unread:
            if program.PASSWORD_PROMPT in self.unread:
                if answered:
                    raise HostlerError("sudo refused the password. It wants that of the SSH user on this host.")
                self.unread, answered = self.unread.replace(program.PASSWORD_PROMPT, b""), True
                self.send(connection.sudo_password().encode() + b"\n")
            self._read_more()

    def replies(self) -> Iterator[Reply]:
        """Raises when the host reports an error, or the command ends."""
        while True:
            while b"\n" not in self.unread:
                self._read_more()
            line, _, self.unread = self.unread.partition(b"\n")
            if line.startswith(MARK.encode()):
                reply: Reply = json.loads(line[len(MARK) :])
                if "error" in reply:
                    raise HostlerError(reply["error"], reply["log"], reply.get("kind"))
                yield reply
            elif line.strip():
                self._stray = [*self._stray[-_MOST_STRAY_LINES:], line.decode(errors="replace")]

    def results(self, progress: Progress = unheard, limit: float | None = None) -> Iterator[Result]:
        """`limit` is for the time with no progress."""
        began = time.monotonic()
        for reply in self.replies():
            if "end" in reply:
                return
            if "result" in reply:
                yield reply["result"]
            elif "step" in reply:
                began = time.monotonic()
                progress(reply["step"], reply["detail"])
            elif limit and time.monotonic() - began > limit:
                raise Unreachable(
                    f"The host is connected but gave no answer within {limit:g} s. Is a disk or podman hung?"
                )

    def result(self, progress: Progress = unheard, limit: float | None = None) -> Result:
        return next(self.results(progress, limit))

    def close(self) -> None:
        with suppress(Unreachable), as_unreachable():
            self.channel.close()


@contextmanager
def as_unreachable() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise Unreachable(f"The host has been silent for {SILENCE_SECONDS} s.") from None
    except OSError as error:
        raise Unreachable(f"The connection was lost: {error or type(error).__name__}.") from None
