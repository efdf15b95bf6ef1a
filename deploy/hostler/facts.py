"""Hostler's pyinfra facts, for your own deploys."""

import base64
import json
import shlex
from typing import Any, TypedDict, cast

from pyinfra.api import FactBase
from pyinfra.api.exceptions import FactProcessError

from .console import terminal
from .remote import program
from .shared import actions
from .shared.protocol import MARK, Call, Request
from .shared.types.hosts import Overview
from .shared.types.messages import CallLine, Reply

__all__ = ["Gpu", "Gpus", "Service", "Services"]


class Service(TypedDict):
    state: str
    release: str
    port: int
    answers: bool


class Gpu(TypedDict):
    backend: str
    index: int
    pci: str
    uuid: str
    target: str
    vram: int
    integrated: bool


class _HostlerFact(FactBase):  # type: ignore[misc]
    def requires_command(self) -> str:
        return "python3"


def _command(action: Call[Request, Any], request: Request) -> str:
    """A fact has no standard input, so Hostler's own source goes on the command line. No config does."""
    packed = base64.b64encode(program.packed(action)).decode()
    call = json.dumps(CallLine(action=action.name, request=request, heartbeat=False))
    unpack = f'import base64,zlib;exec(zlib.decompress(base64.b64decode("{packed}")))'
    return f"echo {shlex.quote(call)} | python3 -I -S -c {shlex.quote(unpack)}"


def _result(output: list[str]) -> Any:
    replies: list[Reply] = [json.loads(line.removeprefix(MARK)) for line in output if line.startswith(MARK)]
    if not replies:
        raise FactProcessError("The host gave no answer. Check its login scripts.")
    if "error" in replies[-1]:
        raise FactProcessError(terminal.one_line(replies[-1]["error"]))
    return replies[-1]["result"]


class Services(_HostlerFact):
    """Each service that Hostler has deployed for the SSH user, by name. For another account's, pass `_sudo=True`."""

    default = dict

    def command(self) -> str:
        return _command(actions.READ_OVERVIEW, [])

    def process(self, output: list[str]) -> dict[str, Service]:
        found: dict[str, Overview] = _result(output)
        return {
            name: {
                "state": each["state"],
                "release": each["release"],
                "port": each["checks"]["port"],
                "answers": each["answers"],
            }
            for name, each in found.items()
        }


class Gpus(_HostlerFact):
    """The host's GPUs, numbered as `gpus:` numbers them. `vram` is in bytes, or 0 if not known."""

    default = list

    def command(self) -> str:
        return _command(actions.READ_GPUS, None)

    def process(self, output: list[str]) -> list[Gpu]:
        return [cast(Gpu, {key: each[key] for key in Gpu.__annotations__}) for each in _result(output)]
