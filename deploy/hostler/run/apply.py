"""An apply, as its list of steps. `hostler apply` takes them in one go, and `pyinfra` an operation at a time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager

from ..console import terminal, unexpected
from ..errors import Exit, HostlerError, worst
from ..plan import steps as plan_steps
from ..plan.findings import Effect, Kind
from ..plan.steps import SUPPLYING, DeployStep
from ..shared import actions
from . import ending
from .fleet.fleet import Fleet
from .fleet.host import Host, any_failed, on_each
from .prepare import preparation
from .prepare.preparation import Preparation
from .report import invitation, plans
from .rollout import gateways, rollout, switching, watchdogs
from .rollout.order import Order

Steps = Set[DeployStep]


class Apply:
    """Its hosts have been surveyed."""

    def __init__(
        self, fleet: Fleet, hosts: Sequence[Host], shows_plan: bool, asks: bool, shows_diffs: bool = False
    ) -> None:
        self.fleet, self.hosts = fleet, hosts
        self.orders: dict[Host, Order] = {}
        # The steps that have changed each host.
        self.changes: dict[Host, set[DeployStep]] = defaultdict(set)
        self._preparation = Preparation(fleet)
        self._shows_plan, self._asks, self._shows_diffs = shows_plan, asks, shows_diffs
        self._outdated: set[Host] = set()
        # The hosts whose errors were shown with the plan. None if no plan was.
        self._shown: list[Host] | None = None

    def run(self, steps: Steps = frozenset(DeployStep)) -> None:
        self.show_plan()
        if not self.is_blocked() and self.has_work(steps):
            self.confirm(steps)
            self.take(dict.fromkeys(self.hosts, steps))

    def show_plan(self) -> None:
        if self._shows_plan:
            plans.show(self.hosts, self._shows_diffs, recaps=True)
            self._shown = [host for host in self.hosts if host.error]
        self.tell_of_pins()

    def tell_of_pins(self) -> None:
        for line in self.fleet.pin_news:
            terminal.tell(line)
        for line in self.fleet.pin_warnings:
            terminal.tell(line, "yellow")

    def is_blocked(self) -> bool:
        on_each(self.hosts, preparation.require_not_blocked)
        return any_failed(self.hosts)

    def has_work(self, steps: Steps) -> bool:
        return self.fleet.lockfile.unsaved or any(plan_steps.with_work(host.plan) & steps for host in self.hosts)

    def confirm(self, steps: Steps) -> None:
        if not self._asks:
            return
        if DeployStep.SWITCH not in steps:
            return terminal.confirm("Prepare? No server is stopped or started.")
        if plans.restarts_a_server(self.hosts):
            terminal.tell("A server is down while it restarts. If the new one fails, the previous one comes back.")
        terminal.confirm("Apply?")

    def distrust_plans(self) -> None:
        """For when something other than Hostler may have changed the hosts."""
        self._outdated.update(self.hosts)

    def take(self, given: Mapping[Host, Steps]) -> None:
        """Each step ends on all hosts before the next begins. One that is done already costs nothing."""
        hosts = [host for host in given if host not in self.orders]

        def having(step: DeployStep) -> list[Host]:
            return [] if any_failed(self.hosts) else [host for host in hosts if step in given[host]]

        with self._failing_every_host():
            self._survey_again([host for host in hosts if host in self._outdated])
            on_each(hosts, preparation.require_not_blocked)
            on_each(hosts, lambda host: _require_earlier_steps(host, given[host]))
            if any_failed(self.hosts):
                return
            self.fleet.lockfile.save()
            self.fleet.hashes.save()
            held_back = [host for host in hosts if host.plan.needs_set_up and DeployStep.SET_UP not in given[host]]
            # An image that only lacks its tag gets it now, so that preflight can ask it.
            with self._noting_changes(hosts, {DeployStep.SET_UP, DeployStep.BUILD_IMAGES}):
                self._preparation.set_up([host for host in hosts if host not in held_back])
            with self._noting_changes(hosts, SUPPLYING):
                self._preparation.supply(having(DeployStep.BUILD_IMAGES), having(DeployStep.STAGE_MODELS))
            with self._noting_changes(hosts, {DeployStep.WRITE_UNITS}):
                self._preparation.write_units(having(DeployStep.WRITE_UNITS))
            self._switch(having(DeployStep.SWITCH))

    def _survey_again(self, hosts: Sequence[Host]) -> None:
        on_each(hosts, self.fleet.survey)
        self._preparation.forget(hosts)
        self._outdated.difference_update(hosts)

    @contextmanager
    def _noting_changes(self, hosts: Sequence[Host], steps: Steps) -> Iterator[None]:
        """A step has changed a host if it had work there, and has none now."""
        before = {host: plan_steps.with_work(host.plan) & steps for host in hosts}
        yield
        for host in hosts:
            self.changes[host] |= before[host] - plan_steps.with_work(host.plan)

    def _switch(self, hosts: Sequence[Host]) -> None:
        on_each(hosts, lambda host: _require_fellow_nodes(host, hosts))
        if not any_failed(hosts):
            on_each(hosts, lambda host: watchdogs.add(self.fleet, host))
        if any_failed(hosts):
            return
        orders = {host: order for host in hosts if (order := preparation.order_for(self.fleet, host)).switches}
        self.orders.update(orders)
        rollout.roll_out(self.fleet, orders)
        for host in filter(switching.has_changed, orders):
            self.changes[host].add(DeployStep.SWITCH)
        if not any_failed(self.hosts):
            on_each([host for host in hosts if host.plan.has(Kind.ROTATION_UNUSED)], self._stop_answering_gateways)
            on_each(filter(watchdogs.differ, hosts), self._settle_watchdogs)

    def _settle_watchdogs(self, host: Host) -> None:
        watchdogs.settle(self.fleet, host)
        self.changes[host].add(DeployStep.SWITCH)

    def _stop_answering_gateways(self, host: Host) -> None:
        host.link.call(actions.SET_UP_ROTATION, None)
        self.changes[host].add(DeployStep.SWITCH)

    @contextmanager
    def _failing_every_host(self) -> Iterator[None]:
        """For an error that is no one host's. The run still has to end with its summary."""
        try:
            yield
        except Exception as error:
            failure = error if isinstance(error, HostlerError) else unexpected.explain(error)
            for host in self.hosts:
                host.error = host.error or failure

    def finish(self, as_json: bool) -> Exit:
        if not any_failed(self.hosts) and any(self.changes.values()):
            running = [host for host in self.hosts if host.gateway and host.gateway.state == "running"]
            on_each(running, lambda host: gateways.review(self.fleet, host))
        code = ending.finish(self.hosts, self.orders, as_json, self._shown)
        surveyed = [host for host in self.hosts if host.latest_plan]
        ending.tell_of_interims(surveyed)
        for host in surveyed:
            for finding in host.plan.with_effect(Effect.ADVICE, Effect.UNHEALED):
                terminal.tell(f"{host.name}: {finding.service}: left as it is: {finding.detail}", "yellow")
            if host.plan.with_effect(Effect.UNHEALED):
                code = worst([code, Exit.FAILED])
        waiting = [host.name for host in surveyed if host.plan.switches() and host not in self.orders]
        if waiting and not any_failed(self.hosts):
            terminal.tell(f"Not applied yet: {', '.join(waiting)}. `hostler apply` does the rest.")
        elif code is Exit.OK and not as_json:
            invitation.show(self.fleet, surveyed)
        return code


def _require_earlier_steps(host: Host, steps: Steps) -> None:
    work = plan_steps.with_work(host.plan)
    for step in (step for step in DeployStep if step in steps & work):
        if skipped := (step.needs - steps) & work:
            raise HostlerError(
                f"The step `{step}` needs `{min(skipped)}` first, which an `_if` has skipped. Give both that `_if`."
            )


def _require_fellow_nodes(host: Host, switching_hosts: Sequence[Host]) -> None:
    names = {each.name for each in switching_hosts}
    for name, plan in host.plan.services.items():
        if plan.switches and (left_out := [node for node in plan.inputs.service.nodes if node not in names]):
            raise HostlerError(f"{name} changes on all of its nodes at once. Give {left_out[0]} the same `switch`.")
