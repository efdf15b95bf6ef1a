"""Fetches one file in parallel ranges, carrying on from wherever an earlier try stopped."""

from __future__ import annotations

import functools
import http.client
import threading
import time
from typing import TYPE_CHECKING, Callable, TypeVar

from ...shared import disk, http_ranges, http_retries
from ...shared.digests import hasher
from ...shared.failure import Failure
from ...shared.sizes import MIB
from . import large_files, partial
from .origins import Origin, TryAgain, Unavailable

if TYPE_CHECKING:
    from ...shared.types.files import WantedFile

T = TypeVar("T")
# Takes the bytes that the file has, and its size if that is known.
OnBytes = Callable[[int, "int | None"], None]

_CONNECTIONS = 16
_TRIES_TO_GET_THROUGH = 3
# Once a server has answered, a link that is down is waited for.
_PATIENCE_SECONDS = http_retries.PATIENCE_SECONDS
_PEER_PATIENCE_SECONDS = 45
# A small file does not repay many connections.
_PIECES_PER_CONNECTION = 4


class _Changed(Exception):
    """The server's file is not the one whose first pieces are here."""


def fetch(origin: Origin, file: WantedFile, blob: str, on_bytes: OnBytes, on_rehashed: OnBytes) -> None:
    """Gives the file its final name, `blob`, only if its hash is right. What came earlier is hashed again first."""
    heeds_validator = True
    while True:
        was_resumed = bool(partial.saved(blob))
        transfer = _Transfer(origin, file, blob, on_bytes, on_rehashed, heeds_validator)
        try:
            found = transfer.run()
        except _Changed:
            if heeds_validator:
                # Servers behind one name may disagree on a file's ETag, so from here on the hash decides.
                heeds_validator = False
                if not transfer.matches_what_came():
                    partial.discard(blob)
                continue
            found = "another size"
        if found == file["digest"]:
            return partial.seal(blob)
        partial.discard(blob)
        if not was_resumed:
            break
    raise (Unavailable if origin.is_peer else Failure)(
        f"What {origin.shown} sent has {found}, not {file['digest']}. It was discarded. "
        "If the file was changed on purpose, update its `sha256` or its pin."
    )


class _Transfer:
    def __init__(
        self,
        origin: Origin,
        file: WantedFile,
        blob: str,
        on_bytes: OnBytes,
        on_rehashed: OnBytes,
        heeds_validator: bool,
    ) -> None:
        self.origin, self.file, self.blob = origin, file, blob
        self.on_bytes, self.on_rehashed = on_bytes, on_rehashed
        self.heeds_validator = heeds_validator
        self.validators: dict[str, str] = partial.saved(blob).get("validators", {})
        self.last_heard: float | None = None
        self.paused_until = 0.0
        self.most_so_far = 0
        self.is_abandoned: Callable[[], bool] = lambda: False

    def run(self) -> str | None:
        size = self.file["size"]
        if size is not None and size <= MIB:
            return self._patiently(self._whole)
        # A cache that has lost the file may answer once without ranges. Ask again before discarding a partial file.
        tries = _TRIES_TO_GET_THROUGH if partial.saved(self.blob) else 1
        for _ in range(tries):
            if (found := self._patiently(self._size_if_it_has_ranges)) is not None:
                break
        if found is None:
            return self._patiently(self._whole)
        if size not in (None, found):
            raise Failure(f"{self.origin.shown} has {found:,} bytes, and its pin says {size:,}. Update the pin.")
        return self._in_pieces(partial.Partial(self.blob, self.file["digest"], found, self.validators))

    def matches_what_came(self) -> bool:
        def matches(start: int, sample: bytes) -> bool:
            with self.origin.open(start, start + len(sample)) as response:
                return response.status == 206 and response.read(len(sample)) == sample

        self.is_abandoned = lambda: False
        try:
            return all(self._patiently(functools.partial(matches, *each)) for each in partial.samples(self.blob))
        except Unavailable:
            raise
        except Failure:  # The file is now too short for the range.
            return False

    def _patiently(self, attempt: Callable[[], T]) -> T:
        # Time spent waiting for the hash or the disk does not count against the server.
        failures, began = 0, time.monotonic()
        while True:
            while (left := self.paused_until - time.monotonic()) > 0:
                time.sleep(left)
            try:
                return attempt()
            except TryAgain as error:
                cause, pause = str(error), error.pause
            except (OSError, http.client.HTTPException) as error:
                cause, pause = str(error) or type(error).__name__, None
            failures += 1
            now = time.monotonic()
            if pause is not None:
                self.last_heard = self.last_heard or now
                self.paused_until = max(self.paused_until, now + pause)
            patience = _PEER_PATIENCE_SECONDS if self.origin.is_peer else _PATIENCE_SECONDS
            if self.last_heard:
                is_hopeless = now - max(self.last_heard, began) > patience
            else:
                is_hopeless = failures == _TRIES_TO_GET_THROUGH
            if is_hopeless and self.last_heard and not self.origin.is_peer:
                # The origin was reachable and is down. Falling back to the controller would start the file over.
                raise Failure(f"{self.origin.shown} has stopped answering: {cause}. Apply again to carry on.")
            if is_hopeless or self.is_abandoned():
                raise Unavailable(f"Cannot download {self.origin.shown}: {cause}.")
            time.sleep(http_retries.own_pause(failures))

    def _size_if_it_has_ranges(self) -> int | None:
        with self.origin.open(0, 1) as response:
            self.last_heard = time.monotonic()
            return self._size_of_whole(response, 0)

    def _size_of_whole(self, response: http.client.HTTPResponse, start: int) -> int | None:
        size = http_ranges.size_of_whole(response.status, response.headers.get("Content-Range", ""), start)
        if size is None:
            return None
        validator = response.headers.get("ETag") or response.headers.get("Last-Modified") or ""
        if self.heeds_validator and self.validators.setdefault(self.origin.shown, validator) != validator:
            raise _Changed
        return size

    def _whole(self) -> str:
        """A small file, or one from a server with no ranges, which can only be started over."""
        partial.discard(self.blob)
        with self.origin.open(0, None) as response:
            size = self.file["size"] if response.length is None else response.length
            disk.require_space(self.blob, (size or 0) + large_files.SPARE, "The download")
            running, done = hasher(self.file["digest"], size or 0), 0
            with large_files.Writer(f"{self.blob}.part") as file:
                while chunk := response.read(MIB):
                    file.write(chunk)
                    running.update(chunk)
                    done += len(chunk)
                    if done > self.most_so_far:
                        self.most_so_far, self.last_heard = done, time.monotonic()
                    self.on_bytes(done, size)
                    if self.file["size"] is not None and done > self.file["size"]:
                        break
            if response.length and not chunk:
                raise TryAgain("the connection closed early")
        return f"{self.file['digest'].partition(':')[0]}:{running.hexdigest()}"

    def _in_pieces(self, part: partial.Partial) -> str | None:
        waiting = iter([index for index in range(len(part.filled)) if part.span(index)[0] < part.span(index)[1]])
        self.is_abandoned = lambda: part.error is not None

        def fetch_pieces() -> None:
            buffer = memoryview(bytearray(min(part.piece // 16, MIB // 2)))
            for index in waiting:
                part.await_turn(index)
                self._patiently(functools.partial(self._piece, part, index, buffer))

        def guarded(work: Callable[[], None]) -> None:
            try:
                work()
            except Exception as error:
                part.fail(error)

        connections = min(_CONNECTIONS, len(part.filled) // _PIECES_PER_CONNECTION + 1)
        works = [part.keep_hashing, part.keep_saving, *[fetch_pieces] * connections]
        threads = [threading.Thread(target=guarded, args=(work,), daemon=True) for work in works]
        try:
            disk.require_space(self.blob, part.size - part.done + large_files.SPARE, "The download")
            for thread in threads:
                thread.start()
            for thread in threads:
                while thread.is_alive():
                    if part.hashed < part.resumes_at:
                        self.on_rehashed(part.hashed, part.resumes_at)
                    else:
                        self.on_bytes(part.done, part.size)
                    thread.join(0.25)
        finally:
            found = part.close()
        if part.error and found is None:
            raise part.error
        return found

    def _piece(self, part: partial.Partial, index: int, buffer: memoryview) -> None:
        start, stop = part.span(index)
        with self.origin.open(start, stop) as response:
            size = self._size_of_whole(response, start)
            if size is None:
                raise TryAgain("it stopped answering with ranges")
            if size != part.size:
                raise _Changed
            while start < stop:
                count = response.readinto(buffer[: stop - start])
                if not count:
                    raise TryAgain("the connection closed early")
                self.last_heard = time.monotonic()
                part.write(start, buffer[:count])
                start += count
