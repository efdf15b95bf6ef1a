"""One switch: stop, start, prove, and then commit or restore."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ...shared.failure import Failure
from ...shared.sizes import MIB
from ...shared.switch_terms import NODE_LOST
from ..system import gpus
from . import commit, docker_servers, gpu_memory, holding, journal, reloading, restore, room, servers
from .gates import Gates
from .proving import Trial

if TYPE_CHECKING:
    from ...shared.types.progress import Progress, Step
    from ...shared.types.releases import Proof
    from ...shared.types.switches import Outcome, Server, Switch

# The time to stop for a unit that runs no server, such as one in a restart loop.
_QUIET_SECONDS = 30
# Idle use varies, so a restore accepts this much more than was in use before the new server started.
_IDLE_MARGIN = 256 * MIB


class Attempt:
    def __init__(self, switch: Switch, gates: Gates, progress: Progress) -> None:
        self.switch = switch
        self.gates = gates
        self.progress = progress
        self.cards = list({gpu["pci"]: gpu for server in switch["start"] for gpu in server["gpus"]}.values())
        # By PCI address: the memory in use at which a GPU counts as free for the next server.
        self.ceilings: dict[str, int] = {}
        self.trials: list[Trial] = []
        self.on_trial: Trial | None = None
        self.reached = reloading.reached_by(switch["stop"])

    def make(self, soak: float) -> Outcome:
        try:
            room.reserve(self.switch)
            self.stop_old()
            self.start_new()
            self._soak(soak)
            self._confirm_earlier_servers()
            docker_servers.sync(self.switch)
            docker_servers.require_still_stopped(self.switch)
            self.gates.wait("gate-commit", self._require_all_alive)
            self.progress("commit", ", ".join(self.switch["records"]))
        except Exception as error:
            return self._restore(error)
        return self._commit()

    def stop_old(self) -> None:
        used = gpus.memory_in_use(self.cards)
        for unit in self.switch["quiet"]:
            servers.halt_unit(unit, _QUIET_SECONDS)
        for server in (server for server in self.switch["stop"] if not server.get("reloads")):
            self.progress("stop", servers.name_of(server))
            servers.halt(server)
        self._await_gpu_memory(used)

    def _await_gpu_memory(self, used_before: dict[str, int]) -> None:
        """Waits until the stopped servers' memory is free, and then notes the level that a restore waits for."""
        self.ceilings = gpu_memory.ceilings_after(self.switch["stop"], self.cards, used_before)
        gpu_memory.await_release(self.cards, self.ceilings, self.progress)
        self.ceilings = {pci: used + _IDLE_MARGIN for pci, used in gpus.memory_in_use(self.cards).items()}

    def start_new(self) -> None:
        servers.rename(self.switch["renames"])
        servers.define(self.switch["start"])
        for server in self.switch["start"]:
            self.prove(server, start=True)

    def prove(self, server: Server, start: bool) -> None:
        """Starts a server and proves it. Without `start`, proves one that is running already."""
        idle = gpus.memory_in_use(server["gpus"])
        trial = self.on_trial = Trial(server, self._report_and_listen)
        if start:
            self.progress("reload" if server.get("reloads") else "start", trial.name)
            servers.start(server)
        proof = trial.prove()
        docker_servers.note_if_unchecked(server, self.progress)
        if "variables" in server:
            reloading.require_reach(server, self.reached, self.progress)
        if proof["figures"] and self.switch["action"] == "apply":
            trial.require_speed(proof["figures"], self._speed_before(server) if start else None)
        if holding.has_proofs(server):
            trial.hold(holding.predecessor(self.switch, server), proof["figures"])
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
        """The speed of this unit's old server or, for a new unit, of a server that stops for good."""
        stopped, starting = self.switch["stop"], [each["unit"] for each in self.switch["start"]]
        gone = [each for each in stopped if each["unit"] not in starting]
        for earlier in [each for each in stopped if each["unit"] == server["unit"]] or gone:
            if earlier["proof"] and earlier["proof"]["figures"]:
                return earlier["proof"]["figures"]["tokens_per_second"]
        return None

    def _soak(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        answering = [trial for trial in self.trials if trial.server["standard"] == "generates"]
        if not answering:
            return
        while (left := until - time.monotonic()) > 0:
            for trial in answering:
                self.on_trial = trial
                self._report_and_listen("soak", f"{trial.name}: {left:.0f} s left")
                trial.soak_step(until)

    def _confirm_earlier_servers(self) -> None:
        """A server that started later may have taken an earlier one's memory."""
        for trial in self.trials[:-1]:
            self.on_trial = trial
            trial.confirm()
        self.on_trial = None

    def _require_all_alive(self) -> None:
        for trial in self.trials:
            self.on_trial = trial
            trial.require_alive()
        self.on_trial = None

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
        """Whether a restore can work after a failed commit. If it cannot, the server that has passed keeps running.

        The old server needs disk space to start. The journal must also stop saying `committing`, or a recovery would
        finish the commit and stop the old server again.
        """
        try:
            room.require_for_start(self.switch)
            if is_journalled:
                journal.save(self.switch)
        except (Failure, OSError):
            return False
        return True

    def _restore(self, error: Exception) -> Outcome:
        self.switch["culprit"] = self.on_trial.server["unit"] if self.on_trial else None
        return restore.after(self.switch, self.explain(error), self.ceilings, self.progress)

    def explain(self, error: Exception) -> Failure:
        failure, trial = Failure.of(error), self.on_trial
        if trial is None:
            return failure
        log = failure.log
        with suppress(Failure, ValueError):
            log = trial.log() or log
        kind = failure.kind or ("node-lost" if any(NODE_LOST in line for line in log) else None)
        return Failure(f"{trial.name} failed. {failure.message}", log, kind)

    def _report_and_listen(self, step: Step, detail: str) -> None:
        self.progress(step, detail)
        self.gates.listen()
