"""Writes the draft as YAML, with each comment above the key that came of its line."""

from typing import Any

from ..config.problems import KeyPath
from ..config.schema import Service
from ..config.yaml_writer import flow
from .draft import Draft
from .words import Origin

BY_NAME = ("args", "env", "secrets", "files", "adapters", "tuning")
# Emoji and some scripts need these, which do not count as printable.
_JOINERS = "\u200c\u200d"


def text(draft: Draft) -> str:
    return _Writer(draft).text()


def _pruned(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    items = {key: _pruned(item) for key, item in value.items()}
    return {key: item for key, item in items.items() if item not in ({}, [])}


class _Writer:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.lines: list[str] = []
        self.written: set[Origin] = set()
        self.doubted: set[KeyPath] = set()

    def text(self) -> str:
        draft, data = self.draft, _pruned(self.draft.service)
        # What a file says before its first line is about all of it.
        self._comments(draft.origins[:1], "")
        self.lines += [*(["rootful: true"] if draft.rootful else []), "services:"]
        self._doubts((), "  ")
        self.lines.append(f"  {flow(draft.name)}:")
        self._mapping({key: data[key] for key in Service.model_fields if key in data}, ())
        for path in [path for path in draft.doubts if path not in self.doubted]:
            self._doubts(path, "    ")
        if others := [origin for origin in draft.origins if origin.comments and origin not in self.written]:
            self.lines += ["", "# Other comments:"]
            for origin in others:
                for comment in origin.comments:
                    self._comment(f"  {origin.place}: {draft.secrecy.hide(comment)}", "")
        if draft.leftovers:
            self.lines += ["", "# Not carried over:"]
            for leftover in draft.leftovers:
                self._comment(f"  {draft.secrecy.hide_seen(leftover)}", "")
        return "\n".join(self.lines)

    def _mapping(self, mapping: dict[str, Any], path: KeyPath) -> None:
        indent = "  " * (len(path) + 2)
        for key, value in mapping.items():
            here = (*path, key)
            self._comments(self.draft.sources.get(here, []), indent)
            self._doubts(here, indent)
            if isinstance(value, dict) and (here[0] == "unit" or (not path and key in BY_NAME)):
                self.lines.append(f"{indent}{flow(key)}:")
                self._mapping(value, here)
            elif here[0] == "unit" and len(value) > 1:
                self.lines += [f"{indent}{flow(key)}:", *(f"{indent}  - {flow(line)}" for line in value)]
            else:
                self.lines.append(f"{indent}{flow(key)}: {flow(value[0] if here[0] == 'unit' else value)}")

    def _comments(self, origins: list[Origin], indent: str) -> None:
        for origin in origins:
            if origin not in self.written:
                self.written.add(origin)
                for comment in origin.comments:
                    self._comment(self.draft.secrecy.hide(comment), indent)

    def _doubts(self, path: KeyPath, indent: str) -> None:
        self.doubted.add(path)
        for doubt in self.draft.doubts.get(path, []):
            self._comment(f"CHECK: {self.draft.secrecy.hide_seen(doubt)}", indent)

    def _comment(self, text: str, indent: str) -> None:
        self.lines.append(
            f"{indent}# " + "".join(each if each.isprintable() or each in _JOINERS else " " for each in text)
        )
