"""HTTP requests for parts of one file, to its origin or to a host that shares it."""

from __future__ import annotations

import email.utils
import http.client
import os
import re
import socket
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import TYPE_CHECKING, Any

from ...shared import disk, http_ranges
from ...shared.failure import Failure

if TYPE_CHECKING:
    from ...shared.types.files import Peer

_TIMEOUT_SECONDS = 30
_PEER_CONNECT_SECONDS = 3
_LONGEST_PAUSE = 900
# For a server that limits the rate and does not say how long to wait.
_RATE_LIMIT_PAUSE = 5
_HINTS = {
    401: "If it is a gated or private repo, set HF_TOKEN on the controller to a token that may read it.",
    403: "If it is a gated repo, accept its terms with the account of HF_TOKEN.",
    404: "Check the address.",
}


class Unavailable(Failure):
    """This host cannot get through to the server. Another way to the file may work."""


class TryAgain(Exception):
    def __init__(self, cause: str, pause: float | None = None) -> None:
        super().__init__(cause)
        # Set when the server asked to be tried later, which shows that the link works.
        self.pause = pause


class _SameServerToken(urllib.request.HTTPRedirectHandler):
    """A token follows a redirect only within the server that it is meant for."""

    def redirect_request(self, req: urllib.request.Request, *details: Any, **named: Any) -> Any:
        request = super().redirect_request(req, *details, **named)
        token = req.get_header("Authorization")
        if request and token and _server(request.full_url) == _server(req.full_url):
            request.add_unredirected_header("Authorization", token)
        return request


def _server(url: str) -> tuple[str, str]:
    return urllib.parse.urlsplit(url)[:2]


def _proxies() -> dict[str, str]:
    """sudo drops the variables that a login has from /etc/environment."""
    system = re.findall(r"""(?mi)^(?:export )?(https?|no)_proxy=["']?([^"'\s]+)""", disk.peek("/etc/environment"))
    given = urllib.request.getproxies()
    # urllib reads `no_proxy` from the environment only.
    os.environ.update({f"{kind.lower()}_proxy": value for kind, value in system if kind.lower() not in given})
    return urllib.request.getproxies()


def opener_for_origins() -> urllib.request.OpenerDirector:
    """Making one loads the system's certificates, so many files share it."""
    tls = urllib.request.HTTPSHandler(context=ssl.create_default_context())
    return urllib.request.build_opener(_SameServerToken, tls, urllib.request.ProxyHandler(_proxies()))


class Origin:
    def __init__(
        self, url: str, token: str | None, opener: urllib.request.OpenerDirector, is_peer: bool = False
    ) -> None:
        self.url = url
        self.is_peer = is_peer
        self._token = token
        self._opener = opener
        # Where the last redirect led. Going straight there spares the origin's rate limit.
        self._link = url

    @property
    def shown(self) -> str:
        return self.url.partition("?")[0]  # A signed link's query is a credential.

    def open(self, start: int, stop: int | None) -> http.client.HTTPResponse:
        link = self._link
        request = urllib.request.Request(link, headers=http_ranges.request_headers(start, stop))
        if self._token and _server(link) == _server(self.url):
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            response: http.client.HTTPResponse = self._opener.open(request, timeout=_TIMEOUT_SECONDS)
        except urllib.error.HTTPError as error:
            error.close()
            if error.code in (408, 429) or error.code >= 500:
                raise TryAgain(f"it answered {error.code}", _asked_pause(error)) from None
            if link != self.url:
                self._link = self.url
                raise TryAgain("its link had expired", 0) from None
            if error.code == 416 and start == 0 and stop:
                return self.open(0, None)  # An empty file has no first byte.
            kind = Unavailable if self.is_peer or error.code == 407 else Failure
            raise kind(f"{self.shown} answered {error.code}. {_HINTS.get(error.code, '')}".strip()) from None
        except (OSError, http.client.HTTPException) as error:
            self._link = self.url
            raise TryAgain(str(getattr(error, "reason", error))) from None
        self._link = response.url
        return response


def _asked_pause(error: urllib.error.HTTPError) -> float | None:
    asked = error.headers.get("Retry-After", "").strip()
    date = email.utils.parsedate_tz(asked)
    if asked.isdigit() or date:
        seconds = email.utils.mktime_tz(date) - time.time() if date else int(asked)
        return min(max(seconds, 0.1), _LONGEST_PAUSE)
    return _RATE_LIMIT_PAUSE if error.code == 429 else None


def reach_peer(peer: Peer) -> tuple[str, urllib.request.OpenerDirector] | None:
    """The first of its addresses at which this run's certificate answers."""
    tls = ssl.create_default_context(cadata=peer["certificate"])
    tls.check_hostname = False
    for address in peer["addresses"]:
        try:
            with socket.create_connection((address, peer["port"]), _PEER_CONNECT_SECONDS) as plain:
                plain.settimeout(_TIMEOUT_SECONDS)  # It answers at the lowest priority, perhaps beside a busy server.
                tls.wrap_socket(plain).close()
        except OSError:
            continue
        opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=tls), urllib.request.ProxyHandler({}))
        return f"https://{f'[{address}]' if ':' in address else address}:{peer['port']}", opener
    return None
