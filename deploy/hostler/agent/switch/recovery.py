"""Ends a switch that was cut off, and tells the controller how switches ended."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions
from ...shared.failure import Failure
from ...shared.switch_terms import describe_holder, request_id_of
from ..runtime import podman, secrets
from ..state import history, ledgers, lock
from ..store import stores
from . import commit, docker_servers, journal, restore, room

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.switches import Outcome

_CUT_OFF = "The switch was cut off by a reboot or a kill before it had passed."
_SWEEP_CUT_OFF = "The sweep was cut off by a reboot or a kill."


@actions.RECOVER.handler
def recover(job: str, progress: Progress) -> None:
    """Waits for the switch that holds the lock, if any, and ends one that was cut off."""
    if holder := lock.holder():
        progress("wait", f"for another switch to end; {describe_holder(holder)}")
    with lock.held("the host's own recovery", job, wait=True):
        end_unfinished(progress)


def end_unfinished(progress: Progress) -> None:
    switch, held = journal.held_over() or (journal.unfinished(), None)
    if switch is None:
        return journal.end()
    for record in switch["records"].values():
        stores.require_present(record["store"])
    room.release(switch)
    docker_servers.await_daemon(switch["start"] + ([] if switch["committing"] else switch["stop"]))
    if switch["committing"]:
        progress("commit", "finishing a switch that was cut off after it had passed")
        outcome = commit.resume(switch, progress)
    elif held and not held["restore_error"]:
        held.pop("unfinished")
        outcome = restore.finish(switch, held)
    else:
        message, *log = switch["failure"] or [_SWEEP_CUT_OFF if switch["action"] == "try" else _CUT_OFF]
        failure = Failure(message, log, switch.get("failure_kind")) if message else None
        outcome = restore.after(switch, failure, {}, progress)
    if reason := outcome.get("unfinished"):
        raise Failure(f"An earlier switch cannot be finished yet. {reason} The host keeps trying.")


@actions.READ_OUTCOMES.handler
def outcomes_of(request_id: str, progress: Progress) -> list[Outcome]:
    """For a controller whose job died, or could not write its answer."""
    noted = ledgers.read("unreported")
    if held := journal.held_over():
        noted[held[1]["switch"]] = held[1]
    return [outcome for switch, outcome in noted.items() if request_id_of(switch) == request_id]


@actions.READ_RUNNING_RELEASES.handler
def serving(names: list[str], progress: Progress) -> dict[str, str | None]:
    """The release that each service's container runs now, whatever the records say."""
    containers = podman.inspect(names, [])[0]
    return {name: each["release"] if (each := containers.get(name)) and each["running"] else None for name in names}


@actions.ACKNOWLEDGE.handler
def acknowledge(switches: list[str], progress: Progress) -> None:
    """The controller has reported these switches and will not undo them, so what only an undo needs can go."""
    with ledgers.editing("unreported") as unreported:
        for switch in [*switches, *filter(history.was_received, unreported)]:
            unreported.pop(switch, None)
    with suppress(lock.HeldByAnother), lock.held("a run that is tidying up", lock.BRIEF, wait=False):
        if journal.unfinished() is None:
            secrets.remove(secrets.unneeded())
            history.forget_unneeded()
