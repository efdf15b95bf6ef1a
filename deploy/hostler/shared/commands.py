"""Runs programs, always from an argument list."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from typing import Callable

from . import failure_words
from .concealing import without_logins
from .failure import Failure

LOG_TAIL = 30


class Overdue(Failure):
    """A program ran past its time limit."""


def which(name: str) -> str | None:
    folders = os.environ.get("PATH", "").split(":")
    return next((f"{folder}/{name}" for folder in folders if os.access(f"{folder}/{name}", os.X_OK)), None)


def environment(changes: Mapping[str, str | None] | None) -> dict[str, str]:
    """This process's variables, with changes. None removes one."""
    return {name: value for name, value in {**os.environ, **(changes or {})}.items() if value is not None}


def attempt(
    argv: list[str],
    stdin: bytes = b"",
    timeout: float = 60,
    env: dict[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs a program to its end, whatever its exit code."""
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, env=environment(env))
    except FileNotFoundError:
        raise Failure(f"{argv[0]} is not installed on this host.") from None
    try:
        out, err = process.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        # No wait follows: a process that hangs in a GPU driver cannot be killed.
        process.kill()
        raise Overdue(f"`{_name(argv)}` did not finish within {timeout:g} s.") from None
    return subprocess.CompletedProcess(argv, process.returncode, _text(out), _text(err))


def run(argv: list[str], stdin: bytes = b"", timeout: float = 60, env: dict[str, str] | None = None) -> str:
    """Runs a program that must succeed, and returns its output."""
    done = attempt(argv, stdin, timeout, env)
    if done.returncode:
        raise failed(argv, done.returncode, (done.stderr or done.stdout).splitlines())
    return done.stdout


def stream(argv: list[str], on_line: Callable[[str], None], env: Mapping[str, str | None] | None = None) -> None:
    """Runs a long program that must succeed, and passes on each line as it comes."""
    tail: list[str] = []
    with subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment(env),
        encoding="utf-8",
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            if line.strip():
                tail = [*tail[-LOG_TAIL:], without_logins(line.rstrip())]
                on_line(tail[-1])
    if process.returncode:
        raise failed(argv, process.returncode, tail)


def failed(argv: list[str], code: int, lines: list[str]) -> Failure:
    tail = list(map(without_logins, lines[-LOG_TAIL:]))
    kind = failure_words.kind(os.path.basename(argv[0]), _verb(argv), tail)
    return Failure(f"`{_name(argv)}` failed with exit code {code}.", tail, kind)


def _name(argv: list[str]) -> str:
    return f"{os.path.basename(argv[0])} {_verb(argv)}".rstrip()


def _verb(argv: list[str]) -> str:
    """A setting, as in `git -c NAME=VALUE fetch`, is no verb."""
    return next((word for word in argv[1:] if word[:1].isalpha() and "=" not in word), "")


def _text(output: bytes) -> str:
    return output.decode("utf-8", "replace")
