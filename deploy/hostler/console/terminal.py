"""Everything that is printed goes through here, so that no host or model can send control sequences."""

import json
import os
import re
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TextIO

from ..errors import Declined, HostlerError, Invalid

# Colours in logs are dropped. Every other control, and the marks that reorder text, are shown as escapes.
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
NOTE_WIDTH = 98
# A longer log goes before its error, which it would push off the screen.
_SHORT_LOG = 10
_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


def safe(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found.group())[1:-1], _COLOUR.sub("", text))


def one_line(text: str, most: int | None = None) -> str:
    line = " ".join(safe(text).split())
    return line if most is None or len(line) <= most else line[: most - 3] + "..."


def is_live(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def printable(text: str, stream: TextIO | None = None) -> str:
    encoding = (stream or sys.stdout).encoding or "utf-8"
    return safe(text).encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "", style: str | None = None, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    text = printable(text, stream)
    if style and text and is_live(stream) and not os.environ.get("NO_COLOR"):
        text = f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
    stream.write(text + "\n")
    stream.flush()


def folded(text: str, stream: TextIO | None = None) -> str:
    """A terminal would break a long sentence inside a word. A command in backticks stays whole, to be copied."""
    stream = stream or sys.stdout
    width = os.get_terminal_size(stream.fileno()).columns if is_live(stream) else 0

    def fold(line: str) -> str:
        indent = " " * (len(line) - len(line.lstrip(" ")) + 2)
        glued = re.sub(r"`[^`]*`", lambda command: command.group().replace(" ", "\0"), line)
        parts = textwrap.wrap(glued, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
        return "\n".join(parts).replace("\0", " ")

    return "\n".join(fold(line) if 0 < width < len(line) else line for line in safe(text).split("\n"))


def tell(text: str = "", style: str | None = None) -> None:
    """Prints to stderr, which keeps stdout for the command's result."""
    say(text, style, sys.stderr)


def complain(error: HostlerError, host: str | None = None) -> None:
    """The first line says what failed. Those after it, such as that the previous server is back, are not red."""
    headline, *rest = (f"{host}: {error.message}" if host else error.message).split("\n")
    log = [f"  | {line}" for line in error.log]
    if len(log) > _SHORT_LOG:
        lead = f"The end of the log on {host}:" if host else "The end of the log:"
        tell("\n".join([lead, *log]))
        log = []
    tell(folded(headline, sys.stderr), "red")
    for line in [*(folded(line, sys.stderr) for line in rest), *log]:
        tell(line)


def confirm(question: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise Invalid("There is no terminal to ask on. Add -y to go ahead. Nothing was changed.")
    sys.stderr.write(f"{safe(question)} [y/N] ")
    sys.stderr.flush()
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Declined("Nothing was changed.")


def print_json(document: object) -> None:
    sys.stdout.write(json.dumps(document, indent=2) + "\n")
    sys.stdout.flush()


def table(
    header: Sequence[str], rows: Sequence[Sequence[str]], stream: TextIO | None = None, notes: Sequence[list[str]] = ()
) -> None:
    """`notes` go under their rows, for text that would make a column too wide."""
    cells = [[one_line(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for index, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        say(line, None if index else "bold", stream)
        for note in notes[index - 1] if notes and index else ():
            say(f"  {one_line(note, NOTE_WIDTH)}", "dim", stream)


def wrapped(notes: Iterable[str]) -> list[str]:
    """Notes for a table that are not to be cut short."""
    return [line for note in notes for line in textwrap.wrap(safe(note), NOTE_WIDTH, break_on_hyphens=False)]


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
