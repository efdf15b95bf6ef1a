"""Hostler's pyinfra facts, for your own deploys."""

import base64
import json
import shlex
import zlib
from typing import TypedDict

from pyinfra.api import FactBase
from pyinfra.api.exceptions import FactProcessError

from .console import terminal
from .remote import program
from .shared import actions
from .shared.protocol import MARK
from .shared.types.hosts import Overview
from .shared.types.messages import CallLine, Reply

__all__ = ["Service", "Services"]


class Service(TypedDict):
    state: str
    release: str
    port: int
    answers: bool


class Services(FactBase):  # type: ignore[misc]
    """Each service that Hostler has deployed for the SSH user, by name. For rootful ones, pass `_sudo=True`."""

    default = dict

    def requires_command(self) -> str:
        return "python3"

    def command(self) -> str:
        """A fact has no standard input, so Hostler's own source goes on the command line. No config does."""
        packed = base64.b64encode(zlib.compress(program.text(actions.READ_OVERVIEW))).decode()
        call = json.dumps(CallLine(action=actions.READ_OVERVIEW.name, request=[], heartbeat=False))
        unpack = f'import base64,zlib;exec(zlib.decompress(base64.b64decode("{packed}")))'
        return f"echo {shlex.quote(call)} | python3 -I -S -c {shlex.quote(unpack)}"

    def process(self, output: list[str]) -> dict[str, Service]:
        replies: list[Reply] = [json.loads(line.removeprefix(MARK)) for line in output if line.startswith(MARK)]
        if not replies:
            raise FactProcessError("The host gave no answer. Check its login scripts.")
        reply = replies[-1]
        if "error" in reply:
            raise FactProcessError(terminal.one_line(reply["error"]))
        found: dict[str, Overview] = reply["result"]
        return {
            name: {
                "state": each["state"],
                "release": each["release"],
                "port": each["checks"]["port"],
                "answers": each["answers"],
            }
            for name, each in found.items()
        }
