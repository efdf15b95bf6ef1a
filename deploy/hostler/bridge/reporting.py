"""Gives a `pyinfra` command Hostler's report and exit codes, once its deploy has called one of Hostler's steps."""

import sys
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import gevent.lock
from pyinfra.api.exceptions import PyinfraError

from ..console import interruption, terminal
from ..errors import Exit, HostlerError, Invalid
from ..plan.steps import DeployStep
from ..run.fleet.host import any_failed
from ..run.report import drift, plans
from ..run.report.metrics_file import MetricsFile
from . import invocation
from .connecting import Connecting
from .deploy_run import DeployRun
from .session import Options, Session

REPLACED = ("_do_confirm", "run_ops", "print_run_json", "_exit")
# pyinfra refuses a flag that it does not know, so `--deep` and `--metrics-file` are given as `--data`.
_DEEP = "hostler_deep=true"
_METRICS_FILE = "hostler_metrics_file"
_RUNS: "WeakKeyDictionary[Any, DeployRun]" = WeakKeyDictionary()
_BEGINNING = gevent.lock.RLock()


def run_of(state: Any) -> DeployRun:
    """The first call loads the config. If that fails, the other hosts do not try it again."""
    with _BEGINNING:
        if state not in _RUNS:
            invocation.require_not_failed()
            arguments = invocation.arguments()
            try:
                _RUNS[state] = _Reporting(state, arguments).run if arguments else _under_api(state)
            except HostlerError as error:
                invocation.fail(error)
    return _RUNS[state]


def _under_api(state: Any) -> DeployRun:
    return DeployRun(Session(state, Options(applying=True)))


class _Reporting:
    def __init__(self, state: Any, arguments: dict[str, Any]) -> None:
        for flag in ("serial", "no_wait"):
            if arguments[flag]:
                name = f"--{flag.replace('_', '-')}"
                raise Invalid(f"{name} would defeat the rollout's order. Use `rollout:` instead. Nothing was changed.")
        interruption.handle()
        self._as_json = arguments["json_output"]
        self._is_dry = arguments["dry"] or (self._as_json and not arguments["yes"])
        options = Options(
            arguments["inventory"],
            [*arguments["limit"], *arguments["exclude"]],
            arguments["data"],
            applying=not self._is_dry,
            checking=self._is_dry,
            deep=_DEEP in map(str.lower, arguments["data"]),
            shows_plan=not self._as_json,
            shows_diffs=arguments["diff"],
            asks=not arguments["yes"],
        )
        data = dict(pair.partition("=")[::2] for pair in arguments["data"])
        self._metrics = MetricsFile(data.get(_METRICS_FILE) if self._is_dry else None)
        with self._metrics.noting_failure():
            self.run = DeployRun(Session(state, options))
        self._has_announced = self._has_other_failure = False
        self._original = invocation.replace(REPLACED, self)
        Connecting.are_errors_reported = True
        if state.should_raise_failed_hosts:
            state.should_raise_failed_hosts = self._ask_whether_to_stop

    def _ask_whether_to_stop(self, state: Any) -> bool:
        try:
            terminal.confirm("An operation has failed on some hosts. Go on with the others?")
        except HostlerError:
            return True
        return False

    def _announce(self) -> None:
        if self._has_announced:
            return
        self._has_announced = True
        run, apply = self.run, self.run.apply
        run.close_enrolment(Connecting.lost(run.state))
        if not self._is_dry:
            apply.show_plan()
            # Another operation may remove what blocks a host, and `_if` or `_ignore_errors` may pass over it.
            if run.steps and run.is_alone and not run.is_conditional and apply.is_blocked():
                self._exit()
            return
        if self._as_json:
            terminal.print_json(drift.as_json(apply.hosts))
        else:
            plans.show_check(apply.hosts, run.session.options.shows_diffs, "leave out `--dry`")
        apply.tell_of_pins()

    def _do_confirm(self, message: str) -> bool:
        self._announce()
        try:
            if not self.run.is_alone or any_failed(self.run.apply.hosts) or self.run.apply.has_work(self.run.steps):
                self.run.apply.confirm(frozenset(DeployStep))
        except HostlerError as error:
            invocation.fail(error)
        return True

    def run_ops(self, state: Any, **named: Any) -> None:
        self._announce()
        try:
            self._original["run_ops"](state, **named)
        except PyinfraError as error:
            self._has_other_failure = True
            if not any_failed(self.run.apply.hosts):
                terminal.tell(str(error), "red")
            self._exit()

    def print_run_json(self, state: Any, dry: bool) -> None:
        """Hostler's own JSON takes its place."""

    def _exit(self) -> NoReturn:
        self._announce()
        code = drift.exit_code(self.run.apply.hosts) if self._is_dry else self.run.finish(self._as_json)
        is_failed = self._has_other_failure or self.run.state.failed_hosts
        code = Exit.FAILED if is_failed and code in (Exit.OK, Exit.DRIFT) else code
        sys.exit(self._metrics.write(self.run.apply.hosts, code))
