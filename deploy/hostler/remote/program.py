"""The host-side package as it is sent, and the command that receives it."""

import re
import shlex
from functools import cache
from pathlib import Path

PASSWORD_PROMPT = b"@hostler-password"
READY = b"@hostler-ready"

_FOLDER = Path(__file__).parents[1] / "host"
_BOOTSTRAP = (
    "import sys;"
    'sys.version_info<(3,9) and sys.exit("Python %d.%d is too old"%sys.version_info[:2]);'
    f'sys.stdout.write("{READY.decode()}\\n");sys.stdout.flush();'
    "exec(sys.stdin.buffer.read(int(sys.stdin.buffer.readline())))"
)
_AS_ROOT = f'[ "$(id -u)" = 0 ] || set -- sudo -H -S -p {PASSWORD_PROMPT.decode()} "$@"; exec "$@"'


def command(root: bool) -> str:
    python = ["python3", "-I", "-S", "-c", _BOOTSTRAP]
    return shlex.join(["sh", "-c", _AS_ROOT, "sh", *python] if root else python)


@cache
def _source(module: str) -> str:
    return (_FOLDER / f"{module}.py").read_text()


def _imports(module: str) -> set[str]:
    lines = re.findall(r"(?m)^\s*from \.(\w*) import (\([^)]*\)|.*)", _source(module))
    return {name for single, several in lines for name in ([single] if single else re.findall(r"\w+", several))}


@cache
def text(module: str) -> bytes:
    """What `module` needs. A job may go on to run anything, so starting one takes the whole package."""
    needed = {"__init__", "loader", "agent", "commands", "environment", "layout", "failure", "quoting"}
    waiting = {module}
    while waiting:
        needed |= waiting
        waiting = {name for each in waiting for name in _imports(each)} - needed - {"shapes"}
    if "jobs" in needed:
        needed = {path.stem for path in _FOLDER.glob("*.py")}
    sources = {name: _source(name) for name in sorted(needed)}
    return f"{sources['loader']}\nstart({sources!a})\n".encode()
