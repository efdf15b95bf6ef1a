"""The smoke check's requests, each with a limit on its time and its size."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, Callable, Optional

from .. import excerpts
from ..failure import Failure

# Takes a path, a body or None, and a time limit for all of the answer. Gives the status and the body's pieces.
# Raises OSError, and what `Patience` does.
Transport = Callable[[str, Optional[bytes], float], tuple[int, Iterator[bytes]]]

BOUNDARY = "hostler-form-boundary"
MOST_BYTES = 4 << 20


class Refused(Failure):
    """The server answers with an error."""

    def __init__(self, path: str, status: int, body: str) -> None:
        super().__init__(f"{path} answered {status}: {excerpt(body)}")
        self.status = status


class NotReady(Failure):
    """The server is not there yet, or takes too long."""


class TurnedAway(NotReady):
    """The server asks to be tried later."""


class Loading(TurnedAway):
    """The server says that it is loading, which some also say when their queue is full."""


def fetch_json(transport: Transport, path: str, timeout: float, request: object = None) -> Any:
    """A request that is bytes is sent as it is."""
    sent = request if request is None or isinstance(request, bytes) else json.dumps(request).encode()
    body = b"".join(exchange(transport, path, sent, timeout))
    try:
        return json.loads(body)
    except ValueError:
        raise Failure(f"{path} did not answer with JSON: {excerpt(body.decode(errors='replace'))}") from None


def exchange(transport: Transport, path: str, body: bytes | None, timeout: float) -> Iterator[bytes]:
    """The pieces of a successful answer."""
    size, error_body = 0, b""
    try:
        status, pieces = transport(path, body, timeout)
        for piece in pieces:
            size += len(piece)
            if size > MOST_BYTES:
                raise Failure(f"{path} sent more than {MOST_BYTES >> 20} MiB.")
            if status == 200:
                yield piece
            else:
                error_body += piece
    except OSError as error:
        raise NotReady(f"{path} gave no answer: {error}") from None
    if status != 200:
        refusal = Refused(path, status, error_body.decode(errors="replace"))
        passing = {429: TurnedAway, 502: Loading, 503: Loading}.get(status)
        raise passing(refusal.message) if passing else refusal


def headers(body: bytes | None, key: str | None) -> dict[str, str]:
    is_form = body and body.startswith(f"--{BOUNDARY}".encode())
    content_type = f"multipart/form-data; boundary={BOUNDARY}" if is_form else "application/json"
    return {"Content-Type": content_type, **({"Authorization": f"Bearer {key}"} if key else {})}


def excerpt(text: str) -> str:
    return repr(excerpts.shorten(text, 300))
