"""The switch: stop, start, prove, commit, or else restore. It runs as a job, so the host decides alone.

Until the commit nothing that a boot reads is changed, and from the commit on the journal lets it be finished.
"""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from . import (
    commit,
    draft,
    gates,
    gpus,
    history,
    journal,
    lock,
    podman,
    restore,
    room,
    secrets,
    servers,
    state,
    stores,
    way_back,
)
from .failure import Failure
from .proving import Trial

if TYPE_CHECKING:
    from .shapes import Outcome, Progress, Proof, Server, Switch, SwitchRequest

# For a unit that runs no server, such as one in a restart loop.
_QUIET_SECONDS = 30


def rehearse(request: SwitchRequest, progress: Progress) -> None:
    """Makes every check that needs no downtime. The request names its secrets and does not hold them."""
    for changes in request["groups"]:
        draft.Draft(request["id"], request).change(changes)


def run(request: SwitchRequest, progress: Progress) -> list[Outcome]:
    """Makes one switch after another, up to the first that fails."""
    outcomes: list[Outcome] = []
    with lock.held(request["who"], f"switch-{request['id']}", wait=False):
        _end_unfinished(progress)
        secrets.create(request["secrets"])
        for index in range(len(request["undo"]) + len(request["groups"])):
            outcomes.append(_draft_and_make(request, index, progress))
            if outcomes[-1]["result"] != "committed" or "unfinished" in outcomes[-1]:
                break
    return outcomes


def _draft_and_make(request: SwitchRequest, index: int, progress: Progress) -> Outcome:
    drafting = draft.Draft(f"{request['id']}-{index + 1}", request)
    progress("check", "what runs now, and the way back to it")
    try:
        if index < len(request["undo"]):
            done = history.kept(request["undo"][index])
            if done is None:
                raise Failure("This host no longer has what it needs to take that switch back.")
            switch = drafting.undo(done)
        else:
            switch = drafting.change(request["groups"][index - len(request["undo"])])
        for server in switch["stop"] if switch["start"] else []:
            way_back.take_baseline(server, progress)
        doors = gates.Gates(f"switch-{request['id']}", switch, progress)
        for server in switch["recheck"]:
            _Run(switch, doors, progress).prove(server, start=False)
        doors.wait(gates.STOP)
        journal.begin(switch)
    except (Failure, OSError) as error:
        with suppress(OSError):
            journal.end()
        return commit.outcome_of(drafting.switch, "refused", Failure.of(error))
    return _Run(switch, doors, progress).make(request["soak"])


class _Run:
    def __init__(self, switch: Switch, doors: gates.Gates, progress: Progress) -> None:
        self.switch = switch
        self.gates = doors
        self.progress = progress
        self.cards = list({gpu["pci"]: gpu for server in switch["start"] for gpu in server["gpus"]}.values())
        self.ceilings: dict[str, int] = {}
        self.trials: list[Trial] = []
        self.on_trial: Trial | None = None

    def make(self, soak: float) -> Outcome:
        switch = self.switch
        try:
            room.reserve(switch)
            self._stop_old()
            servers.rename(switch["renames"])
            servers.define(switch["start"])
            for server in switch["start"]:
                self.prove(server, start=True)
            self._soak(soak)
            self.gates.wait(gates.COMMIT, self._require_all_alive)
            self.progress("commit", ", ".join(switch["records"]))
        except Exception as error:
            switch["culprit"] = self.on_trial.server["unit"] if self.on_trial else None
            return restore.after(switch, self._explain(error), self.ceilings, self.progress)
        return self._commit()

    def _commit(self) -> Outcome:
        room.release(self.switch)
        committing: Switch = {**self.switch, "committing": True}
        is_journalled = False
        try:
            commit.keep_late_edits(committing)
            journal.save(committing)
            is_journalled = True
            commit.write(committing)
        except (Failure, OSError) as error:
            if not self._can_go_back(is_journalled):
                return commit.put_off(committing, commit.outcome_of(committing, "committed"), error)
            failure = Failure(f"It passed, and could not be committed. {Failure.of(error).message}")
            return restore.after(self.switch, failure, self.ceilings, self.progress)
        return commit.complete(committing)

    def _can_go_back(self, is_journalled: bool) -> bool:
        """A server that has passed is not stopped for one that could not start, or that a recovery would stop again."""
        try:
            room.require_for_start(self.switch)
            if is_journalled:
                journal.save(self.switch)
        except (Failure, OSError):
            return False
        return True

    def _report_and_listen(self, step: str, detail: str) -> None:
        self.progress(step, detail)
        self.gates.listen()

    def _require_all_alive(self) -> None:
        for trial in self.trials:
            self.on_trial = trial
            trial.require_alive()
        self.on_trial = None

    def _stop_old(self) -> None:
        used = gpus.memory_in_use(self.cards)
        for unit in self.switch["quiet"]:
            servers.halt_unit(unit, _QUIET_SECONDS)
        for server in self.switch["stop"]:
            self.progress("stop", server["container"] or server["unit"])
            servers.halt(server)
        for gpu in self.cards if self.switch["stop"] else []:
            pci, proofs = gpu["pci"], [server["proof"] for server in self.switch["stop"] if server["release"]]
            if len(proofs) < len(self.switch["stop"]):
                self.ceilings[pci] = gpu["vram"] // 10  # What a hand-written server took is not known.
            elif taken := sum(proof["vram"].get(pci, 0) for proof in proofs if proof):
                self.ceilings[pci] = max(used.get(pci, 0) - taken * 4 // 5, gpu["vram"] // 10)
        gpus.await_release(self.cards, self.ceilings, self.progress)
        self.ceilings = {pci: idle + 256 * gpus.MIB for pci, idle in gpus.memory_in_use(self.cards).items()}

    def prove(self, server: Server, start: bool) -> None:
        idle = gpus.memory_in_use(server["gpus"])
        trial = self.on_trial = Trial(server, self._report_and_listen)
        if start:
            self.progress("start", trial.name)
            servers.start(server)
        proof = trial.prove()
        if proof["figures"] and self.switch["action"] == "apply":
            trial.require_speed(proof["figures"], self._speed_before(server) if start else None)
        if start:
            proof["vram"] = {
                pci: max(now - idle.get(pci, now), 0) for pci, now in gpus.memory_in_use(server["gpus"]).items()
            }
        else:
            self._keep_what_a_recheck_cannot_measure(server, proof)
        server["proof"] = proof
        self.trials.append(trial)
        self.on_trial = None

    def _keep_what_a_recheck_cannot_measure(self, server: Server, proof: Proof) -> None:
        earlier = self.switch["records"][server["container"] or ""]["proof"]
        proof["command"], proof["vram"] = (earlier["command"], earlier["vram"]) if earlier else (None, {})
        if proof["figures"]:
            proof["figures"]["ready_seconds"] = None

    def _speed_before(self, server: Server) -> float | None:
        stopped, starting = self.switch["stop"], [each["unit"] for each in self.switch["start"]]
        gone = [each for each in stopped if each["unit"] not in starting]
        for earlier in [each for each in stopped if each["unit"] == server["unit"]] or gone:
            if earlier["proof"] and earlier["proof"]["figures"]:
                return earlier["proof"]["figures"]["tokens_per_second"]
        return None

    def _soak(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        answering = [trial for trial in self.trials if trial.server["standard"] == "generates"]
        while answering and (left := until - time.monotonic()) > 0:
            for trial in answering:
                self.on_trial = trial
                self._report_and_listen("soak", f"{trial.name}: {left:.0f} s left")
                trial.soak_step(until)
        # A server that started later may have taken an earlier one's memory.
        for trial in self.trials[:-1]:
            self.on_trial = trial
            trial.confirm()
        self.on_trial = None

    def _explain(self, error: Exception) -> Failure:
        failure, trial = Failure.of(error), self.on_trial
        if trial is None:
            return failure
        log = failure.log
        with suppress(Failure, ValueError):
            log = trial.log() or log
        return Failure(f"{trial.name} failed. {failure.message}", log)


def recover(job: str, progress: Progress) -> None:
    """Waits for the switch that holds the lock, if any, and ends one that was cut off."""
    if holder := lock.holder():
        progress("wait", f"{lock.describe(holder)}; waiting for that switch to end")
    with lock.held("the host's own recovery", job, wait=True):
        _end_unfinished(progress)


def _end_unfinished(progress: Progress) -> None:
    switch, held = journal.held_over() or (journal.unfinished(), None)
    if switch is None:
        return journal.end()
    for record in switch["records"].values():
        stores.require_present(record["store"])
    room.release(switch)
    if switch["committing"]:
        progress("commit", "finishing a switch that was cut off after it had passed")
        outcome = commit.resume(switch, progress)
    elif held and not held["restore_error"]:
        held.pop("unfinished")
        outcome = restore.finish(switch, held)
    else:
        message, *log = switch["failure"] or ["The switch was cut off by a reboot or a kill before it had passed."]
        outcome = restore.after(switch, Failure(message, log), {}, progress)
    if obstacle := outcome.get("unfinished"):
        raise Failure(f"An earlier switch cannot be finished yet. {obstacle} The host keeps trying.")


def outcomes_of(request_id: str, progress: Progress) -> list[Outcome]:
    """For a controller whose job died, or could not write its answer."""
    noted = state.ledger("unreported")
    if held := journal.held_over():
        noted[held[1]["switch"]] = held[1]
    return [outcome for switch, outcome in noted.items() if switch.startswith(f"{request_id}-")]


def serving(names: list[str], progress: Progress) -> dict[str, str | None]:
    """The release that each service's container runs now, whatever the records say."""
    containers = podman.inspect(names, [])[0]
    return {name: each["release"] if (each := containers.get(name)) and each["running"] else None for name in names}


def acknowledge(switches: list[str], progress: Progress) -> None:
    """The controller has reported these switches and will not undo them, so what only an undo needs can go."""
    with state.editing("unreported") as unreported:
        for switch in [*switches, *filter(history.was_received, unreported)]:
            unreported.pop(switch, None)
    with suppress(lock.Busy), lock.held("a run that is tidying up", lock.TIDY, wait=False):
        if journal.unfinished() is None:
            secrets.remove(secrets.unneeded())
            history.forget_unneeded()
