"""The host-side code as it is sent, and the command that receives it."""

import re
import shlex
import zlib
from functools import cache
from pathlib import Path
from typing import Any

from ..shared import actions, protocol
from ..shared.protocol import Action, Job

PASSWORD_PROMPT = b"@hostler-password"
READY = b"@hostler-ready"
NO_ACCOUNT = "@hostler-no-account"

_TOP = Path(__file__).parents[2]
_TYPES = "hostler.shared.types"
_IMPORT = re.compile(r"(?m)^ *from (\.+)([\w.]*) import (\([^)]*\)|[^#\n]*)")
_LOWER_CASE_NAME = re.compile(r"\b[a-z]\w*")
_BOOTSTRAP = (
    "import sys,zlib;"
    'sys.version_info<(3,9) and sys.exit("Python %d.%d is too old"%sys.version_info[:2]);'
    f'sys.stdout.write("{READY.decode()}\\n");sys.stdout.flush();'
    "exec(zlib.decompress(sys.stdin.buffer.read(int(sys.stdin.buffer.readline()))))"
)
# The account is $0.
_AS_ACCOUNT = (
    f'[ "$(id -u)" = "$(id -u "$0" 2>/dev/null || echo {NO_ACCOUNT} >&2)" ] '
    f'|| set -- sudo -H -S -p {PASSWORD_PROMPT.decode()} -u "$0" "$@"; exec "$@"'
)


def command(account: str | None) -> str:
    python = ["python3", "-I", "-S", "-c", _BOOTSTRAP]
    return shlex.join(["sh", "-c", _AS_ACCOUNT, account, *python] if account else python)


@cache
def packed(action: Action[Any, Any]) -> bytes:
    """TCP starts slowly, so on a long link each doubling of the size costs a round trip."""
    return zlib.compress(text(action))


@cache
def text(action: Action[Any, Any]) -> bytes:
    """Only the modules that this action can import. A job's come with those that start it and follow it."""
    roots = [protocol.CALL_PROCESS, action.module]
    if isinstance(action, Job):
        roots += [actions.ATTEND_JOB.module, protocol.JOB_PROCESS]
    if action is actions.SET_UP_WATCHDOGS:
        roots.append(protocol.WATCHDOG_PROCESS)  # It leaves that on the host.
    needed, waiting = {protocol.LOADER}, {_path_of(f"hostler.agent.{module}") for module in roots}
    while waiting:
        needed |= waiting
        waiting = {path for each in waiting for path in _needed_by(each)} - needed
    # The real top package is for the controller, so a host gets an empty one.
    sources = {**{path: _source(path) for path in sorted(needed)}, "hostler/__init__.py": ""}
    return protocol.program_text(sources, protocol.CALL_PROCESS).encode()


@cache
def _source(path: str) -> str:
    return (_TOP / path).read_text()


@cache
def _path_of(module: str) -> str:
    """The file of a module or, for a name in a module, of that module."""
    stem = module.replace(".", "/")
    found = (path for path in (f"{stem}.py", f"{stem}/__init__.py") if (_TOP / path).is_file())
    return next(found, None) or _path_of(module.rpartition(".")[0])


@cache
def _needed_by(path: str) -> set[str]:
    """Its package, and what it imports. `ast` would slow every check; a test compares this with the real graph."""
    package = path.split("/")[:-1]
    names = [".".join(package), ".".join(package[:-1])]
    for dots, module, imported in _IMPORT.findall(_source(path)):
        base = ".".join(package[: len(package) - len(dots) + 1])
        names += [f"{base}.{module}"] if module else []
        names += [".".join(filter(None, [base, module, name])) for name in _LOWER_CASE_NAME.findall(imported)]
    return {_path_of(name) for name in names if name.startswith("hostler.") and not name.startswith(_TYPES)}
