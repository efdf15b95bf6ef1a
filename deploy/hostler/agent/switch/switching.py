"""The switch: stop, start, prove, commit, or else restore. It runs as a job, so the host decides alone.

Until the commit nothing that a boot reads is changed, and from the commit on the journal lets it be finished.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions
from ...shared.failure import Failure
from ..runtime import secrets
from ..state import history, lock
from . import commit, composing, gates, journal, recovery, way_back
from .attempt import Attempt

if TYPE_CHECKING:
    from ...shared.types.progress import Progress
    from ...shared.types.switches import Outcome, SwitchRequest


@actions.REHEARSE_SWITCH.handler
def rehearse(request: SwitchRequest, progress: Progress) -> None:
    """Makes every check that needs no downtime. The request names its secrets and does not hold them."""
    for changes in request["switches"]:
        composing.Draft(request["id"], request).change(changes)


@actions.SWITCH.handler
def run(request: SwitchRequest, progress: Progress) -> list[Outcome]:
    """Makes one switch after another, up to the first that fails."""
    outcomes: list[Outcome] = []
    with lock.held(request["who"], f"switch-{request['id']}", wait=False):
        recovery.end_unfinished(progress)
        secrets.create(request["secrets"])
        for index in range(len(request["undo"]) + len(request["switches"])):
            outcomes.append(_draft_and_make(request, index, progress))
            if outcomes[-1]["result"] != "committed" or "unfinished" in outcomes[-1]:
                break
    return outcomes


def _draft_and_make(request: SwitchRequest, index: int, progress: Progress) -> Outcome:
    drafting = composing.Draft(f"{request['id']}-{index + 1}", request)
    progress("save", "what runs now, as the way back")
    try:
        if index < len(request["undo"]):
            done = history.kept(request["undo"][index])
            if done is None:
                raise Failure("This host no longer has what it needs to take that switch back.")
            switch = drafting.undo(done)
        else:
            switch = drafting.change(request["switches"][index - len(request["undo"])])
        for server in switch["stop"] if switch["start"] else []:
            way_back.take_baseline(server, progress)
        doors = gates.Gates(f"switch-{request['id']}", switch, progress)
        for server in switch["recheck"]:
            Attempt(switch, doors, progress).prove(server, start=False)
        doors.wait("gate-stop")
        journal.begin(switch)
    except (Failure, OSError) as error:
        with suppress(OSError):
            journal.end()
        return commit.outcome_of(drafting.switch, "refused", Failure.of(error))
    return Attempt(switch, doors, progress).make(request["soak"])
