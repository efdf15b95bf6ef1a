"""An apply, as its list of steps. `hostler apply` takes them in one go, and `pyinfra` a few at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from ..console import terminal, unexpected
from ..errors import Exit, HostlerError, worst
from ..plan.findings import Effect
from . import ending
from .fleet.fleet import Fleet
from .fleet.host import Host, any_failed, on_each
from .prepare import preparation
from .report import drift
from .rollout import waves
from .rollout.order import Order

StepName = Literal["show the plan", "stop early", "confirm", "prepare", "switch"]


class Apply:
    """Its hosts have been surveyed."""

    def __init__(self, fleet: Fleet, hosts: Sequence[Host], shows_plan: bool, asks: bool) -> None:
        self.fleet, self.hosts = fleet, hosts
        self.orders: dict[Host, Order] = {}
        self.taken: set[StepName] = set()
        self.is_over = False
        # False in a deploy that has other operations, which may change the hosts or have work of their own.
        self.is_alone = True
        self._shows_plan, self._asks = shows_plan, asks
        # The hosts whose errors were shown with the plan. None if no plan was.
        self._shown: list[Host] | None = None

    def run(self, through: StepName = "switch") -> None:
        """Takes the steps up to `through` that have not been taken yet."""
        steps: dict[StepName, Callable[[], None]] = {
            "show the plan": self._show_plan,
            "stop early": self._stop_if_blocked_or_done,
            "confirm": self._confirm,
            "prepare": self._prepare,
            "switch": self._switch,
        }
        for name, step in steps.items():
            if name not in self.taken and not self.is_over:
                self.taken.add(name)
                step()
            if name == through:
                return

    def finish(self, as_json: bool) -> Exit:
        code = ending.finish(self.hosts, self.orders, as_json, self._shown)
        for host in (host for host in self.hosts if host.latest_plan):
            for finding in host.plan.with_effect(Effect.ADVICE, Effect.UNHEALED):
                terminal.tell(f"{host.name}: {finding.service}: left as it is: {finding.detail}", "yellow")
            if host.plan.with_effect(Effect.UNHEALED):
                code = worst([code, Exit.FAILED])
        return code

    def _show_plan(self) -> None:
        if self._shows_plan:
            drift.show(self.hosts)
            drift.recap(self.hosts)
            self._shown = [host for host in self.hosts if host.error]
        for move in self.fleet.new_pins:
            terminal.tell(str(move))

    def _stop_if_blocked_or_done(self) -> None:
        if self.is_alone:
            on_each(self.hosts, preparation.require_not_blocked)
            self.is_over = any_failed(self.hosts) or not self._has_work()

    def _has_work(self) -> bool:
        return self.fleet.lockfile.unsaved or any(host.plan.has_work for host in self.hosts)

    def _confirm(self) -> None:
        if self._asks:
            terminal.confirm("Apply?")

    def _prepare(self) -> None:
        with self._failing_every_host():
            if not self.is_alone:
                on_each(self.hosts, self.fleet.survey)
                on_each(self.hosts, preparation.require_not_blocked)
            if not any_failed(self.hosts):
                self.fleet.lockfile.save()
                self.fleet.hashes.save()
                preparation.prepare(self.fleet, self.hosts)

    def _switch(self) -> None:
        with self._failing_every_host():
            if not any_failed(self.hosts):
                orders = {host: preparation.order_for(self.fleet, host) for host in self.hosts}
                self.orders = {host: order for host, order in orders.items() if order.switches}
                waves.roll_out(self.orders)

    @contextmanager
    def _failing_every_host(self) -> Iterator[None]:
        """For an error that is no one host's. The run still has to end with its summary."""
        try:
            yield
        except Exception as error:
            failure = error if isinstance(error, HostlerError) else unexpected.explain(error)
            for host in self.hosts:
                host.error = host.error or failure
