"""The `pyinfra` command that is running: its arguments, and ways to step into it."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import gevent
import greenlet
import pyinfra
import pyinfra_cli.cli
from pyinfra.api.exceptions import PyinfraError

from ..console import terminal
from ..errors import HostlerError

_has_failed = False


def arguments() -> dict[str, Any] | None:
    """None under pyinfra's API. Deploy files run in greenlets, which click's context does not reach."""
    if not pyinfra.is_cli:
        return None
    main = greenlet.getcurrent()
    while main.parent:
        main = main.parent
    frame = main.gr_frame or sys._getframe()
    while frame and frame.f_code is not pyinfra_cli.cli.cli.callback.__code__:
        frame = frame.f_back
    return dict(frame.f_locals["kwargs"]) if frame else None


def replace(names: Sequence[str], owner: object) -> dict[str, Callable[..., Any]]:
    """Puts the owner's methods in the place of the command's functions of these names, and returns those."""
    originals = {name: getattr(pyinfra_cli.cli, name) for name in names}
    for name in names:
        setattr(pyinfra_cli.cli, name, getattr(owner, name))
    return originals


def stop_spinner() -> None:
    """It would draw over questions and the live view."""
    os.environ["PYINFRA_PROGRESS"] = "off"


def require_not_failed() -> None:
    """Ends one host's copy of the deploy quietly, if another's has ended the run."""
    if _has_failed:
        raise gevent.GreenletExit


def fail(error: HostlerError) -> NoReturn:
    global _has_failed
    if not pyinfra.is_cli:
        raise PyinfraError(error.message) from error
    require_not_failed()
    _has_failed = True
    terminal.complain(error)
    sys.exit(error.exit_code)
