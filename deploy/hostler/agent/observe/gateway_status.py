"""What this host's gateway says about its replicas."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...shared import actions
from ...shared.failure import Failure
from ...shared.gateway_terms import GATEWAY
from ...shared.smoke.patience import Busy
from ..state import deployed
from . import local_http

if TYPE_CHECKING:
    from ...shared.types.gateways import GatewayStatus
    from ...shared.types.progress import Progress
    from ...shared.types.releases import Checks

_SECONDS = 5


def ask(checks: Checks) -> GatewayStatus | None:
    """None if it does not answer."""
    try:
        return local_http.SmokeClient(
            {**checks, "timeout": _SECONDS}, GATEWAY, lambda step, detail: None
        ).gateway_status()
    except (Failure, Busy):
        return None


def requests(checks: Checks) -> int:
    """Those that are in flight or held."""
    found = ask(checks)
    return found["held"] + sum(each["in_flight"] for each in found["replicas"]) if found else 0


@actions.READ_GATEWAY.handler
def read(request: None, progress: Progress) -> GatewayStatus | None:
    release = deployed.current_release(GATEWAY, deployed.record(GATEWAY))
    return ask(release["checks"]) if release and "gateway" in release else None
