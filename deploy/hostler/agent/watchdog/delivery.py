"""Sends the outbox to the hook, in order. No error that it notes names the URL, which is a secret."""

from __future__ import annotations

import base64
import http.client
import json
import time
import urllib.error
import urllib.request
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from ...shared import disk, documents, file_locks
from ...shared.failure import Failure
from ..runtime import outbox, secrets
from ..state import watchdogs

if TYPE_CHECKING:
    from ...shared.types.watchdogs import Message

_REQUEST_SECONDS = 10
_LONGEST_PAUSE, _GIVE_UP_SECONDS = 60, 24 * 3600
_TRY_LATER = (408, 429)


class _NotTaken(Failure):
    """The hook surely does not have the event, and may take it later."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET, and the event would be lost with no error."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


def deliver() -> None:
    with file_locks.exclusive(outbox.SENDING):
        for name in outbox.waiting():
            _insist(documents.load(f"{outbox.FOLDER}/{name}"), posted_at=int(name.removesuffix(".json")) / 1e9)
            disk.remove(f"{outbox.FOLDER}/{name}")


def _insist(message: Message, posted_at: float) -> None:
    pause = 1
    # The settings are read anew, so that an apply can mend a wrong URL.
    while (settings := watchdogs.installed()) and settings["hook"]:
        try:
            send(_url(settings["hook"]), message)
            return disk.remove(outbox.LAST_ERROR)
        except Failure as failure:
            goes_on = isinstance(failure, _NotTaken) and time.monotonic() - posted_at < _GIVE_UP_SECONDS
            disk.write(outbox.LAST_ERROR, f"{failure.message} {'It keeps trying' if goes_on else 'It has given up'}.")
            if not goes_on:
                return None
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
    return None


def _url(secret: str) -> str:
    try:
        return secrets.values([secret])[secret]
    except (KeyError, Failure):
        raise _NotTaken("podman does not give the secret with its URL.") from None


def send(url: str, message: Message) -> None:
    parts, headers = urlsplit(url), {"Content-Type": "application/json", "User-Agent": "hostler"}
    if parts.username is not None:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    request = urllib.request.Request(bare, json.dumps(message).encode(), headers)
    try:
        urllib.request.build_opener(_NoRedirects).open(request, timeout=_REQUEST_SECONDS).close()
    except urllib.error.HTTPError as error:
        error.close()
        is_passing = error.code >= 500 or error.code in _TRY_LATER
        raise (_NotTaken if is_passing else Failure)(f"It answered {error.code}.") from None
    except urllib.error.URLError as error:  # urllib raises this only until the request is sent.
        raise _NotTaken(f"It cannot be reached: {_without_names(error.reason)}.") from None
    except (OSError, http.client.HTTPException):
        raise Failure("It got the event and gave no answer, so another try might post it twice.") from None


def _without_names(reason: BaseException | str) -> str:
    """A TLS error's text has the server's name."""
    return str(getattr(reason, "reason", None) or getattr(reason, "strerror", None) or type(reason).__name__)
