"""An apply, as its list of steps. Both front doors take them in this order."""

import shlex
from collections.abc import Sequence

from ..console import terminal
from ..errors import Exit, worst
from ..plan.findings import Effect
from .fleet.fleet import Fleet
from .fleet.host import Target, on_each, side_by_side
from .prepare import preparation
from .report import drift, summary
from .rollout import switching, waves
from .rollout.order import Order


class Apply:
    def __init__(self, fleet: Fleet, as_json: bool = False) -> None:
        self.fleet = fleet
        self.targets: Sequence[Target] = list(fleet.targets.values())
        self.orders: dict[Target, Order] = {}
        self.reports_leftovers = True
        self._as_json = as_json
        self._has_reported = False
        self._shown: list[Target] = []

    @property
    def has_failed(self) -> bool:
        return any(target.error for target in self.targets)

    @property
    def has_work(self) -> bool:
        return self.fleet.lockfile.unsaved or any(not each.error and each.plan.has_work for each in self.targets)

    def announce(self) -> None:
        if not self._as_json:
            drift.show(self.targets)
            drift.recap(self.targets)
            self._has_reported = True
            self._shown = [target for target in self.targets if target.error]
        for move in self.fleet.new_pins:
            terminal.tell(str(move))

    def look_for_obstacles(self) -> None:
        on_each(self.targets, preparation.require_no_obstacle)

    def prepare(self) -> None:
        self.look_for_obstacles()
        if not self.has_failed:
            self.fleet.lockfile.save()
            self.fleet.hashes.save()
            preparation.prepare(self.fleet, self.targets)

    def switch(self) -> None:
        if self.has_failed:
            return
        self.orders = {
            target: Order(
                "apply",
                groups,
                preparation.secrets_for(self.fleet, target),
                any(plan.stops for plan in target.plan.services.values()),
            )
            for target in self.targets
            if (groups := target.plan.switches())
        }
        waves.roll_out(self.orders)

    def finish(self) -> Exit:
        surveyed = [target for target in self.targets if target.latest_plan]
        for target in () if self._has_reported else surveyed:
            for finding in (each for each in target.plan.own_findings if each.kind == "unreported-switch"):
                terminal.tell(f"{target.name}: {finding.detail}", "yellow")
        side_by_side(switching.acknowledge, surveyed)
        side_by_side(preparation.release_claim, surveyed)
        if self._as_json:
            terminal.print_json(summary.as_json(self.targets, self.orders))
        elif self.orders:
            summary.show(self.targets, self.orders)
        summary.complain([target for target in self.targets if target not in self._shown])
        if self.has_failed:
            self._say_how_to_go_on()
        codes = [target.error.exit_code for target in self.targets if target.error]
        for target in surveyed if self.reports_leftovers else ():
            for finding in target.plan.with_effect(Effect.ADVICE, Effect.UNHEALED):
                terminal.tell(f"{target.name}: {finding.service}: left as it is: {finding.detail}", "yellow")
                codes.append(Exit.FAILED if finding.effect is Effect.UNHEALED else Exit.OK)
        return worst(codes)

    def _say_how_to_go_on(self) -> None:
        failed = [target.name for target in self.targets if target.error]
        lead = (
            "The rollout stopped. Fix the cause, and apply again to carry on."
            if self.orders
            else "No server was stopped."
        )
        failed += [
            node
            for target in self.targets
            if target.error
            for each in target.inputs.values()
            for node in each.service.nodes
        ]
        # A release that has failed on one host is no reason to try it on the next.
        is_hosts_fault = not any(target.outcomes for target in self.targets if target.error)
        if is_hosts_fault and len(failed := list(dict.fromkeys(failed))) < len(self.targets):
            without = " ".join(f"--exclude {shlex.quote(name)}" for name in failed)
            lead += f" To go on without {', '.join(failed)}, add `{without}`."
        terminal.tell(lead)
