"""Reads a `.container` file and its drop-ins line by line, as Quadlet does."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from ..errors import Invalid
from . import words
from .proposal import Proposal
from .words import Place


@dataclass
class Entry:
    section: str
    key: str
    value: str
    place: Place
    # For each continuation line, the offset in the value at which it starts.
    continued: list[tuple[int, Place]] = field(default_factory=list)

    @property
    def places(self) -> tuple[Place, ...]:
        return (self.place, *(place for _, place in self.continued))


def read(path: Path, proposal: Proposal) -> list[Entry]:
    entries = parse(words.read(path), str(path), proposal)
    if not any(entry.section == "Container" for entry in entries):
        raise Invalid(
            f"{path}: has no keys under [Container], so it is not a Quadlet unit. For a plain service, "
            "put its `podman run` command in PodmanArgs= under [Container], in a file NAME.container."
        )
    for drop_in in _drop_ins(path):
        entries += parse(words.read(drop_in, may_be_empty=True), str(drop_in), proposal)
    return entries


def _drop_ins(path: Path) -> list[Path]:
    """In the order of their names. If two have the same name, the one in the more specific folder wins."""
    prefix, at, _ = path.stem.partition("@")
    dashes = [prefix[: found.end()] for found in re.finditer("-", prefix)]
    stems = [*dashes, *([f"{prefix}@"] if at else []), path.stem]
    folders = [path.parent / "container.d", *(path.parent / f"{stem}.container.d" for stem in stems)]
    found = {file.name: file for folder in folders for file in folder.glob("*.conf")}
    return [found[name] for name in sorted(found)]


def parse(text: str, name: str, proposal: Proposal) -> list[Entry]:
    entries: list[Entry] = []
    section = ""
    for pieces in _logical_lines(text, name, proposal):
        line, place = "".join(piece for piece, _ in pieces), pieces[0][1]
        proposal.secrecy.notice_all(line)
        if found := re.fullmatch(r"\[([^\[\]\x00-\x1f]+)\]\s*", line):
            section = found[1]
            continue
        key, equals, value = line.partition("=")
        if not (key and equals):
            hint = (
                "Remove the code fence that was copied with it."
                if line.startswith("```")
                else "If it continues the line above, end that one with a backslash; a comment starts its line with #."
            )
            raise Invalid(f"{place.name}: is not a key, a [Section] or a comment, so Quadlet refuses it. {hint}")
        if not section:
            raise Invalid(f"{place.name}: comes before the first section. Put [Container] or [Unit] above it.")
        entry = Entry(section, key.rstrip(), value.lstrip(), place)
        offset = len(entry.value) - len(line)
        for (piece, _), (_, following) in pairwise(pieces):
            offset += len(piece)
            entry.continued.append((max(offset, 0), following))
        entries.append(entry)
    return entries


def _logical_lines(text: str, name: str, proposal: Proposal) -> list[list[tuple[str, Place]]]:
    """Unlike systemd, Quadlet joins continued lines with nothing between them, and passes over empty ones."""
    lines: list[list[tuple[str, Place]]] = []
    comments: list[str] = []
    continues = False
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.strip()
        if not line or line[0] in "#;":
            if comment := line.lstrip("#;").strip():
                comments.append(comment)
            continue
        piece = line.removesuffix("\\"), proposal.add_place(f"{name}:{number}", comments)
        if continues:
            lines[-1].append(piece)
        else:
            lines.append([piece])
        comments, continues = [], line.endswith("\\")
    proposal.add_place(name, comments)
    return lines
