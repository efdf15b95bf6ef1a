"""Gives the plain `pyinfra` command Hostler's report, exit codes and SSH settings, by wrapping its steps."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import gevent.lock
import greenlet
import pyinfra
import pyinfra_cli.cli
from pyinfra.api.exceptions import PyinfraError

from ..console import interruption, terminal
from ..errors import Exit, HostlerError, Invalid
from ..run.fleet.host import any_failed
from ..run.report import drift
from . import inventories
from .session import Options, Session

# pyinfra refuses a flag that it does not know, so `--deep` is given as `--data`.
_DEEP = "hostler_deep=true"
_STEPS = (
    "make_inventory",
    "connect_all",
    "print_meta",
    "_do_confirm",
    "run_ops",
    "print_results",
    "print_run_json",
    "_exit",
)


def _arguments() -> dict[str, Any] | None:
    """The command's parsed arguments. Deploy files run in greenlets, which click's context does not reach."""
    main = greenlet.getcurrent()
    while main.parent:
        main = main.parent
    frame = main.gr_frame or sys._getframe()
    while frame and frame.f_code is not pyinfra_cli.cli.cli.callback.__code__:
        frame = frame.f_back
    return dict(frame.f_locals["kwargs"]) if frame else None


def configure() -> None:
    """Other deploys, `pyinfra exec` and `pyinfra fact` in the same folder are left alone."""
    arguments = _arguments() if pyinfra.is_cli else None
    files = [Path(name) for name in arguments["operations"] if name.endswith(".py")] if arguments else []
    if arguments and any(file.is_file() and b"hostler" in file.read_bytes() for file in files):
        _Wrappers.install(arguments)


def session_for(state: Any) -> Session:
    if session := Session.of(state):
        return session
    arguments = _arguments() if pyinfra.is_cli else None
    if arguments is None:
        return Session(state, Options(applying=True))
    return _Wrappers.install(arguments).begin(state)


def _fail(error: HostlerError) -> NoReturn:
    terminal.complain(error)
    sys.exit(error.exit_code)


class _Wrappers:
    """Each method in _STEPS takes the place of the function of that name in pyinfra's command."""

    _installed: "_Wrappers | None" = None

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.arguments = arguments
        self.is_dry = arguments["dry"] or (arguments["json_output"] and not arguments["yes"])
        self.original: dict[str, Callable[..., Any]] = {step: getattr(pyinfra_cli.cli, step) for step in _STEPS}
        self.session: Session | None = None
        self.announced = False
        self.is_about_to_ask = False
        self.other_failure = False
        self._beginning = gevent.lock.RLock()

    @classmethod
    def install(cls, arguments: dict[str, Any]) -> "_Wrappers":
        if cls._installed is None:
            cls._installed = cls(arguments)
            for step in _STEPS:
                setattr(pyinfra_cli.cli, step, getattr(cls._installed, step))
            os.environ["PYINFRA_PROGRESS"] = "off"  # Its spinner would draw over the live view.
            interruption.handle()
        return cls._installed

    def begin(self, state: Any) -> Session:
        arguments = self.arguments
        options = Options(
            arguments["inventory"],
            [*arguments["limit"], *arguments["exclude"]],
            arguments["data"],
            applying=not self.is_dry,
            deep=_DEEP in map(str.lower, arguments["data"]),
            shows_plan=not arguments["json_output"],
            asks=not arguments["yes"],
        )
        with self._beginning:
            try:
                for flag in ("serial", "no_wait"):
                    if arguments[flag]:
                        name = f"--{flag.replace('_', '-')}"
                        raise Invalid(
                            f"{name} would defeat the rollout's order. Use `rollout:` instead. Nothing was changed."
                        )
                self.session = self.session or Session(state, options)
            except HostlerError as error:
                _fail(error)
        return self.session

    def make_inventory(self, name: str, **named: Any) -> Any:
        try:
            return inventories.read(lambda: self.original["make_inventory"](name, **named), name)
        except HostlerError as error:
            _fail(error)

    def connect_all(self, state: Any) -> None:
        session = self.begin(state)
        session.connect(then=session.fleet.survey)

    def _announce(self) -> Session:
        session = self.session
        assert session is not None
        if not self.announced:
            self.announced = True
            session.close_enrolment()
            if not self.is_dry:
                session.apply.run(through="stop early")
                if session.apply.is_over:
                    sys.exit(session.apply.finish(self.arguments["json_output"]))
            elif self.arguments["json_output"]:
                terminal.print_json(drift.as_json(session.hosts))
            else:
                drift.show(session.hosts)
        return session

    def print_meta(self, state: Any) -> None:
        self.is_about_to_ask = True
        if self.session and self.session.is_alone:
            self._announce()
            if self.is_dry:
                self._exit()
        else:
            self.original["print_meta"](state)

    def _do_confirm(self, message: str) -> bool:
        """Right after `print_meta` it asks whether to begin. At other times, whether to go on after a failure."""
        session, is_to_begin, self.is_about_to_ask = self._announce(), self.is_about_to_ask, False
        try:
            if is_to_begin:
                session.apply.run(through="confirm")
            else:
                terminal.confirm(message)
        except HostlerError as error:
            _fail(error)
        return True

    def run_ops(self, state: Any, **named: Any) -> None:
        session = self._announce()
        try:
            self.original["run_ops"](state, **named)
        except PyinfraError as error:
            self.other_failure = True
            if not any_failed(session.hosts):
                terminal.tell(str(error), "red")

    def print_results(self, state: Any) -> None:
        if not self._announce().is_alone:
            self.original["print_results"](state)

    def print_run_json(self, state: Any, dry: bool) -> None:
        """Hostler's own JSON takes its place."""

    def _exit(self) -> NoReturn:
        session = self._announce()
        code = drift.exit_code(session.hosts) if self.is_dry else session.apply.finish(self.arguments["json_output"])
        is_failed = self.other_failure or session.state.failed_hosts
        sys.exit(Exit.FAILED if is_failed and code in (Exit.OK, Exit.DRIFT) else code)
