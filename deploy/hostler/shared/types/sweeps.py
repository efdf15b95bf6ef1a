"""A sweep: trials of one service, one after another, of which none is kept."""

from __future__ import annotations

from typing import Literal, TypedDict

from .measurements import Load, Measurement, Workload
from .switches import Outcome, SwitchRequest


class SweepRequest(TypedDict):
    service: str
    # Each of its switches is one trial.
    order: SwitchRequest
    # What progress calls each trial.
    labels: list[str]
    workload: Workload


class TrialResult(TypedDict):
    result: Literal["measured", "refused", "failed"]
    error: str | None
    log: list[str]
    ready_seconds: float | None
    measurement: Measurement | None


class Sweep(TypedDict):
    """How far the host's latest sweep has got. It is kept until a controller has shown all of it."""

    service: str
    # That of the request that last worked on it.
    id: str
    who: str
    time: float
    installed: str | None
    load: Load
    # The server that ran, before the trials and after them. Their difference is the host's own noise.
    baseline: TrialResult | None
    baseline_again: Measurement | None
    # Its ID as a trial. One with that ID is not started again.
    baseline_id: str | None
    # By `trial_id`.
    trials: dict[str, TrialResult]
    # An ID for each start of a trial that has not ended. The host may have gone down with it.
    unended: list[str]


class KeptSweep(TypedDict):
    sweep: Sweep
    is_running: bool


class SweepReport(TypedDict):
    sweep: Sweep
    # By `trial_id`. A refusal costs nothing, so it is not kept.
    refused: dict[str, TrialResult]
    # None if there was nothing left to do.
    outcome: Outcome | None
