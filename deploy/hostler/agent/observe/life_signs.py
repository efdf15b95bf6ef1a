"""Whether a server still generates, at the least cost to it and its clients."""

from __future__ import annotations

import time
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

from ...shared import actions
from ...shared.failure import Failure
from ...shared.smoke import smoke_check
from ...shared.smoke.exchanges import NotReady, Refused
from ...shared.smoke.patience import Busy, Watch
from . import headway, local_http

if TYPE_CHECKING:
    from ...shared.types.progress import Progress, Step
    from ...shared.types.releases import Checks

_TICK_SECONDS, _GLANCE_SECONDS = 0.1, 2.0


def serves_clients(checks: Checks) -> bool:
    """A glance of about two seconds. It sends no request that the model has to work on."""
    with closing(Watch(partial(headway.looks, checks), 0, _GLANCE_SECONDS)) as watch:
        while not (watch.moved_at or watch.has_looked):
            time.sleep(_TICK_SECONDS)
        return bool(watch.moved_at)


class Vigil:
    """Watches with no break from its first wait on, since one finished answer may be the only sign in minutes."""

    def __init__(self, checks: Checks) -> None:
        self._checks = checks
        self._watch: Watch | None = None
        self._since = 0.0

    def sees_work_by(self, deadline: float) -> bool:
        self._watch = self._watch or Watch(partial(headway.looks, self._checks), 0, self._checks["timeout"])
        while not self._has_seen_work() and time.monotonic() < deadline:
            time.sleep(_TICK_SECONDS)
        return self._has_seen_work()

    def outweighs(self, failure: Failure) -> bool:
        """Only silence. An error that was slow to come looks like an answer to a client, and must not count as one."""
        if type(failure) is not NotReady:
            self._since = time.monotonic() + _GLANCE_SECONDS
        return self._has_seen_work()

    def _has_seen_work(self) -> bool:
        return self._watch is not None and self._watch.moved_at > self._since

    def close(self) -> None:
        if self._watch:
            self._watch.close()


def require(checks: Checks) -> None:
    """Asks for one token, and withdraws the request as soon as another client is seen to be served."""
    client = local_http.SmokeClient(checks, "", _withdraw_if_busy)
    with suppress(Busy):
        try:
            client.one_token()
        except NotReady:
            raise
        except Failure as first:
            # An engine may choke on an answer that ends after one token. This one has passed the whole check before.
            try:
                client.smoke_check()
            except Failure as second:
                raise first if is_refusal(first) and not isinstance(second, NotReady) else second from None


def _withdraw_if_busy(step: Step, detail: str) -> None:
    if step == "busy":
        raise Busy(detail)


def is_loaded(checks: Checks) -> bool:
    """By the standard of a switch."""
    try:
        local_http.SmokeClient(checks, "", _withdraw_if_busy).require_ready(checks["timeout"])
    except smoke_check.NotReady:
        return False
    except (Busy, Failure):
        pass
    return True


def is_refusal(failure: Failure) -> bool:
    """The server finds fault with the request, as with its key. A restart would not change that."""
    return isinstance(failure, Refused) and failure.status < 500


@actions.FIND_WEDGE.handler
def find_wedge(checks: Checks, progress: Progress) -> bool:
    try:
        require(checks)
    except Failure as failure:
        return not is_refusal(failure)
    return False
