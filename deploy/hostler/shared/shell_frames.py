"""How a shell's streams, its window's size and its exit code share one connection."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Callable

# To the host. An empty INPUT is the end of the input, and SIZE is a `winsize`.
INPUT, SIZE = b"i", b"s"
# To the controller. EXIT has one byte.
OUTPUT, ERRORS, EXIT = b"o", b"e", b"x"
CHUNK_BYTES = 1 << 16
_HEAD = struct.Struct(">cI")


def packed(kind: bytes, data: bytes) -> bytes:
    return _HEAD.pack(kind, len(data)) + data


def window(lines: int, columns: int) -> bytes:
    return struct.pack("<4H", lines, columns, 0, 0)


def unpacked(read: Callable[[int], bytes], unread: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
    """Each frame's kind and data, until `read` gives nothing."""
    while True:
        if len(unread) >= _HEAD.size:
            kind, size = _HEAD.unpack_from(unread)
            if len(unread) >= (end := _HEAD.size + size):
                yield kind, unread[_HEAD.size : end]
                unread = unread[end:]
                continue
        if not (more := read(CHUNK_BYTES)):
            return
        unread += more
