"""Files of NAME=VALUE lines. Docker and podman take each line as it is; Compose and systemd know quotes."""

import io
import re
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from ..errors import Invalid
from . import words
from .interpolation import Interpolation
from .launch_file import LaunchFile
from .proposal import Proposal
from .words import Place, Word

_NAME = re.compile(r"[A-Za-z_][\w.-]*")
_NO_SETTING = "is not NAME=VALUE. Close its quotes, or start the line with # if it is a comment."


def literal(path: Path, proposal: Proposal) -> list[Word]:
    """The lines of an `--env-file`, as values of `--env`."""
    found = []
    for number, line in enumerate(words.read(path, may_be_empty=True).split("\n"), 1):
        if (line := line.lstrip()) and not line.startswith("#"):
            place = Place(f"{path}:{number}")
            name, _, value = line.partition("=")
            if not _NAME.fullmatch(name):
                proposal.secrecy.notice_all(line)
                proposal.leave(
                    (place,), "this line", "is not NAME=VALUE. Here there is no `export`, and no space before =."
                )
                continue
            if re.search(r"""^["']|\s#|\s$""", value):
                why = "quotes, a comment and spaces are part of the value in an --env-file, and are kept."
                proposal.doubt((), f"{place.name}: {why}")
            proposal.secrecy.notice(name, value.strip("\"' "))
            found.append(Word(line if "=" in line else f"{name}={words.left_to_the_shell(f'${name}')}", (place,)))
    return found


def quoted(path: Path, proposal: Proposal, known: Mapping[str, Word] | None = None) -> dict[str, Word]:
    """With `known`, as Compose reads it: a value can use those and earlier lines. Without, as systemd does."""
    text = words.read(path, may_be_empty=True)
    if known is None:
        text = re.sub(r"(?m)^[ \t]*[;#].*", "", text)
        # A continued line takes the next one's text, and leaves an empty line so that the numbers stay.
        text = re.sub(r"(?m)^(?:.*\\\n)+.*", lambda at: at[0].replace("\\\n", "") + "\n" * at[0].count("\n"), text)
    found: dict[str, Word] = {}
    interpolation = Interpolation(ChainMap(dict(known or {}), found), proposal.secrecy)
    for binding in parse_stream(io.StringIO(re.sub(r"(?m)^([A-Za-z_]\w*): ", r"\1=", text))):
        line = binding.original.string.lstrip()
        number = binding.original.line + binding.original.string.removesuffix(line).count("\n")
        place = Place(f"{path}:{number}")
        if binding.error or (binding.key and not _NAME.fullmatch(binding.key)):
            if known is not None:
                raise Invalid(f"{place.name}: {_NO_SETTING}")
            proposal.leave((place,), "this line", _NO_SETTING)
        elif binding.key and binding.value is not None:
            typed = line.partition("=")[2].strip()
            if known is None:
                if re.match(r"""[^'"].*\s#""", typed):
                    proposal.doubt((), f"{place.name}: systemd has no comments after a value, so those words count.")
                word = Word(_as_systemd_reads(typed), (place,))
            elif typed.startswith("'"):
                word = Word(binding.value, (place,))
            else:
                word = interpolation.word(binding.value.replace("\\$", "$$"), place)
            proposal.secrecy.notice(binding.key, word.text)
            found[binding.key] = word
    return found


def _as_systemd_reads(typed: str) -> str:
    if found := re.match(r"'([^']*)'", typed):
        return found[1]
    if found := re.match(r'(?s)"((?:\\.|[^"\\])*)"', typed):
        return re.sub(r'\\(["\\`$])', r"\1", found[1])
    return re.sub(r"\\(.)", r"\1", typed)


def given(file: LaunchFile, proposal: Proposal) -> dict[str, Word]:
    """The variables of the command line's `--env-file` and `--env`."""
    own = {name: Word(value) for name, value in file.variables.items()}
    for name, value in file.variables.items():
        proposal.secrecy.notice(name, value)
    found: dict[str, Word] = {}
    for path in file.env_files:
        found |= quoted(path, proposal, {"HOME": Word(words.HOME), "PWD": Word(file.host_folder), **found, **own})
    return found | own
