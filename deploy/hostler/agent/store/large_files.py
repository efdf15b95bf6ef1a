"""Reads, writes and hashes large files, leaving the page cache to the live server."""

from __future__ import annotations

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Callable

from ...shared import disk
from ...shared.digests import hasher
from ...shared.failure import Failure
from ...shared.sizes import MIB

_BLOCK = 4096
# Left free on a disk, for the state and the logs of the servers that run meanwhile.
SPARE = 64 * MIB


def chunks(path: str, start: int = 0, stop: int | None = None, size: int = 8 * MIB) -> Iterator[memoryview]:
    """Reads past the page cache where the file system allows: a live server may be using all of it."""
    import mmap

    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)
    except OSError:
        descriptor = os.open(path, os.O_RDONLY)
    try:
        stop = os.fstat(descriptor).st_size if stop is None else stop
        # Direct reads need aligned memory, offsets and lengths.
        offset = start - start % _BLOCK
        buffer = memoryview(mmap.mmap(-1, min(size, (stop - offset) // _BLOCK * _BLOCK + _BLOCK)))
        while offset < stop and (count := _read(descriptor, buffer, offset)):
            yield buffer[max(start - offset, 0) : min(count, stop - offset)]
            offset += count
    finally:
        os.close(descriptor)


def _read(descriptor: int, buffer: memoryview, offset: int) -> int:
    try:
        return os.preadv(descriptor, [buffer], offset)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    # Some file systems open a file for direct reads, and then refuse them.
    fcntl.fcntl(descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) & ~os.O_DIRECT)
    return os.preadv(descriptor, [buffer], offset)


def drop_from_cache(path: str) -> None:
    with open(path, "rb") as file:
        os.fdatasync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Writer:
    """Writes a file from front to back, durably, keeping little of it in the page cache."""

    def __init__(self, path: str, offset: int = 0) -> None:
        self._path, self._unsynced = path, 0
        self._file = open(path, "ab")  # noqa: SIM115
        # A writer that was cut off may have added more since the offset was read.
        self._file.truncate(min(offset, self._file.tell()))

    def __enter__(self) -> Writer:
        return self

    def write(self, data: bytes | memoryview) -> None:
        try:
            self._unsynced += self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise Failure(f"Cannot write {self._path}: {error.strerror}. Make room, then apply again.") from None
        if self._unsynced > SPARE // 2:
            self._unsynced = 0
            drop_from_cache(self._path)
            disk.require_space(self._path, SPARE, "The rest of the file")

    def __exit__(self, *error: object) -> None:
        with suppress(OSError):  # A write that failed has been reported.
            self._file.close()
        drop_from_cache(self._path)


def digest_like(digest: str, path: str, on_bytes: Callable[[int], None] = lambda done: None) -> str:
    """Hashes a file with the algorithm of `digest`."""
    running, done = hasher(digest, os.path.getsize(path)), 0
    for chunk in chunks(path):
        running.update(chunk)
        done += len(chunk)
        on_bytes(done)
    return f"{digest.partition(':')[0]}:{running.hexdigest()}"
