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

_TICK_SECONDS = 0.1


def serves_clients(checks: Checks, seconds: float) -> bool:
    """Watches for that long, and sends no request that the model has to work on."""
    deadline = time.monotonic() + seconds
    with closing(Watch(partial(headway.looks, checks), 0, seconds)) as watch:
        while not watch.moved_at and time.monotonic() < deadline:
            time.sleep(_TICK_SECONDS)
        return bool(watch.moved_at)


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
