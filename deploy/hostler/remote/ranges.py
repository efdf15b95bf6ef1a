"""Reads files from a web server, on the controller: a piece for preflight, or all the rest for a host."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
import urllib3

from ..errors import HostlerError
from ..shared import http_ranges
from ..shared.sizes import MIB

_PIECE_SECONDS = 10
_STREAM_SECONDS = 60
_MOST_REDIRECTS = 10

# Takes a URL and headers, and gives a streamed response.
Get = Callable[[str, dict[str, str]], requests.Response]


class Unavailable(Exception):
    """The controller cannot read it. A host may still be able to."""


class Denied(Unavailable):
    """The server that the token is meant for has refused it."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


def fetch(session: requests.Session, url: str, token: str | None, start: int, length: int) -> tuple[bytes, int]:
    """The bytes, and the size of the whole file. No more than `length` is read, whatever the server sends."""
    try:
        with _follow(session, url, token, http_ranges.request_headers(start, start + length)) as reply:
            size = _size(reply, start)
            wanted = max(min(length, size - start), 0)
            data = reply.raw.read(wanted) if wanted else b""
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        raise Unavailable from error
    if len(data) < wanted:
        raise Unavailable
    return data, size


def _follow(session: requests.Session, url: str, token: str | None, span: dict[str, str]) -> requests.Response:
    """Session.send reads the whole body of a redirect and adds logins from .netrc, so this goes to the adapter."""
    home = urlsplit(url)[:2]
    for _ in range(_MOST_REDIRECTS):
        at_home = urlsplit(url)[:2] == home
        headers = span | _login(token if at_home else None)
        settings: Mapping[str, Any] = session.merge_environment_settings(url, {}, True, None, None)
        request = requests.Request("GET", url, headers).prepare()
        reply = session.get_adapter(url).send(request, timeout=_PIECE_SECONDS, **settings)
        if reply.status_code in (200, 206):
            return reply
        reply.close()
        if at_home and reply.status_code in (401, 403):
            raise Denied(reply.status_code)
        if not reply.is_redirect:
            break
        url = urljoin(url, reply.headers["Location"])
    raise Unavailable


def _size(reply: requests.Response, start: int) -> int:
    if reply.headers.get("Content-Encoding", "identity") != "identity":
        raise Unavailable
    if reply.status_code == 200 and start == 0:
        return int(reply.headers.get("Content-Length", ""))
    size = http_ranges.size_of_whole(reply.status_code, reply.headers.get("Content-Range", ""), start)
    if size is None:
        raise Unavailable
    return size


def with_token(token: str | None, url: str, headers: dict[str, str]) -> requests.Response:
    # requests drops the token when a redirect leaves the server.
    return requests.get(url, headers=headers | _login(token), stream=True, timeout=_STREAM_SECONDS)


def _login(token: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


def stream(get: Get, url: str, start: int) -> Iterator[bytes]:
    """The file from `start` on, also from a server that has no ranges."""
    shown = url.partition("?")[0]
    try:
        with get(url, http_ranges.request_headers(start, None)) as reply:
            if reply.status_code == 416:  # Nothing is left.
                return
            if not reply.ok:
                raise HostlerError(
                    f"The host cannot reach {shown}, and it answers the controller with {reply.status_code}."
                )
            surplus = start if reply.status_code == 200 else 0
            for chunk in reply.iter_content(MIB):
                if len(chunk) > surplus:
                    yield chunk[surplus:]
                surplus = max(surplus - len(chunk), 0)
    except requests.RequestException as error:
        raise HostlerError(
            f"Neither the host nor the controller can download {shown} ({type(error).__name__}). "
            "Apply again to carry on."
        ) from None
