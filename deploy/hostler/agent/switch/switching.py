"""The switch job: makes a request's switches one after another. The host needs no controller to end them.

Nothing that a boot reads changes before the commit. From then on, the journal lets the commit be finished.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions
from ...shared.failure import Failure
from ...shared.switch_terms import switch_id_of, switch_job
from ..runtime import secrets
from ..state import history, lock
from ..system import jobs
from . import commit, draining, holding, journal, recovery, reloading, resume_timer, resuming, way_back
from .attempt import Attempt
from .composing import Composer
from .gates import Gates

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.switches import Change, Outcome, Switch, SwitchRequest


@actions.VET_SWITCH.handler
def vet(request: SwitchRequest, progress: Progress) -> None:
    """Refuses what can be refused without stopping a server. The request has its secrets' names, but no values."""
    for changes in request["switches"]:
        Composer(request["id"], request).change(changes)


@actions.SWITCH.handler
def run(request: SwitchRequest, progress: Progress) -> list[Outcome]:
    """Makes one switch after another, up to the first that fails."""
    outcomes: list[Outcome] = []
    orders: list[str | list[Change]] = [*request["undo"], *request["switches"]]
    with lock.held(request["who"], switch_job(request["id"]), wait=False):
        recovery.end_unfinished(progress)
        secrets.create(request["secrets"])
        for number, order in enumerate(orders, start=1):
            outcome = _compose_and_make(request, number, order, progress)
            outcomes.append(outcome)
            if outcome["result"] != "committed" or "unfinished" in outcome:
                break
    return outcomes


@actions.RESUME.handler
def resume(job: str, progress: Progress) -> None:
    """Starts each service whose stop has run out. Raises if that is worth another try, which systemd then makes."""
    was_killed = journal.unfinished() is not None and lock.holder() is None
    if not (resuming.due() or was_killed):
        return
    # A refusal may come again and again, as with a port that is still taken. So it does not show as a switch.
    with lock.held(resuming.WHO, lock.BRIEF, wait=True):
        has_work = journal.unfinished() is not None or any(map(resuming.vet, resuming.due()))
    if has_work:
        with lock.held(resuming.WHO, jobs.RESUME, wait=True):
            recovery.end_unfinished(progress)
            for name in resuming.due():
                # An earlier one may take it along.
                if name in resuming.due() and (request := resuming.vet(name)) and resuming.may_begin(name):
                    resuming.note(outcome := _compose_and_make(request, 1, request["switches"][0], progress))
                    if "unfinished" in outcome:
                        raise Failure(f"The switch cannot be finished yet. {outcome['unfinished']}")
            resume_timer.follow_records()
    if waiting := resuming.due():
        raise Failure(f"{', '.join(waiting)} cannot start yet. See `hostler check`.")


def _compose_and_make(request: SwitchRequest, number: int, order: str | list[Change], progress: Progress) -> Outcome:
    """`order` is the ID of an earlier switch to take back, or the changes of a new one."""
    composer = Composer(switch_id_of(request["id"], number), request)
    progress("save", "what runs now, as the way back")
    try:
        switch = composer.undo(_earlier_switch(order)) if isinstance(order, str) else composer.change(order)
        take_baselines(switch, progress)
        gates = Gates(switch_job(request["id"]), switch, progress, request["is_joint"])
        _recheck_running_servers(switch, gates, progress)
        for server in switch["start"]:
            reloading.require_accepted(switch, server, progress)
        journal.arm()
        resume_timer.equip(switch)
        draining.clear(switch, switch["stop"], progress, gates.listen)
        gates.wait("gate-stop")
        journal.save(switch)
    except (Failure, OSError) as error:
        return _refuse(composer.switch, error)
    return Attempt(switch, gates, progress).make(request["soak"])


def _earlier_switch(switch_id: str) -> Switch:
    done = history.kept(switch_id)
    if done is None:
        raise Failure("This host no longer has what it needs to take that switch back.")
    return done


def take_baselines(switch: Switch, progress: Progress) -> None:
    if switch["start"]:
        for server in switch["stop"]:
            way_back.take_baseline(server, progress)
    for server in switch["start"]:
        holding.take_baseline(switch, server, progress)


def _recheck_running_servers(switch: Switch, gates: Gates, progress: Progress) -> None:
    for server in switch["recheck"]:
        Attempt(switch, gates, progress).prove(server, start=False)


def _refuse(switch: Switch, error: Exception) -> Outcome:
    """No server has been stopped yet, so only a drain and a half-written journal can need undoing."""
    with suppress(OSError):
        journal.end()
    return commit.outcome_of(switch, "refused", Failure.of(error))
