"""Downloads a file on the controller for a host, and outlasts rate limits and lost connections as a host would."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import requests

from ..errors import HostlerError
from ..shared import http_ranges, http_retries
from ..shared.sizes import MIB
from ..shared.types.progress import Progress

_SECONDS = 60
_TRIES_TO_GET_THROUGH = 3
_LOST = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)

# Takes a URL and headers, and gives a streamed response.
Get = Callable[[str, dict[str, str]], requests.Response]


def with_token(token: str | None, url: str, headers: dict[str, str]) -> requests.Response:
    def add_token(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    # As a plain header, it would lose to .netrc. requests drops it when a redirect leaves the server.
    return requests.get(url, headers=headers, auth=add_token if token else None, stream=True, timeout=_SECONDS)


class Patience:
    """Counts the failures since the last headway, and pauses after each."""

    def __init__(self, shown: str, progress: Progress) -> None:
        self._shown, self._progress = shown, progress
        self._has_answered = False
        self.renew()

    def renew(self) -> None:
        self._failures, self._waited = 0, 0.0

    def get(self, ask: Callable[[], requests.Response]) -> requests.Response:
        """The first answer that is final, or else the last."""
        while True:
            began = time.monotonic()
            try:
                reply = ask()
            except _LOST as error:
                self._waited += time.monotonic() - began
                self.outlast(error)
                continue
            status = reply.status_code
            pause = http_retries.asked_pause(status, reply.headers.get("Retry-After", ""))
            self._has_answered |= reply.ok or pause is not None
            if not (http_retries.is_passing(status) and self._pause(f"it answered {status}", pause)):
                return reply
            reply.close()

    def outlast(self, error: requests.RequestException) -> None:
        if not self._pause(type(error).__name__, None):
            raise error

    def _pause(self, cause: str, asked: float | None) -> bool:
        self._failures += 1
        if self._waited >= http_retries.PATIENCE_SECONDS:
            return False
        if not self._has_answered and self._failures >= _TRIES_TO_GET_THROUGH:
            return False
        seconds = max(asked or 0, http_retries.own_pause(self._failures))
        self._progress("wait", f"{self._shown}: {cause}; the controller asks again in {seconds:.0f} s")
        time.sleep(seconds)
        self._waited += seconds
        return True


def stream(get: Get, url: str, start: int, progress: Progress, shown: str | None = None) -> Iterator[bytes]:
    """The file from `start` on, also from a server that has no ranges."""
    shown = shown or url.partition("?")[0]  # A signed link's query is a credential.
    patience = Patience(shown, progress)
    try:
        while True:
            with patience.get(partial(get, url, http_ranges.request_headers(start, None))) as reply:
                if reply.status_code == 416:  # Nothing is left.
                    return
                if not reply.ok:
                    raise _refusal(shown, reply.status_code)
                try:
                    for chunk in _after(start if reply.status_code == 200 else 0, reply):
                        start += len(chunk)
                        patience.renew()
                        yield chunk
                    return
                except _LOST as error:
                    patience.outlast(error)
    except requests.RequestException as error:
        raise HostlerError(
            f"Neither the host nor the controller can download {shown} ({type(error).__name__}). "
            "Apply again to carry on."
        ) from None


def _refusal(shown: str, status: int) -> HostlerError:
    advice = " Apply again to carry on." if http_retries.is_passing(status) else ""
    return HostlerError(f"The host cannot reach {shown}, and it answers the controller with {status}.{advice}")


def _after(surplus: int, reply: requests.Response) -> Iterator[bytes]:
    for chunk in reply.iter_content(MIB):
        if len(chunk) > surplus:
            yield chunk[surplus:]
        surplus = max(surplus - len(chunk), 0)
