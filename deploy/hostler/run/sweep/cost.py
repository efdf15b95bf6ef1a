"""What a sweep will cost, shown before anything is built or stopped."""

import math
import sys
from collections.abc import Sequence

from ...config import yaml_writer
from ...console import terminal
from ...console.terminal import count
from ...plan.findings import Kind
from ...shared import sweep_terms
from ...shared.types.hosts import ServiceStatus
from ...shared.types.sweeps import Sweep
from ..report import headlines
from .trials import Trial


def is_done(trial: Trial, earlier: Sweep | None) -> bool:
    return bool(earlier and trial.id and sweep_terms.result_of(earlier, trial.id))


def _runs_now(trial: Trial) -> bool:
    status = trial.plan.status
    running = status["release"] if status["genuine"] and status["answers"] else None
    return running is not None and sweep_terms.trial_id(running["id"], running["checks"]) == trial.id


def _of_trial(trial: Trial, earlier: Sweep | None) -> str:
    if trial.refusal:
        return "none: refused"
    if is_done(trial, earlier):
        return "none: done already"
    if _runs_now(trial):
        return "none: it runs now"
    return ", ".join([*headlines.supplying(trial.plan), "restart" if headlines.is_up(trial.plan) else "start"])


def _notes(trial: Trial) -> list[str]:
    if trial.refusal:
        return trial.why_refused.splitlines()
    return [*trial.origins, *(each.detail for each in trial.plan.findings if each.kind is Kind.PREFLIGHT_WARNING)]


def show_trials(trials: Sequence[Trial], earlier: Sweep | None) -> None:
    rows = [
        [
            *(yaml_writer.flow(value) for value in each.variant.values.values()),
            _of_trial(each, earlier),
        ]
        for each in trials
    ]
    notes = [terminal.wrapped(_notes(each)) for each in trials]
    terminal.table([*trials[0].variant.values, "COST"], rows, sys.stderr, notes)


def of_downtime(waiting: Sequence[Trial], status: ServiceStatus, seconds: float) -> str:
    """What runs is measured before the trials and after them, and has to load again."""
    trials = len({trial.id or str(trial.variant) for trial in waiting if not _runs_now(trial)})
    starts = trials + bool(trials and status["answers"])
    measurements = starts + bool(status["answers"])
    proof = status["record"] and status["record"]["proof"]
    ready = math.ceil(proof["figures"]["ready_seconds"] or 0) if proof and proof["figures"] else 0
    parts = f"{count(measurements, 'measurement')} of {terminal.duration(seconds)}"
    if starts:
        parts += f" and {count(starts, 'start')}" + (f" of about {terminal.duration(ready)}" if ready else "")
    return f"at least {terminal.duration(measurements * seconds + starts * ready)}, for {parts}"
