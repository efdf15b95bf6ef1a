"""The sweep job: starts, proves and measures one trial after another, and then brings back what ran.

Each trial is a switch with nothing to commit. So however the job ends, its journal can only lead to a restore.
"""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared import actions, measurable, sweep_terms
from ...shared.failure import Failure
from ...shared.switch_terms import switch_id_of, switch_job
from ..measuring import load_test
from ..runtime import secrets
from ..state import deployed, lock, sweeps
from . import commit, draining, gates, journal, overrides, records, recovery, restore, room, servers, switching
from .attempt import Attempt
from .composing import Composer
from .proving import Trial

if TYPE_CHECKING:
    from ...shared.types.progress import Progress, Step
    from ...shared.types.sweeps import Sweep, SweepReport, SweepRequest, TrialResult
    from ...shared.types.switches import Outcome, Server, Switch

# One cut may be chance. A trial that is under way in two probably takes the host down.
_MOST_CUTS = 2


class _CalledOff(Exception):
    """Not a Failure, so that it is not taken for a trial's."""


@actions.SWEEP.handler
def run(request: SweepRequest, progress: Progress) -> SweepReport:
    order = request["order"]
    with lock.held(order["who"], switch_job(order["id"]), wait=False):
        recovery.end_unfinished(progress)
        return _Sweeper(request, progress).run()


def _ids(request: SweepRequest) -> list[str]:
    releases = [changes[0]["release"] for changes in request["order"]["switches"]]
    return [sweep_terms.trial_id(each["id"], each["checks"]) for each in releases if each]


def _carried_on(request: SweepRequest) -> Sweep:
    name, order, load = request["service"], request["order"], request["workload"]["load"]
    record, earlier = deployed.record(name), sweeps.latest()
    installed = record["release"] if record else None
    if earlier and (
        earlier["id"] == order["id"] or sweep_terms.can_carry_on(earlier, name, installed, load, _ids(request))
    ):
        return {**earlier, "id": order["id"], "who": order["who"]}
    return {
        "service": name,
        "id": order["id"],
        "who": order["who"],
        "time": time.time(),
        "installed": installed,
        "load": load,
        "baseline": None,
        "baseline_again": None,
        "baseline_id": None,
        "trials": {},
        "unended": [],
    }


def _with_nothing_to_commit(switch: Switch) -> Switch:
    kept = {
        name: switch["records_before"][name] or records.blank(wanted["store"])
        for name, wanted in switch["records"].items()
    }
    return {**switch, "records": kept, "files": {}, "aside": {}, "releases": []}


class _Sweeper:
    def __init__(self, request: SweepRequest, progress: Progress) -> None:
        self.request, self.progress = request, progress
        self.sweep = _carried_on(request)
        self.job = switch_job(self.sweep["id"])
        self.refused: dict[str, TrialResult] = {}
        # By ID: what progress calls each trial that is still to run, and its switch.
        self.waiting: dict[str, tuple[str, Switch]] = {}
        self.ceilings: dict[str, int] = {}

    def run(self) -> SweepReport:
        self._compose()
        sweeps.save(self.sweep)
        outcome = self._try_all_and_restore() if self.waiting else None
        return {"sweep": self.sweep, "refused": self.refused, "outcome": outcome}

    def _compose(self) -> None:
        """All trials, before anything stops. One that was cut off goes last, in case it was the cause."""
        order, unended = self.request["order"], self.sweep["unended"]
        for trial, label, changes in zip(_ids(self.request), self.request["labels"], order["switches"]):
            if trial in self.waiting or sweep_terms.result_of(self.sweep, trial):
                continue
            if unended.count(trial) >= _MOST_CUTS:
                error = f"The host went down, or the sweep was killed, {_MOST_CUTS} times during this trial."
                self.sweep["trials"][trial] = sweep_terms.unmeasured("failed", error)
                continue
            try:
                switch = Composer(switch_id_of(order["id"], 1), order).change(changes)
                self.waiting[trial] = label, _with_nothing_to_commit(switch)
            except (Failure, OSError) as error:
                self.refused[trial] = sweep_terms.unmeasured("refused", Failure.of(error).message)
        self.waiting = dict(sorted(self.waiting.items(), key=lambda each: each[0] in unended))

    def _try_all_and_restore(self) -> Outcome:
        secrets.create(self.request["order"]["secrets"])
        # The one in the journal.
        self.switch = first = next(iter(self.waiting.values()))[1]
        for _, switch in self.waiting.values():
            # Each has looked at the host anew, and a server that keeps crashing looks different each time.
            switch["stop"], switch["quiet"], switch["waking"] = first["stop"], first["quiet"], first["waking"]
            switching.take_baselines(switch, self.progress)
        failure = None
        try:
            journal.arm()
            journal.save(self.switch)
            room.reserve(self.switch)
            draining.clear(self.switch, self.switch["stop"], self._report_and_listen)
            self._try_all()
        except _CalledOff:
            pass
        except Exception as error:
            failure = Failure.of(error)
        return restore.after(self.switch, failure, self.ceilings, self.progress)

    def _try_all(self) -> None:
        old = next(filter(_can_be_measured, self.switch["stop"]), None)
        if old and not self._has_baseline():
            self.sweep["baseline"] = self._measure_what_ran(old, "before the trials")
            self.sweep["baseline_id"] = sweep_terms.trial_id(old["release"], old["checks"])
            sweeps.save(self.sweep)
        left = [trial for trial in self.waiting if not sweep_terms.result_of(self.sweep, trial)]
        if not left:
            return
        # One stop serves all trials, so it waits for the GPUs of all.
        candidates = [server for _, switch in self.waiting.values() for server in switch["start"]]
        stopping = self._attempt({**self.switch, "start": candidates})
        stopping.stop_old()
        self.ceilings = stopping.ceilings
        for number, trial in enumerate(left, start=1):
            label, self.switch = self.waiting[trial]
            journal.save(self.switch)
            self._report_and_listen("trial", f"{number} of {len(left)}: {label}")
            self._try(trial)
            restore.withdraw(self.switch, self.ceilings, self.progress)
        if old and self._has_baseline():
            self._measure_again(old)

    def _has_baseline(self) -> bool:
        return bool(self.sweep["baseline"] and self.sweep["baseline"]["measurement"])

    def _try(self, trial: str) -> None:
        self.sweep["unended"].append(trial)
        sweeps.save(self.sweep)
        try:
            result = self.sweep["trials"][trial] = self._start_and_measure()
        finally:
            self.sweep["unended"].remove(trial)
            sweeps.save(self.sweep)
        if result["measurement"]:  # One that has failed gets less time to stop.
            (server,) = self.switch["start"]
            self.progress("stop", servers.name_of(server))
            servers.halt(server)
            overrides.remove(server["unit"])

    def _start_and_measure(self) -> TrialResult:
        attempt = self._attempt(self.switch)
        try:
            attempt.start_new()
            attempt.on_trial = attempt.trials[0]
            return self._measure(attempt.on_trial)
        except Failure as error:
            if attempt.on_trial is None:
                raise  # It is the host's fault, as with a full disk.
            return self._failed(attempt, error)

    def _measure_what_ran(self, old: Server, when: str) -> TrialResult:
        self._report_and_listen("trial", f"what ran, {when}")
        attempt = self._attempt(self.switch)
        attempt.on_trial = Trial(old, self._report_and_listen)
        try:
            return self._measure(attempt.on_trial)
        except Failure as error:
            result = self._failed(attempt, error)
            servers.halt(old)  # The load may have wedged it, and a restore leaves a running server alone.
            return result

    def _measure_again(self, old: Server) -> None:
        self.switch = {**self.switch, "start": []}
        journal.save(self.switch)
        with suppress(Failure):  # The restore tries once more, and reports it.
            old["container_id"] = restore.bring_back(self.switch, old, self.progress)["container"]
            journal.save(self.switch)
            self.sweep["baseline_again"] = self._measure_what_ran(old, "after the trials")["measurement"]
            sweeps.save(self.sweep)

    def _measure(self, trial: Trial) -> TrialResult:
        """Raises if the server does not answer correctly after the load."""
        server = trial.server
        trial.require_alive()
        measurement = load_test.run(server["checks"], server["gpus"], self.request["workload"], self._report_and_listen)
        try:
            trial.confirm()
        except Failure as failure:
            raise Failure(f"It did not stand the load. {failure.message}", failure.log) from None
        figures = server["proof"] and server["proof"]["figures"]
        return {
            "result": "measured",
            "error": None,
            "log": [],
            "ready_seconds": figures["ready_seconds"] if figures else None,
            "measurement": measurement,
        }

    def _failed(self, attempt: Attempt, error: Failure) -> TrialResult:
        failure = commit.concealed(self.switch, attempt.explain(error))
        self.progress("note", failure.message)
        return sweep_terms.unmeasured("failed", failure.message, failure.log)

    def _attempt(self, switch: Switch) -> Attempt:
        return Attempt(switch, gates.Gates(self.job, switch, self.progress, False), self._report_and_listen)

    def _report_and_listen(self, step: Step, detail: str) -> None:
        if gates.was_told(self.job, "abort"):
            raise _CalledOff
        self.progress(step, detail)


def _can_be_measured(server: Server) -> bool:
    return server["serving"] and server["standard"] == "generates" and not measurable.obstacle(server["checks"])
