"""Fills the store from a host that shares, or else from the files' origins."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from ...shared import disk, store_paths
from ...shared.meter import Meter
from ...shared.sizes import MIB
from . import blobs, download, large_files, origins, weights
from .origins import Origin, Unavailable

if TYPE_CHECKING:
    from ...shared.types.files import Peer, WantedFile
    from ...shared.types.progress import Progress

# A file above this has enough connections by itself.
_SMALL_BYTES = 16 * MIB
_SMALL_FILES_AT_ONCE = 8


class Fetcher:
    def __init__(self, store: str, token: str | None, peer: Peer | None, progress: Progress) -> None:
        self._store, self._token, self._peer, self._progress = store, token, peer, progress
        # Why the peer (True) or the origin (False) was unavailable. It is not tried for later files.
        self._unavailable: dict[bool, str] = {}

    def fetch(self, label: str, files: list[WantedFile]) -> dict[str, str]:
        """Returns the reason, by digest, for each file that this host cannot get."""
        by_digest = {file["digest"]: file for file in files}
        if not by_digest:
            return {}
        lacking = sum(
            max((file["size"] or 0) - weights.partly_here(self._blob(file)), 0) for file in by_digest.values()
        )
        disk.require_space(f"{self._store}/blobs", lacking + large_files.SPARE, f"Staging {label}")
        self._at_peer = origins.reach_peer(self._peer) if self._peer else None
        if self._peer and not self._at_peer:
            self._progress("note", f"{self._peer['name']} cannot be reached on port {self._peer['port']}")
        self._opener = origins.opener_for_origins()
        self._meter = Meter(
            "download", label, {digest: file["size"] for digest, file in by_digest.items()}, self._progress
        )
        self._fetched: dict[str, str] = {}
        small = [file for file in by_digest.values() if file["size"] is not None and file["size"] < _SMALL_BYTES]
        large = [file for file in by_digest.values() if file["size"] is None or file["size"] >= _SMALL_BYTES]
        try:
            with ThreadPoolExecutor(_SMALL_FILES_AT_ONCE) as pool:
                reasons = list(pool.map(self._one, small))
            reasons += map(self._one, large)
        finally:
            weights.note_verified(self._fetched)
        return {file["digest"]: why for file, why in zip(small + large, reasons) if why}

    def _blob(self, file: WantedFile) -> str:
        return store_paths.blob_file(self._store, file["digest"])

    def _one(self, file: WantedFile) -> str | None:
        blob = self._blob(file)
        with blobs.locked(blob):
            # Staging has removed any wrong blob, so one that exists now was just fetched by another job.
            if os.path.isfile(blob):
                self._fetched[blob] = file["digest"]
                return None
            for origin in self._origins(file):
                try:
                    if origin.is_peer not in self._unavailable:
                        rehashing = Meter("verify", "what had come", {}, self._progress).of(blob)
                        download.fetch(origin, file, blob, self._meter.of(file["digest"]), rehashing)
                        self._fetched[blob] = file["digest"]
                        return None
                except Unavailable as failure:
                    self._unavailable[origin.is_peer] = failure.message
        return " ".join(self._unavailable.values()) or "It is on the controller."

    def _origins(self, file: WantedFile) -> list[Origin]:
        found = [Origin(file["url"], self._token, self._opener)] if file["url"] else []
        if self._peer and self._at_peer:
            address, opener = self._at_peer
            found.insert(0, Origin(f"{address}/{file['digest']}", self._peer["token"], opener, is_peer=True))
        return found
