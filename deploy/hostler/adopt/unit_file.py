"""Reads a unit and its drop-ins line by line, as Quadlet or systemd does."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from ..errors import Invalid
from . import unit_syntax, words
from .proposal import Proposal
from .words import Place, Word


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

    def as_words(self, texts: list[str]) -> list[Word]:
        """Gives each word of the value the line that it is on."""
        places = [self.place] * len(texts)
        for offset, place in self.continued:
            first = len(unit_syntax.split(self.value[:offset], escapes=False))
            places[first:] = [place] * (len(texts) - first)
        return [
            Word(text, (place,) if index else (place, self.place))
            for index, (text, place) in enumerate(zip(texts, places, strict=True))
        ]


def read(path: Path, proposal: Proposal) -> list[Entry]:
    entries = parse(words.read(path), str(path), proposal)
    if not any(entry.section == "Container" for entry in entries):
        raise Invalid(
            f"{path}: has no keys under [Container], so it is not a Quadlet unit. Call a plain unit NAME.service."
        )
    return entries + _of_drop_ins(path, "container", proposal)


def read_plain(path: Path, proposal: Proposal) -> list[Entry]:
    return parse(words.read(path), str(path), proposal, "service") + _of_drop_ins(path, "service", proposal)


def wanted_by(entries: list[Entry]) -> set[str]:
    lines = [entry.value for entry in entries if (entry.section, entry.key) == ("Install", "WantedBy")]
    return {name for line in lines for name in unit_syntax.split(line, escapes=False)}


def _of_drop_ins(path: Path, kind: str, proposal: Proposal) -> list[Entry]:
    """In the order of their names. If two have the same name, the one in the more specific folder wins."""
    prefix, at, _ = path.stem.partition("@")
    dashes = [prefix[: found.end()] for found in re.finditer("-", prefix)]
    stems = [*dashes, *([f"{prefix}@"] if at else []), path.stem]
    folders = [path.parent / f"{kind}.d", *(path.parent / f"{stem}.{kind}.d" for stem in stems)]
    found = {file.name: file for folder in folders for file in folder.glob("*.conf")}
    texts = {str(found[name]): words.read(found[name], may_be_empty=True) for name in sorted(found)}
    return [entry for name, text in texts.items() for entry in parse(text, name, proposal, kind)]


def parse(text: str, name: str, proposal: Proposal, kind: str = "container") -> list[Entry]:
    entries: list[Entry] = []
    section = ""
    for pieces in _logical_lines(text, name, proposal, is_quadlet=kind == "container"):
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
            raise Invalid(f"{place.name}: is not a key, a [Section] or a comment, so it cannot be read. {hint}")
        if not section:
            raise Invalid(f"{place.name}: comes before the first section. Put [{kind.title()}] or [Unit] above it.")
        entry = Entry(section, key.rstrip(), value.lstrip(), place)
        offset = len(entry.value) - len(line)
        for (piece, _), (_, following) in pairwise(pieces):
            offset += len(piece)
            entry.continued.append((max(offset, 0), following))
        entries.append(entry)
    return entries


def _logical_lines(text: str, name: str, proposal: Proposal, is_quadlet: bool) -> list[list[tuple[str, Place]]]:
    """Unlike systemd, Quadlet joins continued lines with nothing between them, and passes over empty ones."""
    lines: list[list[tuple[str, Place]]] = []
    comments: list[str] = []
    continues = False
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.strip()
        if not line or line[0] in "#;":
            if comment := line.lstrip("#;").strip():
                comments.append(comment)
            continues &= is_quadlet or bool(line)
            continue
        piece = re.sub(r"\\$", "" if is_quadlet else " ", line), proposal.add_place(f"{name}:{number}", comments)
        if continues:
            lines[-1].append(piece)
        else:
            lines.append([piece])
        comments, continues = [], line.endswith("\\")
    proposal.add_place(name, comments)
    return lines
