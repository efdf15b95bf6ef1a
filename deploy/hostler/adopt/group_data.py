"""Writes the proposal as YAML. Each comment of the file goes above the key that was made from its line."""

from collections.abc import Sequence
from typing import Any

from ..config.problems import KeyPath
from ..config.schema import Service
from ..config.yaml_writer import flow
from .proposal import Proposal
from .words import Place

BY_NAME = ("args", "env", "secrets", "files", "adapters", "tuning")
# Emoji and some scripts need these, which do not count as printable.
_JOINERS = "\u200c\u200d"


def text(proposals: Sequence[Proposal]) -> str:
    writers = [_Writer(proposal) for proposal in proposals]
    first = writers[0]
    lines = [*first.heading(), *(["rootful: true"] if first.proposal.rootful else []), "services:"]
    lines += [line for writer in writers for line in writer.service()]
    # A script's comments and leftovers belong to all of its servers.
    written = {place for writer in writers for place in writer.written}
    secrecy = first.proposal.secrecy
    places = dict.fromkeys(place for proposal in proposals for place in proposal.places if place not in written)
    comments = [f"{place.name}: {secrecy.hide(comment)}" for place in places for comment in place.comments]
    leftovers = dict.fromkeys(secrecy.hide_seen(line) for proposal in proposals for line in proposal.leftovers)
    for heading, entries in (("Other comments", comments), ("Not carried over", list(leftovers))):
        if entries:
            lines += ["", f"# {heading}:", *(_comment(f"  {entry}", "") for entry in entries)]
    return "\n".join(lines)


def _comment(text: str, indent: str) -> str:
    return f"{indent}# " + "".join(each if each.isprintable() or each in _JOINERS else " " for each in text)


def _pruned(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    items = {key: _pruned(item) for key, item in value.items()}
    return {key: item for key, item in items.items() if item not in ({}, [])}


class _Writer:
    def __init__(self, proposal: Proposal) -> None:
        self.proposal = proposal
        self.lines: list[str] = []
        self.written: set[Place] = set()
        self.doubted: set[KeyPath] = set()

    def heading(self) -> list[str]:
        """Comments at the top of the file describe the whole of it."""
        self._comments(self.proposal.places[:1], "")
        lines, self.lines = self.lines, []
        return lines

    def service(self) -> list[str]:
        proposal, data = self.proposal, _pruned(self.proposal.service)
        self._comments(proposal.places[:1], "  ")
        self._doubts((), "  ")
        self.lines.append(f"  {flow(proposal.name)}:")
        self._mapping({key: data[key] for key in Service.model_fields if key in data}, ())
        for path in [path for path in proposal.doubts if path not in self.doubted]:
            self._doubts(path, "    ")
        return self.lines

    def _mapping(self, mapping: dict[str, Any], path: KeyPath) -> None:
        indent = "  " * (len(path) + 2)
        for key, value in mapping.items():
            here = (*path, key)
            self._comments(self.proposal.places_by_key.get(here, []), indent)
            self.lines += [_comment(note, indent) for note in self.proposal.notes.get(here, [])]
            self._doubts(here, indent)
            if isinstance(value, dict) and (here[0] == "unit" or (not path and key in BY_NAME)):
                self.lines.append(f"{indent}{flow(key)}:")
                self._mapping(value, here)
            elif here[0] == "unit" and len(value) > 1:
                self.lines += [f"{indent}{flow(key)}:", *(f"{indent}  - {flow(line)}" for line in value)]
            else:
                self.lines.append(f"{indent}{flow(key)}: {flow(value[0] if here[0] == 'unit' else value)}")

    def _comments(self, places: list[Place], indent: str) -> None:
        for place in places:
            if place not in self.written:
                self.written.add(place)
                for comment in place.comments:
                    self.lines.append(_comment(self.proposal.secrecy.hide(comment), indent))

    def _doubts(self, path: KeyPath, indent: str) -> None:
        self.doubted.add(path)
        for doubt in self.proposal.doubts.get(path, []):
            self.lines.append(_comment(f"CHECK: {self.proposal.secrecy.hide_seen(doubt)}", indent))
