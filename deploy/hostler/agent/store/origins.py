"""HTTP requests for parts of one file, to its origin or to a host that shares it."""

from __future__ import annotations

import http.client
import os
import re
import socket
import ssl
import string
import urllib.error
import urllib.parse
import urllib.request
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ...shared import disk, http_ranges, http_retries
from ...shared.failure import Failure

if TYPE_CHECKING:
    from ...shared.types.files import Peer

_TIMEOUT_SECONDS = 30
_PEER_CONNECT_SECONDS = 3
_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
# Marks the Hub's address for a file, which hands out a signed link to it.
_HUB_PATH = "/resolve/"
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


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """`Origin` follows them, since it chooses each request's headers. And Python 3.9 would not follow a 308."""

    def http_error_302(self, *details: Any, **named: Any) -> None:
        return None

    http_error_301 = http_error_303 = http_error_307 = http_error_308 = http_error_302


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
    return urllib.request.build_opener(_NoRedirects, tls, urllib.request.ProxyHandler(_proxies()))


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
        # By address, whether it answered with a redirect.
        self._redirects: dict[str, bool] = {}

    @property
    def shown(self) -> str:
        return self.url.partition("?")[0]  # A signed link's query is a credential.

    def open(self, start: int, stop: int | None) -> http.client.HTTPResponse:
        link = self._link
        try:
            response = self._follow(link, start, stop)
        except urllib.error.HTTPError as error:
            if http_retries.is_passing(error.code):
                pause = http_retries.asked_pause(error.code, error.headers.get("Retry-After", ""))
                raise TryAgain(f"it answered {error.code}", pause) from None
            if link != self.url:
                self._forget(link)
                raise TryAgain("its link had expired", 0) from None
            if error.code == 416 and start == 0 and stop:
                return self.open(0, None)  # An empty file has no first byte.
            kind = Unavailable if self.is_peer or error.code == 407 else Failure
            raise kind(f"{self.shown} answered {error.code}. {_HINTS.get(error.code, '')}".strip()) from None
        except (OSError, http.client.HTTPException) as error:
            self._forget(link)
            raise TryAgain(str(getattr(error, "reason", error))) from None
        self._link = response.url
        return response

    def _forget(self, link: str) -> None:
        if self._link == link:  # Else another connection has a new one already.
            self._link = self.url

    def _follow(self, url: str, start: int, stop: int | None) -> http.client.HTTPResponse:
        """A signed link may be good only for the range that asked for it, so what hands out links is told none."""
        for _ in range(_MOST_REDIRECTS):
            is_hub = _HUB_PATH in urllib.parse.urlsplit(url).path
            omits_range = bool(start or stop) and self._redirects.get(url, is_hub)
            try:
                response = self._ask(url, 0, None) if omits_range else self._ask(url, start, stop)
            except urllib.error.HTTPError as error:
                error.close()
                if error.code not in _REDIRECTS or "Location" not in error.headers:
                    raise
                self._redirects[url] = True
                url = self._target(url, error.headers["Location"])
                continue
            if not omits_range:
                return response
            # It has the file itself after all.
            response.close()
            self._redirects[url] = False
        raise Failure(f"{self.shown} redirects without end. Check the address.")

    def _ask(self, url: str, start: int, stop: int | None) -> http.client.HTTPResponse:
        request = urllib.request.Request(url, headers=http_ranges.request_headers(start, stop))
        if self._token and _server(url) == _server(self.url):
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        response: http.client.HTTPResponse = self._opener.open(request, timeout=_TIMEOUT_SECONDS)
        return response

    def _target(self, url: str, location: str) -> str:
        with suppress(ValueError):
            # Headers are read as Latin-1, so this gives back the server's bytes.
            target = urllib.parse.urljoin(url, urllib.parse.quote(location, string.punctuation, "latin-1"))
            if _server(target)[0] in ("http", "https"):
                return target
        raise Failure(f"{self.shown} redirects to something that is no web address. Check the address.")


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
