"""Reads the command and its surroundings from a service that Quadlet has generated, as systemd would."""

from __future__ import annotations

import codecs
import os
import re
import socket
from typing import NamedTuple

from ...shared.failure import Failure
from ..state import layout

_PIECE = r"""(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|((?:\\.|[^\s"'\\])+))"""
# They change what podman itself sees.
_SURROUNDINGS = ("EnvironmentFile", "UnsetEnvironment", "WorkingDirectory")


class Start(NamedTuple):
    # A dollar sign is still doubled, as `systemd-run` wants it.
    argv: list[str]
    # Options of `systemd-run`.
    surroundings: list[str]


def read(service: str, converted: str) -> Start:
    section = "\n".join(re.findall(r"(?ms)^\[Service\]$(.*?)(?=^\[|\Z)", converted))
    argv: list[str] = []
    surroundings: list[str] = []
    for key, value in re.findall(r"(?m)^(\w+)=(.*)", section):
        if key == "ExecStart":
            argv = [_expand(word, service) for word in _words(value)]
        elif key == "Environment":
            # With this variable, podman would label the container as the service's own.
            settings = (word for word in _words(value) if not word.startswith("PODMAN_SYSTEMD_UNIT="))
            surroundings += (f"--setenv={_expand(setting, service)}" for setting in settings)
        elif key in _SURROUNDINGS:
            surroundings.append(f"--property={key}={_expand(value, service)}")
    if any("$" in word.replace("$$", "") for word in argv):
        raise Failure("Its podman options hold a variable, which only systemd fills in.")
    return Start(argv, surroundings)


def _words(line: str) -> list[str]:
    words = (found.group() for found in re.finditer(f"{_PIECE}+", line))
    return [_unescape("".join(map("".join, re.findall(_PIECE, word)))) for word in words]


def _unescape(text: str) -> str:
    def meaning(found: re.Match[str]) -> str:
        return " " if found.group() == r"\s" else codecs.decode(found.group(), "unicode_escape")

    return re.sub(r"""\\(x[0-7][0-9a-fA-F]|[0-1][0-7]{2}|[abfnrstv\\"'])""", meaning, text)


def _expand(text: str, service: str) -> str:
    specifiers = {
        "%": "%",
        "n": f"{service}.service",
        "N": service,
        "p": service,
        "t": layout.RUNTIME,
        "h": layout.HOME,
        "u": layout.user(),
        "U": str(layout.UID),
        "G": str(os.getegid()),
        "H": socket.gethostname(),
        "E": "/etc" if layout.ROOTFUL else layout.CONFIG,
    }

    def meaning(found: re.Match[str]) -> str:
        if found[1] not in specifiers:
            raise Failure(f"Its unit holds {found.group()}, which only systemd fills in.")
        return specifiers[found[1]]

    return re.sub(r"%([A-Za-z%])", meaning, text)
