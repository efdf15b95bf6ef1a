"""A partly downloaded file. Its pieces arrive in any order, and it is hashed and synced as they do."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from typing import Any

from ...shared import disk, documents
from ...shared.digests import hasher
from ...shared.failure import Failure
from ...shared.sizes import MIB
from . import large_files

# How far downloads may run ahead of the hash. Those pieces wait in the page cache.
_PIECES_AHEAD = 24
# Saved progress is counted by piece, so changing these would spoil downloads that an earlier version began.
_PIECES_PER_FILE, _SMALLEST_PIECE, _LARGEST_PIECE = 64, MIB, 32 * MIB
_SAMPLES, _SAMPLE_BYTES = 8, 4096


def _clamp(value: int, least: int, most: int) -> int:
    return max(least, min(value, most))


def discard(blob: str) -> None:
    for suffix in (".part.json", ".part"):
        disk.remove(blob + suffix)


def saved(blob: str) -> dict[str, Any]:
    """What an earlier try noted: `size`, `validators`, and the bytes that each piece has in `filled`."""
    with suppress(Failure):
        if os.path.exists(f"{blob}.part"):
            return documents.load(f"{blob}.part.json") or {}
    return {}


def piece_size(size: int) -> int:
    return _clamp(size // _PIECES_PER_FILE, _SMALLEST_PIECE, _LARGEST_PIECE)


def samples(blob: str) -> list[tuple[int, bytes]]:
    """A few stretches from all over what has come, with their offsets."""
    earlier = saved(blob)
    begun = [(index, length) for index, length in enumerate(earlier.get("filled", [])) if length]
    found = []
    for index, length in begun[:: len(begun) // _SAMPLES + 1]:
        start = index * piece_size(earlier["size"])
        found.append((start, b"".join(large_files.chunks(f"{blob}.part", start, start + min(length, _SAMPLE_BYTES)))))
    return found


def seal(blob: str) -> None:
    # Renamed first, so that a crash cannot leave a read-only `.part` file.
    disk.rename(f"{blob}.part", blob)
    os.chmod(blob, 0o444)
    disk.remove(f"{blob}.part.json")


class Partial:
    def __init__(self, blob: str, digest: str, size: int, validators: dict[str, str]) -> None:
        self.blob, self.digest, self.size, self.validators = blob, digest, size, validators
        self.piece = piece_size(size)
        earlier = saved(blob)
        pieces = -(-size // self.piece)
        self.filled: list[int] = earlier["filled"] if earlier.get("size") == size else [0] * pieces
        self._lock = threading.RLock()
        # One for each kind of waiter, or every chunk would wake every thread.
        self._to_hash, self._to_save, self._to_fetch = (threading.Condition(self._lock) for _ in range(3))
        self.error: Exception | None = None
        self.done = self.durable = sum(self.filled)
        self.hashed = 0
        lacking = (start for start, stop in map(self.span, range(pieces)) if start < stop)
        self.resumes_at = next(lacking, size)
        # At most this much is lost to a crash, and waits in the page cache to be written.
        self._window = _clamp(size // 24, 4 * MIB, 512 * MIB)
        self._hash = hasher(digest, size)
        self._file = os.open(f"{blob}.part", os.O_RDWR | os.O_CREAT | (0 if self.done else os.O_TRUNC), 0o644)

    def span(self, index: int) -> tuple[int, int]:
        """What a piece still lacks."""
        start = index * self.piece
        return start + self.filled[index], min(start + self.piece, self.size)

    def write(self, offset: int, data: memoryview) -> None:
        """`data` continues one piece. Waits while the disk or the hash is far behind."""
        try:
            written = 0
            while written < len(data):
                written += os.pwrite(self._file, data[written:], offset + written)
        except OSError as error:
            raise Failure(f"Cannot write {self.blob}.part: {error.strerror}. Make room, then apply again.") from None
        with self._lock:
            index = offset // self.piece
            self.filled[index] += len(data)
            self.done += len(data)
            if index == self.hashed // self.piece:
                self._to_hash.notify()
            if self._is_save_due():
                self._to_save.notify()
            self._to_fetch.wait_for(
                lambda: self.error or self.done == self.size or self.done - self.durable < self._window
            )
        self._raise_error()

    def await_turn(self, index: int) -> None:
        with self._lock:
            self._to_fetch.wait_for(lambda: self.error or index - _PIECES_AHEAD <= self.hashed // self.piece)
        self._raise_error()

    def fail(self, error: Exception) -> None:
        with self._lock:
            self.error = self.error or error
            self._wake_all()

    def _wake_all(self) -> None:
        for waiters in (self._to_hash, self._to_save, self._to_fetch):
            waiters.notify_all()

    def _raise_error(self) -> None:
        if self.error:
            raise self.error

    def keep_hashing(self) -> None:
        # An earlier try's bytes are read past the page cache, as they may be far more than it holds.
        if self.resumes_at:
            for chunk in large_files.chunks(f"{self.blob}.part", 0, self.resumes_at):
                self._raise_error()
                self._add_to_hash(chunk)
        buffer = memoryview(bytearray(min(MIB, self.size)))
        while self.hashed < self.size:
            index = self.hashed // self.piece
            with self._lock:
                while not self.error and self.span(index)[0] <= self.hashed:
                    self._to_hash.wait()
            self._raise_error()
            ready = min(self.span(index)[0] - self.hashed, len(buffer))
            count = os.preadv(self._file, [buffer[:ready]], self.hashed)
            if not count:
                discard(self.blob)
                raise Failure(f"{self.blob}.part was cut short by something else. Apply again.")
            self._add_to_hash(buffer[:count])

    def _add_to_hash(self, data: memoryview) -> None:
        self._hash.update(data)
        with self._lock:
            before, self.hashed = self.hashed, self.hashed + len(data)
            if self.hashed == self.size or self.hashed // self.piece > before // self.piece:
                self._wake_all()

    def _is_save_due(self) -> bool:
        return self.done - self.durable >= self._window // 2

    def keep_saving(self) -> None:
        while self.hashed < self.size:
            with self._lock:
                self._to_save.wait_for(lambda: self.error or self.hashed == self.size or self._is_save_due(), 2)
            self._raise_error()
            if self.hashed < self.size:
                self._save()

    def _save(self) -> None:
        with self._lock:
            filled, done, hashed = list(self.filled), self.done, self.hashed
        if done > self.durable:
            os.fdatasync(self._file)
            documents.save(
                f"{self.blob}.part.json", {"size": self.size, "validators": self.validators, "filled": filled}
            )
        self._leave_cache(hashed)
        # Something else may be filling the disk, and a live server needs some of it.
        disk.require_space(
            self.blob, min(self.size - done, self._window) + large_files.SPARE, "The rest of the download"
        )
        with self._lock:
            self.durable = done
            self._to_fetch.notify_all()

    def _leave_cache(self, length: int) -> None:
        """The page cache belongs to the live server, which may be reading its weights through it."""
        if length:
            os.posix_fadvise(self._file, 0, length, os.POSIX_FADV_DONTNEED)

    def close(self) -> str | None:
        """The digest, if all of the file has come."""
        try:
            if self.hashed < self.size:
                if os.path.exists(f"{self.blob}.part"):
                    with suppress(Failure, OSError):
                        self._save()
                return None
            os.fdatasync(self._file)
            self._leave_cache(self.size)
            return f"{self.digest.partition(':')[0]}:{self._hash.hexdigest()}"
        finally:
            os.close(self._file)
