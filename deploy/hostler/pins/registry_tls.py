"""An HTTP session that trusts what podman and docker would trust for one registry."""

import ssl
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import InsecureRequestWarning

from .registry_settings import Settings


class Session(requests.Session):
    """Sends no login from .netrc, which requests would put in place of the registry's, and over plain HTTP too."""

    def __init__(self, settings: Settings, verifies: bool) -> None:
        super().__init__()
        self.auth = lambda request: request
        self.mount("https://", _Adapter(_context(settings, verifies), verifies))

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        if self.should_strip_auth(response.url, prepared_request.url or ""):  # type: ignore[no-untyped-call]
            prepared_request.headers.pop("Authorization", None)


class _Adapter(HTTPAdapter):
    def __init__(self, context: ssl.SSLContext, verifies: bool) -> None:
        super().__init__()
        self._context, self._verifies = context, verifies

    def build_connection_pool_key_attributes(self, *given: Any, **named: Any) -> Any:
        server, pool = super().build_connection_pool_key_attributes(*given, **named)
        return server, {**pool, "ssl_context": self._context}

    def send(self, request: requests.PreparedRequest, **named: Any) -> requests.Response:  # type: ignore[override]
        if self._verifies:
            return super().send(request, **named)
        with warnings.catch_warnings(action="ignore", category=InsecureRequestWarning):  # The user has been told.
            return super().send(request, **{**named, "verify": False})


def _context(settings: Settings, verifies: bool) -> ssl.SSLContext:
    """The system's CAs and those of certs.d. requests adds its own, or REQUESTS_CA_BUNDLE."""
    # Python's default context refuses a CA with no key usage, as many private ones are. Podman and docker take it.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.check_hostname = verifies
    context.load_default_certs()
    for path in settings.certificates(".crt"):
        _load(context.load_verify_locations, path, "a certificate in PEM", settings)
    # The last one that is loaded counts. With no password, OpenSSL would ask for one.
    for path in reversed(settings.certificates(".cert")):
        key = path.with_suffix(".key")
        load = partial(context.load_cert_chain, keyfile=key, password="")
        _load(load, path, f"a client certificate with an unencrypted {key.name} beside it", settings)
    return context


def _load(load: Callable[[Path], None], path: Path, wanted: str, settings: Settings) -> None:
    try:
        load(path)
    except OSError:
        settings.problems.append(f"{path} cannot be read as {wanted}.")
