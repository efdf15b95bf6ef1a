"""`hostler try`, as its list of steps."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ...config.gateway_service import GatewayService
from ...config.variants import Variant
from ...console import interruption, terminal
from ...console.activity import ACTIVITY
from ...errors import Down, HostlerError, Invalid, Unreachable
from ...plan.findings import Effect, Kind
from ...preflight import causes
from ...shared import actions, measurable, sweep_terms
from ...shared.types.measurements import Measurement, Workload
from ...shared.types.sweeps import Sweep, SweepReport, SweepRequest, TrialResult
from .. import ending
from ..fleet.fleet import Fleet
from ..fleet.host import Host, on_each, side_by_side
from ..prepare.preparation import Said
from ..rollout import hooks, switching
from ..rollout.gateways import Gateways
from ..rollout.order import Order
from ..rollout.replicas import Replicas
from . import cost, following, trials
from .trials import Trial


@dataclass(frozen=True, eq=False)
class Row:
    # None for what runs, if the config has changed since.
    variant: Variant | None
    # None if the sweep did not get to it.
    result: TrialResult | None
    release: str | None = None
    origins: Sequence[str] = ()
    cause: str | None = None
    is_trial: bool = True
    is_baseline: bool = False

    @property
    def measurement(self) -> Measurement | None:
        return self.result["measurement"] if self.result else None


@dataclass(frozen=True)
class Results:
    host: str
    service: str
    # Those of the trials, and then one for what runs if no trial is that.
    rows: Sequence[Row]
    baseline_again: Measurement | None
    # Whether `--data` was given.
    has_overrides: bool = False


def choose_host(hosts: Sequence[Host], name: str) -> Host:
    """One, so that the service's other replicas go on serving."""
    running = [host for host in hosts if host.declared.services[name].state == "running"]
    if not running:
        raise Invalid(f"{name} is not declared as running. Give it `state: running`, and try again.")
    service = running[0].declared.services[name]
    if isinstance(service, GatewayService):
        raise Invalid("The gateway serves no model of its own. Name a service that does.")
    if service.nodes:
        raise Invalid(
            f"{name} spans hosts, and a sweep has to be one host's to end. "
            "Try a variant with `hostler apply --data`, `bench` and `rollback`."
        )
    if running[1:]:
        terminal.tell(f"The trials run on {running[0].name} alone. `--limit` chooses another host.")
    return running[0]


class Experiment:
    """Errors before the sweep are raised. One that ends it is given to the host, as there are results to show."""

    def __init__(self, fleet: Fleet, host: Host, service: str, workload: Workload) -> None:
        self.fleet, self.host, self.service, self.workload = fleet, host, service, workload
        self.trials: list[Trial] = []
        self.report: SweepReport | None = None

    def run(self, wanted: Sequence[Variant], asks: bool) -> Results:
        self._await_host()
        self._require_fit()
        self.trials = trials.survey(self.fleet, self.host, self.service, wanted)
        earlier = self._earlier_sweep()
        waiting = [each for each in self.trials if not (each.refusal or cost.is_done(each, earlier))]
        self._show_cost(waiting, earlier)
        if waiting and asks:
            terminal.confirm("Try?")
        interruption.handle()
        try:
            self._prepare(waiting)
            if ready := [each for each in self.trials if not each.refusal]:
                self._sweep(ready)
        finally:
            self._tidy_up()
        return self._results()

    def forget(self) -> None:
        """Once the results have been shown, the same command begins anew."""
        if self.report and not self.host.error:
            with suppress(HostlerError):
                self.host.link.call(actions.FORGET_SWEEP, self.report["sweep"]["id"])

    def _await_host(self) -> None:
        """Lets what an earlier run has left come to its end, and says how it ended."""
        host = self.host
        self.fleet.survey(host)
        if host.plan.has(Kind.SWITCH_UNFINISHED):
            if (kept := host.link.call(actions.READ_SWEEP, None)) and kept["is_running"]:
                terminal.tell(f"A sweep of {kept['sweep']['service']} by {kept['sweep']['who']} is still under way.")
                following.attach(host, kept["sweep"])
                if host.error:
                    raise host.error
            with ACTIVITY.task(host.name) as progress:
                switching.recover(host, progress)
            self.fleet.survey(host)
        ending.tell_of_earlier_switches([host])
        for outcome in host.plan.snapshot["unreported"]:
            is_down = outcome["result"] == "down" and not host.plan.services[self.service].status["answers"]
            if is_down and self.service in outcome["services"]:
                switching.acknowledge(host)
                raise Down(f"{self.service} is down on {host.name}: {outcome['restore_error']} See `hostler logs`.")

    def _earlier_sweep(self) -> Sweep | None:
        """One that this one carries on."""
        kept, record = (
            self.host.link.call(actions.READ_SWEEP, None),
            self.host.plan.services[self.service].status["record"],
        )
        installed, ids = record["release"] if record else None, [trial.id for trial in self.trials]
        if kept and sweep_terms.can_carry_on(kept["sweep"], self.service, installed, self.workload["load"], ids):
            return kept["sweep"]
        return None

    def _require_fit(self) -> None:
        name, plan = self.service, self.host.plan.services[self.service]
        if blocking := [each.detail for each in self.host.plan.own_findings if each.effect is Effect.BLOCKS]:
            raise HostlerError("\n".join(blocking))
        if plan.former:
            raise Invalid(f"{self.host.name} still has {name} as {plan.former.name}. Apply the rename first.")
        if (record := plan.status["record"]) and record["state"] == "stopped":
            raise Invalid(f"{name} is stopped on {self.host.name}. Start it first, with `hostler start` or an apply.")
        if why := plan.wanted and measurable.obstacle(plan.wanted.release["checks"]):
            raise Invalid(f"{name} cannot be measured. {why}")

    def _is_as_declared(self) -> bool:
        plan = self.host.plan.services[self.service]
        installed = plan.status["release"] if plan.status["genuine"] else None
        return bool(installed and plan.wanted and plan.wanted.release["id"] == installed["id"])

    def _show_cost(self, waiting: Sequence[Trial], earlier: Sweep | None) -> None:
        where, status = f"{self.service} on {self.host.name}", self.host.plan.services[self.service].status
        news = (
            f", carrying on a sweep of {terminal.duration(max(time.time() - earlier['time'], 0))} ago"
            if earlier
            else ""
        )
        terminal.tell(f"{terminal.count(len(self.trials), 'trial')} of {where}{news}", "bold")
        cost.show_trials(self.trials, earlier)
        if not waiting:
            return
        if status["answers"] and not self._is_as_declared():
            terminal.tell("What runs differs from the config. The trials start from the config.", "yellow")
        downtime = cost.of_downtime(waiting, status, self.workload["load"]["seconds"])
        terminal.tell(f"Once all are prepared, {where} is out of service for {downtime}.")
        terminal.tell("Clients that use its port directly meet the trials. None is kept: what runs now comes back.")

    def _prepare(self, waiting: Sequence[Trial]) -> None:
        is_outdated = False
        said: Said = set()
        for number, trial in enumerate(waiting, start=1):
            ACTIVITY.say(self.host.name, f"preparing {number} of {len(waiting)}: {trial.variant}")
            brings_something = trial.plan.supplies.lacking
            trial.prepare(is_outdated, said)
            is_outdated = is_outdated or bool(brings_something)
            if trial.refusal:
                ACTIVITY.say(self.host.name, f"refused: {trial.why_refused.splitlines()[0]}", "yellow")

    def _sweep(self, ready: Sequence[Trial]) -> None:
        host = self.host
        reason = f"tried {'; '.join(each.label for each in ready)}"
        secrets = {name: value for each in ready for name, value in each.lacking_secrets().items()}
        order = Order("try", [[each.change(reason)] for each in ready], secrets)
        request: SweepRequest = {
            "service": self.service,
            "order": switching.request_for(host, order, 0),
            "labels": [each.label for each in ready],
            "workload": self.workload,
        }
        if host.declared.config.rollout.before:  # The user's own proxy cannot be asked which replicas are up.
            on_each([each for each in self.fleet.hosts.values() if each is not host], self.fleet.survey)
        replicas = Replicas(self.fleet, {host: order}, Gateways(self.fleet))
        if next(replicas.turns([[host]]), None):
            with hooks.around(self.fleet.project.root, {host: order}) as may_switch:
                if may_switch:
                    self._follow(request)
        if host.error and self.report is None:
            raise host.error

    def _follow(self, request: SweepRequest) -> None:
        try:
            self.report = following.run(self.host, request)
        except HostlerError as error:
            self.host.error = error

    def _tidy_up(self) -> None:
        """No error here may hide the results, or the error that ended the sweep."""
        if not isinstance(self.host.error, Unreachable):
            side_by_side(switching.acknowledge, [self.host])
            for trial in self.trials:
                with suppress(HostlerError):
                    trial.release_claim()

    def _results(self) -> Results:
        sweep = self.report["sweep"] if self.report else None
        baseline = sweep["baseline"] if sweep else None
        rows = [self._row_of(trial, baseline) for trial in self.trials]
        if sweep and baseline and not any(row.is_baseline for row in rows):
            declared = self.trials[0].variant.as_in(self.host.declared.as_written(self.service)).for_display()
            variant = declared if self._is_as_declared() else None
            rows.append(Row(variant, baseline, sweep["installed"], is_trial=False, is_baseline=True))
        has_overrides = any(layer.is_override for layer in self.host.declared.layers)
        return Results(self.host.name, self.service, rows, sweep["baseline_again"] if sweep else None, has_overrides)

    def _row_of(self, trial: Trial, baseline: TrialResult | None) -> Row:
        if trial.refusal:
            return Row(trial.variant, sweep_terms.unmeasured("refused", trial.why_refused, trial.refusal.log))
        assert self.report and trial.release and trial.id
        result = self.report["refused"].get(trial.id) or sweep_terms.result_of(self.report["sweep"], trial.id)
        cause = causes.explain(result["log"], trial.plan.inputs.engine.log_signatures) if result else None
        is_baseline = result is not None and result is baseline
        return Row(trial.variant, result, trial.release["id"], trial.origins, cause, is_baseline=is_baseline)
