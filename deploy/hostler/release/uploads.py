"""Lists and hashes files on the controller. An apply remembers the hashes, so that a check reads no weights."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import Invalid
from ..shared import disk
from ..shared.failure import Failure

_FORMAT = 1


def listing(top: Path) -> dict[str, Path]:
    if top.is_file():
        return {top.name: top}
    found = {}
    for folder, folders, names in os.walk(top, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found.update({str((Path(folder) / name).relative_to(top)): Path(folder) / name for name in names})
    return found


class Hashes:
    def __init__(self, trust_cache: bool = True) -> None:
        self._path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hostler/uploads.json"
        self._known: dict[str, Any] | None = None if trust_cache else {}
        self._grown = False

    def of(self, path: Path) -> str:
        if self._known is None:
            self._known = self._read()
        try:
            key, stamp = str(path.resolve()), [*(disk.stamp(str(path)) or []), path.stat().st_ctime_ns]
            if self._known.get(key, {}).get("stamp") != stamp:
                with open(path, "rb") as file:
                    self._known[key] = {"stamp": stamp, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
                self._grown = True
        except OSError as error:
            raise Invalid(f"{path} cannot be read: {error.strerror}.") from None
        return f"sha256:{self._known[key]['sha256']}"

    def _read(self) -> dict[str, Any]:
        """It is only a cache, so one that is damaged or newer counts as empty."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            document = json.loads(self._path.read_bytes())
            if document["format"] == _FORMAT:
                return dict(document["files"])
        return {}

    def save(self) -> None:
        if self._grown:
            with suppress(OSError, Failure):
                disk.write(str(self._path), json.dumps({"format": _FORMAT, "files": self._known}))
