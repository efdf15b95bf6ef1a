"""The smoke check of a gateway: it runs the right release, guards its paths, and passes requests on."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from ..failure import Failure
from .exchanges import Loading, Transport, fetch_json
from .figures import timed

if TYPE_CHECKING:
    from ..types.gateways import GatewayStatus
    from ..types.releases import Checks, Figures


def status(transport: Transport, checks: Checks) -> GatewayStatus:
    found: GatewayStatus = fetch_json(transport, "/hostler/status", checks["timeout"])
    return found


def gateway(transport: Transport, checks: Checks, models: list[str]) -> Figures:
    """A replica that is down is no fault of the gateway's, so it is only counted."""
    found = status(transport, checks)
    if found["release"] != checks["expect"]:
        raise Loading(f"HAProxy runs release {found['release']}, not {checks['expect']}.")
    if any(each["state"] == "unknown" for each in found["replicas"]):
        raise Loading("HAProxy has not asked every host yet.")
    _require_closed(transport, checks)
    ready = [number for number, each in enumerate(found["replicas"], start=1) if each["state"] == "ready"]
    sent = time.monotonic()
    if ready:
        fetch_json(transport, f"/hostler/replicas/{ready[0]}", checks["timeout"])
    return timed(f"routes {', '.join(models) or 'nothing'}", sent)


def _require_closed(transport: Transport, checks: Checks) -> None:
    code, pieces = transport("/slots", None, checks["timeout"])
    if b"unknown_url" not in b"".join(pieces) or code != 404:
        raise Failure(f"/slots, which has to stay closed, answered {code}.")
