"""One look at a server, by the cheapest means that shows it alive."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared.failure import Failure
from ...shared.smoke.exchanges import Loading
from ...shared.smoke.patience import Busy
from ...shared.switch_terms import is_headless
from ..observe import life_signs, load, local_http
from ..system import ports, processes

if TYPE_CHECKING:
    from .ward import Ward

_GAUGE_SECONDS = 1.0


def awaits_its_nodes(ward: Ward) -> bool:
    """A head's entrypoint listens for them on the port after the group's, and loads only when all have come."""
    node = ward.release["checks"]["node"]
    if node is None or node["rank"] or ward.notes["has_loaded"]:
        return False
    return any(port == node["port"] + 1 for _, port, _, _ in ports.listeners())


def find_fault(ward: Ward, may_be_loading: bool, takes_old_evidence: bool) -> Failure | None:
    """Also notes whether the server has loaded."""
    notes, checks = ward.notes, ward.release["checks"]
    notes["was_spared"] = False
    if is_headless(checks):
        # It has no port. Its head's watchdog judges the group, but cannot end a node that takes no notice.
        notes["has_loaded"] = True
        is_frozen = ward.container is not None and processes.are_frozen(ward.container["pid"])
        return Failure("Its processes are frozen.") if is_frozen else None
    if may_be_loading and not notes["has_loaded"] and not life_signs.is_loaded(checks):
        return Failure("It does not list its models.")
    try:
        if notes["owes_proof"]:
            with suppress(Busy):
                local_http.SmokeClient(checks, ward.name, lambda step, detail: None).smoke_check()
        else:
            _require_life(ward, takes_old_evidence)
    except Failure as failure:
        notes["has_loaded"] |= not isinstance(failure, Loading)
        return failure
    return None


def _require_life(ward: Ward, takes_old_evidence: bool) -> None:
    notes, checks = ward.notes, ward.release["checks"]
    gauges, earlier = load.Reader(checks), notes["tokens"]
    reading = gauges.read(_GAUGE_SECONDS)
    notes["tokens"] = reading["tokens"] if reading else None
    if reading and reading["is_asleep"]:
        return
    if not notes["misses"]:
        # Asking would cost a client's cached prompt its place, on a server with one slot.
        has_worked = None not in (earlier, notes["tokens"]) and earlier != notes["tokens"]
        notes["was_spared"] = has_worked and takes_old_evidence
        is_idle = reading is not None and reading["running"] == 0
        if notes["was_spared"] or (not is_idle and life_signs.serves_clients(checks)):
            return
    life_signs.require(checks)
    reading = gauges.read(_GAUGE_SECONDS)  # Its own token is no work for a client.
    notes["tokens"] = reading["tokens"] if reading else None
