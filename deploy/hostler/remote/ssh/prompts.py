"""Answers what ssh asks while it logs in: from the host's data, or on the terminal, where the hosts take turns."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import gevent
from gevent import socket

from ...console import questions
from ...console.activity import ACTIVITY
from . import sockets
from .settings import Settings, Target

# What was typed for each key, so that many hosts cost one question.
_PASSPHRASES: dict[str, str] = {}


def has_own_helper() -> bool:
    return bool(os.environ.get("SSH_ASKPASS")) and os.environ.get("SSH_ASKPASS_REQUIRE") != "never"


def are_answered(target: Target) -> bool:
    prefers_own_helper = has_own_helper() and os.environ.get("SSH_ASKPASS_REQUIRE") in ("force", "prefer")
    return bool(target.password or target.passphrase) or (questions.can_ask() and not prefers_own_helper)


@contextmanager
def answering(target: Target, settings: Settings) -> Iterator[dict[str, str]]:
    """Gives the variables with which ssh, and the ssh of a jump host, bring their questions here."""
    if not are_answered(target):
        yield {}
        return
    path = sockets.path_for(f"ask-{secrets.token_hex(6)}")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        serving = gevent.spawn(_Answers(target, settings).serve, listener)
        try:
            yield {
                "SSH_ASKPASS": str(Path(__file__).with_name("askpass")),
                "SSH_ASKPASS_REQUIRE": "force",
                "DISPLAY": os.environ.get("DISPLAY", "none"),  # Before OpenSSH 8.4, this is what turns the helper on.
                "HOSTLER_ASKPASS": path,
                "HOSTLER_PYTHON": sys.executable,
            }
        finally:
            serving.kill()
            os.unlink(path)


class _Answers:
    def __init__(self, target: Target, settings: Settings) -> None:
        self._target, self._settings = target, settings
        self._asked: set[str] = set()

    def serve(self, listener: socket.socket) -> None:
        while True:
            with listener.accept()[0] as line, line.makefile("rb") as incoming, suppress(OSError):
                kind, _, question = os.fsdecode(incoming.read()).partition("\n")
                if kind == "none":  # Only a notice, such as to touch a security key.
                    ACTIVITY.say(self._target.name, question)
                elif (answer := self._answer(question, kind == "confirm" or "(yes/no" in question)) is not None:
                    line.sendall(os.fsencode(f"{answer}\n"))

    def _answer(self, question: str, is_yes_or_no: bool) -> str | None:
        is_for_key, is_first_try = question.startswith("Enter passphrase for"), question not in self._asked
        self._asked.add(question)
        if is_for_key and self._target.passphrase:
            return self._target.passphrase
        if self._target.password and self._wants_the_hosts_password(question):
            return self._target.password
        with questions.TURN:
            if is_first_try and question in _PASSPHRASES:
                return _PASSPHRASES[question]
            if not questions.can_ask():
                return None
            answer = questions.ask(f"[{self._target.name}] {question}", is_secret=not is_yes_or_no)
            if is_for_key:
                _PASSPHRASES[question] = answer
        # To a confirmation, ssh takes an empty answer for a yes.
        return answer or "no" if is_yes_or_no else answer

    def _wants_the_hosts_password(self, question: str) -> bool:
        """A jump host must not get it. ssh starts a question with whom it is from."""
        if "password" not in question.lower() or question.startswith("Enter passphrase for") or "(yes/no" in question:
            return False
        values = self._settings.values
        login = f"{values['user']}@{values.get('hostkeyalias') or values['hostname']}"
        return not self._settings.proxy or question.startswith((f"{login}'s ", f"({login}) "))
