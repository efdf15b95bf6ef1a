"""Restarts a wedged server and proves it. It is no switch: no file or record changes, and there is nothing to restore.

The host's lock is held only from the stop to the start. So an apply need not wait for a load, and simply takes over.
"""

from __future__ import annotations

import time
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING

from ...shared import proof_terms
from ...shared.failure import Failure
from ..observe import last_lines
from ..proofs import demands
from ..runtime import podman, rotation
from ..state import lock
from ..switch import gpu_memory, holding, servers, way_back
from ..switch.proving import Trial
from ..system import gpus, systemd
from . import events

if TYPE_CHECKING:
    from ...shared.types.hosts import UnitStatus
    from ...shared.types.progress import Step
    from ...shared.types.releases import Figures
    from ...shared.types.switches import Server
    from .ward import Ward


def restart(ward: Ward) -> None:
    server, has_started = _server_of(ward), False
    try:
        with _locked():
            if ward.has_moved_on():
                return
            _stop(ward, server)
            # A node starts again if it meets one that has not yet followed. The others follow when they lose it.
            trial = Trial(server, _ignore, may_restart=server["checks"]["node"] is not None)
            _start(ward, server)
            has_started = True
        figures = trial.prove()["figures"]
    except lock.HeldByAnother:
        return
    except Failure as failure:
        _note_failure(ward, failure, has_started)
    else:
        _turn_to_new_container(ward)
        ward.note_well(figures, _lost_abilities(ward, server, figures))


def resume(ward: Ward) -> None:
    """For a round that was killed between the stop and the start."""
    if ward.notes["owes_start"]:
        with suppress(lock.HeldByAnother), _locked():
            if not ward.is_out_of_its_hands() and systemd.status(ward.unit)["active"] != "deactivating":
                _start(ward, _server_of(ward))


def _server_of(ward: Ward) -> Server:
    return {**way_back.server_of(ward.record["store"], ward.release, None), "proof": ward.record["proof"]}


def _locked() -> AbstractContextManager[None]:
    return lock.held("the watchdog", lock.BRIEF, wait=False)


def _ignore(step: Step, detail: str) -> None:
    """Nobody follows a round."""


def _stop(ward: Ward, server: Server) -> None:
    notes, why = ward.notes, ward.notes["detail"]
    rotation.keep_out(ward.name)
    log = last_lines.of_wedged(ward.unit, ward.name, ward.container["started"] if ward.container else 0)
    notes["strikes"], notes["restarted_at"] = notes["strikes"] + 1, time.monotonic()
    notes["owes_start"] = notes["owes_proof"] = True
    notes["crashes"] = None
    ward.note("restarting", why)
    events.restarted(ward.release, why, log)
    used = gpus.memory_in_use(server["gpus"])
    servers.discard(server)
    gpu_memory.await_release(server["gpus"], gpu_memory.ceilings_after([server], server["gpus"], used), _ignore)


def _start(ward: Ward, server: Server) -> None:
    try:
        servers.start(server)
    finally:  # Another try is up to systemd, as the start may have been called off by hand.
        ward.notes["owes_start"], ward.notes["misses"] = False, 0
        ward.note("restarting", ward.notes["detail"])


def _turn_to_new_container(ward: Ward) -> UnitStatus:
    unit, container = systemd.status(ward.unit), podman.container(ward.name)
    ward.turn_to(container if container and container["running"] else None)
    ward.notes["crashes"], ward.notes["restarted_at"] = unit["restarts"], time.monotonic()
    return unit


def _note_failure(ward: Ward, failure: Failure, has_started: bool) -> None:
    since = time.time() - (time.monotonic() - ward.notes["restarted_at"])
    unit = _turn_to_new_container(ward)
    is_stopped = unit["active"] == "inactive" or (unit["active"] == "deactivating" and unit["result"] == "success")
    if ward.is_out_of_its_hands() or (has_started and is_stopped):
        ward.note("waiting", "A switch or a stop has come in its restart.")
    else:
        why = f"A restart did not help. {ward.concealed(failure.message)}"
        # After a crash, what runs now is one more try of systemd's, and is loading. A node may be waiting for others.
        if ward.container and not (ward.notes["crashes"] or ward.release["checks"]["node"]):
            ward.notes["has_loaded"], ward.notes["misses"] = True, max(ward.notes["misses"], 1)
        ward.note("failing", why)
        events.failing(ward.release, why, last_lines.of(ward.unit, ward.name, since))


def _lost_abilities(ward: Ward, server: Server, figures: Figures | None) -> str:
    """After a GPU has hung, an engine may come back on the CPU. That is better than none, so it is only told of."""
    if figures and holding.has_proofs(server) and demands.recorded(ward.record["proof"]):
        with suppress(Failure):
            report = holding.prove_running(
                {"service": ward.name, "implied": None, "waived": [], "figures": figures}, _ignore
            )
            return proof_terms.lost(report["unmet"])
    return ""
