"""Reads why a program failed from its last lines. Neither git nor podman has exit codes that tell."""

from __future__ import annotations

import errno
import os
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .types.messages import FailureKind

_NO_CONNECTION = (
    r"connection (refused|reset|timed out)|no route to host|network is (unreachable|down)|operation timed out"
)
_NO_CLIENT_CERTIFICATE = "certificate required|bad certificate"
# In each table the first match counts. What matches nothing has no kind, and so is never taken for a missing route.
# Podman's patterns have spaces or punctuation that the name of an image cannot have.
_PODMAN: dict[FailureKind, str] = {
    "policy": r"source image rejected|registry \S+ is blocked in ",
    "untrusted": rf" x509: | tls: (?!{_NO_CLIENT_CERTIFICATE})|server gave http response to https client",
    "no-login": (
        r": (unauthorized|denied)(: |$)|authentication required|requested access to the resource is denied"
        r"|invalid username/password|getting credentials|status ?code[^\n]{0,20}\b40[13]\b|status: 40[13]\b"
        rf"|{_NO_CLIENT_CERTIFICATE}"
    ),
    "no-route": (
        rf"{_NO_CONNECTION}|dial (tcp|udp)[ :]|i/o timeout|tls handshake timeout|proxyconnect "
        # A firewall that hangs up, and a proxy that will not connect, which says so in words of its own.
        r'|(get|head) "[^"]+": [a-z -]+$'
    ),
}
_GIT: dict[FailureKind, str] = {
    "untrusted": (
        r"ssl certificate|(certificate|server) verification failed|ssl: no alternative|ssl: certificate subject"
        r"|host identification has changed"
    ),
    "no-login": (
        r"could not read (username|password)|authentication failed|returned error: 40[13]|access denied"
        r"|permission denied \(|host key verification failed"
        # What a forge says of a private repository.
        r"|repository ('.*' )?not found|could not be found or you don't have permission"
    ),
    "no-route": (
        rf"{_NO_CONNECTION}|could(n't| not) resolve |unable to look up |(failed|unable) to connect to "
        r"|connect tunnel failed|from proxy after connect|returned error: 407|(connection|resolving) time(d )?out"
        r"|non-properly terminated|ssl_error_syscall|connection closed by |cannot run ssh|ssh: not found"
        # A path that only the controller has.
        r"|does not appear to be a git repository"
    ),
}


def kind(program: str, verb: str, lines: list[str]) -> FailureKind | None:
    words = "\n".join(lines)
    if os.strerror(errno.ENOSPC).lower() in words.lower():
        return "disk-full"
    if program == "git":
        return _first_match(_GIT, words)
    # A build's output is that of any program, so it says nothing about the host's route.
    if program == "podman" and verb in ("pull", "load"):
        return _first_match(_PODMAN, _last_error(words))
    return None


def _last_error(words: str) -> str:
    """Podman also tells of earlier tries, and of the mirrors that it asked before the registry itself."""
    return re.sub(r"(?s)\(Mirrors also failed: .*\]\)", "", re.split(r"(?m)^Error: ", words)[-1])


def _first_match(table: dict[FailureKind, str], words: str) -> FailureKind | None:
    return next((found for found, pattern in table.items() if re.search(pattern, words, re.I | re.M)), None)
