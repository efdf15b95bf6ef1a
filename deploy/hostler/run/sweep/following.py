"""Follows a sweep's job on its host. Ctrl-C calls the sweep off."""

import time
from collections.abc import Callable
from contextlib import suppress

import gevent

from ...console import interruption
from ...console.activity import ACTIVITY
from ...errors import Declined, Down, HostlerError
from ...remote import jobs
from ...shared import actions
from ...shared.switch_terms import switch_job
from ...shared.types.progress import Progress
from ...shared.types.sweeps import Sweep, SweepReport, SweepRequest
from ...shared.types.switches import GateSignal, Outcome
from ..fleet.host import Host
from ..rollout import switching
from ..rollout.order import Order

CARRY_ON = "Run the same command again to carry on."
_CALLING_OFF = "Calling the sweep off, and bringing back what ran. Ctrl-C again leaves that to the host."
_POLL_SECONDS = 0.25


def run(host: Host, request: SweepRequest) -> SweepReport:
    """If the sweep did not get to its end, the host is given the error."""
    job = switch_job(request["order"]["id"])
    is_called_off = interruption.defer(_CALLING_OFF)
    caller = gevent.spawn(_call_off, host, job, is_called_off)
    try:
        with ACTIVITY.task(host.name) as progress:
            try:
                report = jobs.run(host.link, job, actions.SWEEP, request, progress, background=False)
            except jobs.JobDied as error:
                report = _after_death(host, request["order"]["id"], error, progress)
    finally:
        caller.kill()
        interruption.handle()
    if outcome := report["outcome"]:
        host.outcomes.append(outcome)
        host.error = _failure(outcome) or host.error
    if is_called_off() and not host.error:
        host.error = Declined(f"The sweep was called off. {CARRY_ON}")
    return report


def attach(host: Host, sweep: Sweep) -> None:
    """To one that has lost its controller. If it has just ended, a request with no trials changes nothing."""
    order = switching.request_for(host, Order("try"), 0, sweep["id"])
    run(
        host,
        {"service": sweep["service"], "order": order, "labels": [], "workload": {"load": sweep["load"], "prompts": []}},
    )


def _call_off(host: Host, job: str, is_called_off: Callable[[], bool]) -> None:
    """Again and again, since the job may be yet to start, or the connection down."""
    while True:
        time.sleep(_POLL_SECONDS)
        if is_called_off():
            with suppress(HostlerError):
                host.link.call(actions.SIGNAL_GATE, GateSignal(job=job, signal="abort"))
            time.sleep(4 * _POLL_SECONDS)


def _after_death(host: Host, sweep_id: str, death: jobs.JobDied, progress: Progress) -> SweepReport:
    """It is not started again unasked: a trial may have taken the host down."""
    progress("note", death.message)
    outcomes = switching.outcomes_after_death(host, sweep_id, progress)
    kept = host.link.call(actions.READ_SWEEP, None)
    if kept is None or kept["sweep"]["id"] != sweep_id:
        raise death
    host.error = HostlerError(f"The sweep was cut off. {CARRY_ON}")
    return {"sweep": kept["sweep"], "refused": {}, "outcome": outcomes[-1] if outcomes else None}


def _failure(outcome: Outcome) -> HostlerError | None:
    error = f"{outcome['error']} " if outcome["error"] else ""
    if outcome["result"] == "down":
        return Down(
            f"{error}What ran before the sweep did not come back: {outcome['restore_error']} "
            f"It is left to its restart policy; see `hostler logs`.{switching.still_to_do(outcome)}",
            outcome["log"],
        )
    if not (error or outcome["restore_error"] or "unfinished" in outcome):
        return None
    sentences = filter(None, [outcome["error"], outcome["restore_error"], CARRY_ON])
    return HostlerError(" ".join(sentences) + switching.still_to_do(outcome), outcome["log"])
