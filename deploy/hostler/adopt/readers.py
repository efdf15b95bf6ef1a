"""Chooses the reader: by the end of the file's name, or else by the first line that tells."""

import re

from ..errors import Invalid
from . import compose, host_script, plain_unit, quadlet, words
from .container import Candidate
from .launch_file import LaunchFile
from .proposal import Proposal

_BY_SUFFIX = {
    ".container": quadlet.read,
    ".service": plain_unit.read,
    ".yaml": compose.read,
    ".yml": compose.read,
    ".sh": host_script.read,
}
_BY_LINE = {
    r"\A#!": host_script.read,
    r"^\s*\[Container\]": quadlet.read,
    r"^\s*\[Service\]": plain_unit.read,
    r"^services:": compose.read,
}


def read(file: LaunchFile, proposal: Proposal) -> list[Candidate]:
    text = words.read(file.path)
    by_line = (reader for line, reader in _BY_LINE.items() if re.search(line, text, re.MULTILINE))
    reader = _BY_SUFFIX.get(file.path.suffix.lower()) or next(by_line, host_script.read)
    if file.more and reader in (quadlet.read, plain_unit.read):
        raise Invalid(f"{file.path}: is a unit, so nothing can follow it. Adopt one unit at a time.")
    return reader(file, proposal)
