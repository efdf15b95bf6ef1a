"""Reads a piece of a file from a web server, on the controller, for preflight."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
import urllib3

from ..shared import http_ranges

_PIECE_SECONDS = 10
_MOST_REDIRECTS = 10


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


def _login(token: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}
