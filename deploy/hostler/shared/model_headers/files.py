"""What the header readers read from, and what they find wrong."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from ..types.models import ModelFacts

MOST_HEADER_BYTES = 64 << 20
MOST_PARTS = 4096
_POINTER = b"version https://git-lfs.github.com/spec/"
_MOST_POINTER_BYTES = 1024
_PART = re.compile(r"(?P<stem>.*)-\d{5}-of-(?P<parts>\d{5})(?P<suffix>\.\w+)")


class Defect(Exception):
    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind
        self.detail = detail


class Files:
    """`fetch` takes a name, an offset and a length. With `frugal`, each call is a request, so shards are sampled."""

    def __init__(self, sizes: dict[str, int], fetch: Callable[[str, int, int], bytes], frugal: bool = False) -> None:
        self.sizes = sizes
        self.defects: list[list[str]] = []
        self._fetch = fetch
        self._frugal = frugal

    def note(self, kind: str, detail: str) -> None:
        if (defect := [kind, printable(detail, 400)]) not in self.defects:
            self.defects.append(defect)

    def read(self, name: str, start: int, length: int) -> bytes:
        """Less than `length` only at the end of the file."""
        length = min(length, self.sizes[name] - start)
        data = self._fetch(name, start, length) if length > 0 else b""
        if len(data) < length:
            raise Defect("cut", f"{name} ends after {start + len(data)} of its {self.sizes[name]} bytes")
        if start == 0 and data.startswith(_POINTER):
            raise Defect("pointer", f"{name} is a Git LFS pointer, not the file itself")
        return data

    def attempt(self, reader: Callable[[Files, str], Any], name: str) -> Any:
        """None for a file with a defect, which is noted."""
        try:
            return reader(self, name)
        except Defect as defect:
            self.note(defect.kind, defect.detail)
            return None

    def document(self, name: str) -> Any:
        return self.attempt(_document, name) if name in self.sizes else None

    def look_for_pointer(self, name: str) -> None:
        if self.sizes.get(name, _MOST_POINTER_BYTES) < _MOST_POINTER_BYTES:
            self.attempt(lambda files, name: files.read(name, 0, len(_POINTER)), name)

    def present(self, names: list[str]) -> list[str]:
        if missing := [name for name in names if name not in self.sizes]:
            others = f", and so are {len(missing) - 1} more of {len(names)}" if missing[1:] else ""
            self.note("missing", f"{missing[0]} is missing{others}")
        return [name for name in names if name in self.sizes]

    def sample(self, names: list[str]) -> list[str]:
        return [names[0], names[len(names) // 2], names[-1]] if self._frugal and len(names) > 3 else names

    def extrapolate(self, names: list[str], measured: dict[str, int]) -> int:
        """A sum over all shards. Those not read count like the middle one, since the outer ones hold embeddings."""
        middle = names[len(names) // 2] if names else ""
        unread = sum(self.sizes[name] for name in names if name not in measured)
        return sum(measured.values()) + unread * measured.get(middle, 0) // (self.sizes.get(middle) or 1)


def _document(files: Files, name: str) -> Any:
    if files.sizes[name] > MOST_HEADER_BYTES:
        raise Defect("unread", f"{name} is larger than the {MOST_HEADER_BYTES >> 20} MiB that Hostler reads")
    return parse_json(files.read(name, 0, files.sizes[name]), name)


def parse_json(data: bytes, what: str) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise Defect("malformed", f"{what} is not valid JSON") from None


def parts_of(name: str) -> list[str]:
    """All the files of a set that is named like model-00001-of-00003.gguf."""
    part = _PART.fullmatch(name)
    if part is None or not 0 < int(part["parts"]) <= MOST_PARTS:
        return [name]
    return [f"{part['stem']}-{n:05}-of-{part['parts']}{part['suffix']}" for n in range(1, int(part["parts"]) + 1)]


def printable(text: str, most: int = 100) -> str:
    """Text from a stranger's file ends up on the operator's terminal."""
    return "".join(character if character.isprintable() else "?" for character in text[:most])


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def listing(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def word(value: Any) -> str | None:
    return printable(value) if value and isinstance(value, str) else None


def positive(*values: Any) -> int:
    """The first that is a plausible count, or 0."""
    return next((int(value) for value in values if type(value) in (int, float) and 1 <= value < 1 << 40), 0)


def reasons(template: str) -> bool:
    return any(mark in template for mark in ("<think>", "[THINK]", "<|channel|>", "thinking", "reasoning"))


def blank_facts() -> ModelFacts:
    return {
        "format": "unknown",
        "architecture": None,
        "kind": None,
        "reasons": False,
        "quantisation": None,
        "dtype": None,
        "context_length": None,
        "weight_bytes": 0,
        "expert_bytes": 0,
        "shape": {},
        "verifier": None,
        "custom_code": False,
        "defects": [],
    }
