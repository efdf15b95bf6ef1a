"""Parses the header of one GGUF file."""

from __future__ import annotations

import math
import struct
from typing import Any, NamedTuple

from .files import MOST_HEADER_BYTES, Defect, Files

MAGIC = b"GGUF"
# The name, the values in a block and its bytes. Engines have private types too, whose sizes are not known.
TENSOR_TYPES = {
    0: ("F32", 1, 4),
    1: ("F16", 1, 2),
    30: ("BF16", 1, 2),
    28: ("F64", 1, 8),
    24: ("I8", 1, 1),
    25: ("I16", 1, 2),
    26: ("I32", 1, 4),
    27: ("I64", 1, 8),
    2: ("Q4_0", 32, 18),
    3: ("Q4_1", 32, 20),
    6: ("Q5_0", 32, 22),
    7: ("Q5_1", 32, 24),
    8: ("Q8_0", 32, 34),
    10: ("Q2_K", 256, 84),
    11: ("Q3_K", 256, 110),
    12: ("Q4_K", 256, 144),
    13: ("Q5_K", 256, 176),
    14: ("Q6_K", 256, 210),
    16: ("IQ2_XXS", 256, 66),
    17: ("IQ2_XS", 256, 74),
    18: ("IQ3_XXS", 256, 98),
    19: ("IQ1_S", 256, 50),
    20: ("IQ4_NL", 32, 18),
    21: ("IQ3_S", 256, 110),
    22: ("IQ2_S", 256, 82),
    23: ("IQ4_XS", 256, 136),
    29: ("IQ1_M", 256, 56),
    34: ("TQ1_0", 256, 54),
    35: ("TQ2_0", 256, 66),
    39: ("MXFP4", 32, 17),
}
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_FIRST_READ = 1 << 20
_MOST_ENTRIES = 1 << 18
_MOST_STRINGS = 1 << 22
# Enough for a value per layer. Longer arrays are the tokenizer's.
_LONGEST_KEPT_ARRAY = 1024
_MOST_DIMENSIONS = 8


class Tensor(NamedTuple):
    name: str
    type: int
    # Up to the next tensor, so it holds for a type that is not known.
    size: int


class Header(NamedTuple):
    values: dict[str, Any]
    tensors: list[Tensor]


class _Cursor:
    def __init__(self, files: Files, name: str) -> None:
        self.files, self.name = files, name
        self.data = files.read(name, 0, _FIRST_READ)
        self.at = 0
        self.order = "<"
        self.strings = 0

    def skip(self, length: int) -> int:
        start = self.at
        self.at += length
        if self.at > len(self.data):
            self._grow()
        return start

    def _grow(self) -> None:
        size = self.files.sizes[self.name]
        if self.at > size:
            raise Defect("cut", f"{self.name} ends after {size} bytes, inside its header")
        if self.at > MOST_HEADER_BYTES:
            raise self.too_large()
        end = min(max(self.at, 4 * len(self.data)), MOST_HEADER_BYTES)
        self.data += self.files.read(self.name, len(self.data), end - len(self.data))

    def too_large(self) -> Defect:
        return Defect("unread", f"the header of {self.name} is larger than Hostler reads")

    def malformed(self, what: str) -> Defect:
        return Defect("malformed", f"the header of {self.name} has {what}")

    def unpack(self, layout: str) -> tuple[Any, ...]:
        start = self.skip(struct.calcsize(self.order + layout))
        return struct.unpack_from(self.order + layout, self.data, start)

    def text(self) -> str:
        start = self.skip(self.unpack("Q")[0])
        return self.data[start : self.at].decode(errors="replace")

    def value(self, kind: int) -> Any:
        if kind == _STRING:
            return self.text()
        if kind == _ARRAY:
            return self._array(*self.unpack("IQ"))
        return self.unpack(self._scalar(kind))[0]

    def _scalar(self, kind: int) -> str:
        if kind not in _SCALARS:
            raise self.malformed(f"a value of the unknown type {kind}")
        return _SCALARS[kind]

    def _array(self, kind: int, count: int) -> list[Any] | range:
        """What is not kept comes back as a range of its length."""
        if kind == _STRING:
            self._skip_strings(count)
        elif count <= _LONGEST_KEPT_ARRAY:
            return list(self.unpack(f"{count}{self._scalar(kind)}"))
        else:
            self.skip(count * struct.calcsize(self.order + self._scalar(kind)))
        return range(count)

    def _skip_strings(self, count: int) -> None:
        self.strings += count
        if self.strings > _MOST_STRINGS:
            raise self.too_large()
        length_at = struct.Struct(self.order + "Q").unpack_from
        for _ in range(count):
            start = self.skip(8)
            self.skip(length_at(self.data, start)[0])


def read(files: Files, name: str) -> Header | None:
    """None for a file that is no GGUF. One that is cut after its header is noted, and still described."""
    cursor = _Cursor(files, name)
    if not cursor.data.startswith(MAGIC):
        return None
    cursor.skip(len(MAGIC))
    (version,) = cursor.unpack("I")
    if version & 0xFFFF == 0:
        cursor.order, version = ">", int.from_bytes(version.to_bytes(4, "little"), "big")
    if version < 2:
        raise cursor.malformed(f"version {version}, which engines no longer load")
    if version > 3:
        raise Defect("unread", f"{name} is GGUF version {version}, which Hostler does not know")
    tensor_count, value_count = cursor.unpack("QQ")
    if max(tensor_count, value_count) > _MOST_ENTRIES:
        raise cursor.too_large()
    values = {}
    for _ in range(value_count):
        key = cursor.text()
        values[key] = cursor.value(cursor.unpack("I")[0])
    places = sorted(_place(cursor) for _ in range(tensor_count))
    alignment = values.get("general.alignment", 32)
    if type(alignment) is not int or alignment < 1:
        raise cursor.malformed("an alignment that is not a positive number")
    start, size = cursor.at + -cursor.at % alignment, files.sizes[name]
    needed = max((start + offset + least for offset, least, _, _ in places), default=0)
    if needed > size:
        files.note("cut", f"{name} has {size} bytes, and its tensors need at least {needed}")
    room = max(size - start, 0)
    edges = [*(min(place[0], room) for place in places), room]
    return Header(values, [Tensor(place[2], place[3], edges[n + 1] - edges[n]) for n, place in enumerate(places)])


def _place(cursor: _Cursor) -> tuple[int, int, str, int]:
    """A tensor's offset, the least that it can take, its name and its type."""
    name = cursor.text()
    (dimensions,) = cursor.unpack("I")
    if dimensions > _MOST_DIMENSIONS:
        raise cursor.malformed(f"a tensor of {dimensions} dimensions")
    *shape, kind, offset = cursor.unpack(f"{dimensions}QIQ")
    count = math.prod(shape)
    least = count // TENSOR_TYPES[kind][1] * TENSOR_TYPES[kind][2] if kind in TENSOR_TYPES else min(count, 1)
    return offset, least, name, kind
