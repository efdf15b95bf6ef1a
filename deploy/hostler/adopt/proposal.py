"""The service that `adopt` proposes, with doubts for the user to review and the lines that were not carried over."""

from collections.abc import Sequence
from typing import Any

from ..config.problems import KeyPath
from .secrecy import Secrecy
from .words import Place


class Proposal:
    def __init__(self) -> None:
        self.name = ""
        self.rootful = False
        self.service: dict[str, Any] = {}
        self.places_by_key: dict[KeyPath, list[Place]] = {}
        self.doubts: dict[KeyPath, list[str]] = {}
        # Comments that need no review.
        self.notes: dict[KeyPath, list[str]] = {}
        self.leftovers: list[str] = []
        self.places: list[Place] = []
        # The file's variables that have no value here, and whose default was taken.
        self.defaulted: list[str] = []
        self.secrecy = Secrecy()
        # Those of the file's other services.
        self.taken_ports: set[str] = set()

    def fork(self) -> "Proposal":
        """For one of a file's containers. What is in doubt about the file so far is in doubt about it too."""
        other = Proposal()
        other.secrecy, other.taken_ports = self.secrecy, self.taken_ports
        other.doubts = {path: list(texts) for path, texts in self.doubts.items()}
        return other

    def add_place(self, name: str, comments: Sequence[str] = ()) -> Place:
        self.places.append(Place(name, list(comments)))
        return self.places[-1]

    def put(self, path: tuple[str, ...], value: Any, places: Sequence[Place] = ()) -> None:
        self._parent(path)[path[-1]] = value
        self.places_by_key.setdefault(path, []).extend(places)

    def keep(self, section: str, key: str, line: str, places: Sequence[Place]) -> None:
        """Passes a line through `unit:`."""
        path = ("unit", section, key)
        self.put(path, [*self._parent(path).get(key, []), line], places)

    def doubt(self, path: KeyPath, text: str) -> None:
        if text not in self.doubts.setdefault(path, []):
            self.doubts[path].append(text)

    def note(self, path: KeyPath, text: str) -> None:
        self.notes.setdefault(path, []).append(text)

    def leave(self, places: Sequence[Place], what: str, why: str) -> None:
        """`what` is a name and never a value, which could be a credential that nothing recognises."""
        line = ": ".join([*(place.name for place in places[:1]), what, why])
        if line not in self.leftovers:
            self.leftovers.append(line)

    def _parent(self, path: tuple[str, ...]) -> dict[str, Any]:
        parent = self.service
        for key in path[:-1]:
            parent = parent.setdefault(key, {})
        return parent
