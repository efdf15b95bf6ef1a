"""Hostler's steps in one pyinfra run. pyinfra calls an operation host by host, and a step needs them all at once."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import gevent
import gevent.lock
from pyinfra.api import BaseStateCallback
from pyinfra.context import ctx_host

from ..console import terminal
from ..errors import Exit, HostlerError
from ..plan import steps as plan_steps
from ..plan.steps import SUPPLYING, DeployStep
from ..run.apply import Steps
from ..run.fleet.host import Host, on_each
from .session import Session

Result = Literal["changed", "unchanged", "failed"]


@dataclass
class _Operation:
    """One of the deploy's calls of a step."""

    own: Steps = frozenset()
    # With the steps that those need, and that the deploy has not listed before.
    steps: dict[Host, Steps] = field(default_factory=dict)
    # The hosts whose `_if` holds.
    members: list[Host] = field(default_factory=list)
    is_taken: bool = False
    has_rolled_out: bool = False


class DeployRun(BaseStateCallback):  # type: ignore[misc]
    """Here `host` is Hostler's, and `pyinfra_host` is pyinfra's."""

    def __init__(self, session: Session) -> None:
        self.session, self.state, self.apply = session, session.state, session.apply
        self._operations: dict[str, _Operation] = defaultdict(_Operation)
        self._enrolled: set[Host] = set()
        self._listed: dict[Host, set[DeployStep]] = defaultdict(set)
        self._skipped: dict[Host, set[DeployStep]] = defaultdict(set)
        self._surveying: dict[Host, gevent.lock.RLock] = defaultdict(gevent.lock.RLock)
        self._taking = gevent.lock.RLock()
        self._ignored_errors: set[HostlerError] = set()
        self._smoke_errors: dict[Host, HostlerError] = {}
        # The hosts whose switch was the last thing to happen, so that its proofs still stand.
        self._just_switched: set[Host] = set()
        self.state.add_callback_handler(self)

    def host_of(self, pyinfra_host: Any) -> Host:
        return self.session.fleet.hosts[pyinfra_host.name]

    def _pyinfra_host(self, host: Host) -> Any:
        return self.state.inventory.get_host(host.name)

    # While the deploy is read

    def enrol(self, host: Host, steps: Steps) -> Steps:
        """Surveys the host. Returns the steps with the earlier ones that they have to take as well."""
        self._enrolled.add(host)
        # A node's plan depends on the other nodes.
        nodes = {node for each in host.inputs.values() for node in each.service.nodes}
        on_each([host], self._survey_once)
        on_each(map(self.session.fleet.hosts.__getitem__, nodes), self._survey_once)
        whole = {*steps, *(needed for step in steps for needed in step.needs - self._listed[host])}
        self._listed[host] |= whole
        return whole

    def _survey_once(self, host: Host) -> None:
        with self._surveying[host]:
            if host.latest_plan is None and host.error is None:
                self.session.connections[host.name].connect()
                self.session.fleet.survey(host)

    def note(self, op_hash: str, own: Steps, host: Host, steps: Steps) -> None:
        self._operations[op_hash].own = own
        self._operations[op_hash].steps[host] = steps

    def has_work(self, host: Host, steps: Steps) -> bool:
        return bool(steps and (host.error or plan_steps.with_work(host.plan) & steps))

    def close_enrolment(self, lost: dict[str, HostlerError]) -> None:
        """A deploy may give Hostler only some of its hosts. One that could not be reached had no chance to enrol."""
        everyone = self.session.fleet.hosts
        for name, error in lost.items():
            everyone[name].error = everyone[name].error or error
        self.apply.hosts = [host for host in everyone.values() if host in self._enrolled or host.name in lost]
        for host in self._enrolled:
            for service, each in host.inputs.items():
                if left_out := [node for node in each.service.nodes if everyone[node] not in self.apply.hosts]:
                    host.error = host.error or HostlerError(
                        f"{service} changes on all of its nodes at once. Give {left_out[0]} Hostler's operations too."
                    )

    @property
    def is_alone(self) -> bool:
        """Whether the deploy has no operations but Hostler's steps."""
        return all(op_hash in self._operations for op_hash in self.state.op_meta)

    @property
    def is_conditional(self) -> bool:
        given = (data.global_arguments for ops in self.state.ops.values() for data in ops.values())
        return any(each["_if"] or each["_ignore_errors"] for each in given)

    @property
    def steps(self) -> Steps:
        return {step for steps in self._listed.values() for step in steps}

    # While it runs

    def operation_start(self, state: Any, op_hash: str) -> None:
        """pyinfra asks a host's `_if` only when that host's turn comes, which is too late for a rollout."""
        if operation := self._operations.get(op_hash):
            active = [host for host in operation.steps if self._pyinfra_host(host) in state.active_hosts]
            verdicts = state.pool.map(lambda host: self._settle_condition(op_hash, host), active)
            chosen = {host for host, holds in zip(active, verdicts, strict=True) if holds}
            operation.members = [host for host in self.session.fleet.hosts.values() if host in chosen]
            for host in active:
                if host in chosen:
                    self._skipped[host] -= operation.own
                else:
                    self._skipped[host] |= operation.own

    def _arguments(self, op_hash: str, host: Host) -> dict[str, Any]:
        found: dict[str, Any] = self.state.get_op_data_for_host(self._pyinfra_host(host), op_hash).global_arguments
        return found

    def _settle_condition(self, op_hash: str, host: Host) -> bool:
        arguments = self._arguments(op_hash, host)
        conditions = [arguments["_if"]] if callable(arguments["_if"]) else arguments["_if"] or []
        with ctx_host.use(self._pyinfra_host(host)):
            holds = all(condition() for condition in conditions)
        arguments["_if"] = lambda: holds  # So that each is asked once.
        return holds

    def operation_end(self, state: Any, op_hash: str) -> None:
        ran = (ops[op_hash].operation_meta.executed for ops in state.ops.values() if op_hash in ops)
        if op_hash not in self._operations and any(ran):
            self.apply.distrust_plans()
            self._just_switched.clear()

    def result(self, op_hash: str, host: Host) -> Result:
        """The first host to get here takes all of them through the steps, and the others wait for it."""
        operation = self._operations[op_hash]
        with self._taking:
            if not operation.is_taken:
                operation.is_taken = True
                self._take(op_hash, operation)
        if self._has_failed(op_hash, host):
            self._note_failure(op_hash, host, ends_deploy=DeployStep.SWITCH not in operation.own)
            return "failed"
        steps = self._steps_to_take(operation, host)
        changes = self.apply.changes[host] & steps
        self.apply.changes[host] -= steps
        return "changed" if changes else "unchanged"

    def _steps_to_take(self, operation: _Operation, host: Host) -> Steps:
        """Earlier ones again too, in case another operation has undone their work."""
        return {*operation.own, *(needed for step in operation.own for needed in step.needs - self._skipped[host])}

    def _take(self, op_hash: str, operation: _Operation) -> None:
        for host in self.apply.hosts:
            if self._pyinfra_host(host) in self.state.failed_hosts and host.error is None:
                host.error = HostlerError("An earlier operation of this deploy failed on it.")
        switched_before = set(self.apply.orders)
        self.apply.take(
            {
                host: {*self._steps_to_take(operation, host), *self._steps_to_overlap(op_hash, host)}
                for host in operation.members
            }
        )
        switched = self.apply.orders.keys() - switched_before
        operation.has_rolled_out = bool(switched)
        self._just_switched |= switched

    @cached_property
    def _following(self) -> dict[str, str]:
        return dict(pairwise(self.state.get_op_order()))

    def _steps_to_overlap(self, op_hash: str, host: Host) -> Steps:
        """A build and a download run side by side if one is listed right after the other, with no `_if` of its own."""
        next_hash = self._following.get(op_hash, "")
        following = self._operations.get(next_hash, _Operation())
        are_both_supplying = self._operations[op_hash].own & SUPPLYING and following.own <= SUPPLYING
        if are_both_supplying and host in following.steps and not self._arguments(next_hash, host)["_if"]:
            return following.own
        return frozenset()

    def _has_failed(self, op_hash: str, host: Host) -> bool:
        failed = [each for each in self.apply.hosts if each.error]
        if self._operations[op_hash].has_rolled_out:
            # A rollout that stops has still succeeded on the hosts that it is through with.
            return bool(host.error or (failed and host in self.apply.orders and not host.was_switched))
        ahead = self._steps_to_overlap(op_hash, host)
        return any(each.failed_step not in ahead for each in failed)

    def passes_smoke_check(self, op_hash: str, host: Host) -> bool:
        from ..run import smoking

        if self._smoke_errors.pop(host, None):  # This is a retry.
            host.error = None
        if host.error is None:
            order = self.apply.orders.get(host) if host in self._just_switched else None
            proved = [each["service"] for each in order.changes if each["restart"] or each["recheck"]] if order else []
            seconds = self._arguments(op_hash, host)["_timeout"]
            try:
                with gevent.Timeout(seconds, HostlerError(f"The smoke check took over its `_timeout` of {seconds} s.")):
                    smoking.require_answers(host, but=proved)
            except HostlerError as error:
                if self._arguments(op_hash, host)["_ignore_errors"]:  # It must not keep a later `switch` from its work.
                    terminal.complain(error, host.name)
                    return False
                host.error = self._smoke_errors[host] = error
        if host.error:
            self._note_failure(op_hash, host, ends_deploy=False)
        return host.error is None

    def _note_failure(self, op_hash: str, host: Host, ends_deploy: bool) -> None:
        if self._arguments(op_hash, host)["_ignore_errors"]:
            self._ignored_errors.update(filter(None, [host.error]))
        elif ends_deploy:
            # Hosts that are not Hostler's stop too: their next operation may be to drain one that is.
            self.state.config.FAIL_PERCENT, self.state.should_raise_failed_hosts = 0, None
        elif self.state.should_raise_failed_hosts:
            # Without -y, pyinfra would ask whether to go on, before the report has said what failed.
            self.state.should_raise_failed_hosts = lambda state: False

    def finish(self, as_json: bool) -> Exit:
        code = self.apply.finish(as_json)
        errors = {host.error for host in self.apply.hosts if host.error}
        is_ignored = errors and errors <= self._ignored_errors and code != Exit.DOWN
        return Exit.OK if is_ignored else code
