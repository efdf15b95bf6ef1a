"""Writes the proposal as YAML. Each comment of the unit goes above the key that was made from its line."""

from typing import Any

from ..config.problems import KeyPath
from ..config.schema import Service
from ..config.yaml_writer import flow
from .proposal import Proposal
from .words import Place

BY_NAME = ("args", "env", "secrets", "files", "adapters", "tuning")
# Emoji and some scripts need these, which do not count as printable.
_JOINERS = "\u200c\u200d"


def text(proposal: Proposal) -> str:
    return _Writer(proposal).text()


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

    def text(self) -> str:
        proposal, data = self.proposal, _pruned(self.proposal.service)
        # Comments at the top of the unit describe the whole of it.
        self._comments(proposal.places[:1], "")
        if proposal.rootful:
            self.lines.append("rootful: true")
        self.lines.append("services:")
        self._doubts((), "  ")
        self.lines.append(f"  {flow(proposal.name)}:")
        self._mapping({key: data[key] for key in Service.model_fields if key in data}, ())
        for path in [path for path in proposal.doubts if path not in self.doubted]:
            self._doubts(path, "    ")
        if others := [place for place in proposal.places if place.comments and place not in self.written]:
            self.lines += ["", "# Other comments:"]
            for place in others:
                for comment in place.comments:
                    self._comment(f"  {place.name}: {proposal.secrecy.hide(comment)}", "")
        if proposal.leftovers:
            self.lines += ["", "# Not carried over:"]
            for leftover in proposal.leftovers:
                self._comment(f"  {proposal.secrecy.hide_seen(leftover)}", "")
        return "\n".join(self.lines)

    def _mapping(self, mapping: dict[str, Any], path: KeyPath) -> None:
        indent = "  " * (len(path) + 2)
        for key, value in mapping.items():
            here = (*path, key)
            self._comments(self.proposal.places_by_key.get(here, []), indent)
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
                    self._comment(self.proposal.secrecy.hide(comment), indent)

    def _doubts(self, path: KeyPath, indent: str) -> None:
        self.doubted.add(path)
        for doubt in self.proposal.doubts.get(path, []):
            self._comment(f"CHECK: {self.proposal.secrecy.hide_seen(doubt)}", indent)

    def _comment(self, text: str, indent: str) -> None:
        self.lines.append(
            f"{indent}# " + "".join(each if each.isprintable() or each in _JOINERS else " " for each in text)
        )
