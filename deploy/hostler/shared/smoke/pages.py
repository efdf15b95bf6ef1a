"""The smoke check of any other server, such as an exporter or a chat page: one path answers."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from ..failure import Failure
from .exchanges import MOST_BYTES, Loading, NotReady, Refused, Transport, excerpt
from .figures import timed

if TYPE_CHECKING:
    from ..types.releases import Checks, Figures


def page(transport: Transport, checks: Checks) -> Figures:
    sent, path = time.monotonic(), checks.get("path", "/")
    status, text = fetch(transport, path, checks["timeout"])
    if (checks["expect"] or "").casefold() not in text.casefold():
        raise Failure(f"{path} does not contain {checks['expect']!r}: {excerpt(text)}")
    return timed(f"{path} answers {status}", sent)


def fetch(transport: Transport, path: str, timeout: float) -> tuple[int, str]:
    """A redirect will do, as to a page for logging in. Only the start of a long answer is read."""
    body = bytearray()
    try:
        status, pieces = transport(path, None, timeout)
        for piece in pieces:
            body += piece
            if len(body) > MOST_BYTES:
                break
    except OSError as error:
        raise NotReady(f"{path} gave no answer: {error}") from None
    text = body.decode(errors="replace")
    if status >= 400:
        message = Refused(path, status, text).message
        if status >= 500 or status == 429:
            raise Loading(message)
        raise Failure(f"{message} Set `smoke.path` to a path that it serves.")
    return status, text
