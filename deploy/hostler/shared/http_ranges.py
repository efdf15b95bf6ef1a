"""Asking a web server for a part of a file, with whichever HTTP client."""

from __future__ import annotations

import re


def request_headers(start: int, stop: int | None) -> dict[str, str]:
    """`stop` is the first byte that is not wanted, or None for the file's end. Offsets hold only if uncompressed."""
    headers = {"User-Agent": "hostler", "Accept-Encoding": "identity"}
    if start or stop:
        headers["Range"] = f"bytes={start}-{stop - 1 if stop else ''}"
    return headers


def size_of_whole(status: int, content_range: str, start: int) -> int | None:
    """None unless the answer is a range that begins at `start`."""
    span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", content_range)
    return int(span[2]) if status == 206 and span and int(span[1]) == start else None
