"""`hostler smoke`: each deployed release's own smoke check, from the controller."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ..console import terminal
from ..console.activity import ACTIVITY
from ..errors import HostlerError, Unreachable
from ..remote import http
from ..run.fleet.host import Host
from ..run.report import summary
from ..shared.smoke.patience import Busy
from ..shared.switch_terms import is_headless
from ..shared.types.hosts import Overview
from ..shared.types.releases import Figures
from . import status


@dataclass(frozen=True)
class Trial:
    result: Literal["passed", "failed", "busy", "stopped", "worker"]
    release: str | None = None
    figures: Figures | None = None
    error: str | None = None


def run(host: Host, is_narrowed: bool) -> dict[str, Trial]:
    """One service at a time, since they may share a GPU and spoil each other's figures."""
    return {name: _try(host, name, each) for name, each in status.overviews(host, is_narrowed).items()}


def _try(host: Host, name: str, overview: Overview | None) -> Trial:
    if overview is None:
        if host.inputs[name].service.state == "stopped":
            return Trial("stopped")
        return Trial("failed", error="It is not deployed. Run `hostler apply`.")
    release, state = overview["release"], overview["state"]
    if state == "stopped":
        return Trial("stopped", release)
    # Whatever else may answer on the port must not pass for it.
    if state not in ("running", "not answering"):
        return Trial("failed", release, error=f"Its state is `{state}`. See `hostler logs`.")
    if is_headless(overview["checks"]):
        return Trial("worker", release)
    try:
        with ACTIVITY.task(host.name) as progress:
            return Trial("passed", release, http.check_server(host.link, overview["checks"], name, progress))
    except Busy:
        return Trial("busy", release)
    except Unreachable:
        raise
    except HostlerError as error:
        return Trial("failed", release, error=error.message)


def show(found: Mapping[str, Mapping[str, Trial]]) -> None:
    trials = [(host, name, trial) for host, services in found.items() for name, trial in services.items()]
    # Nothing was started, so there is no time to ready.
    rows = [
        [host, name, trial.release or "-", trial.result, *summary.figure_cells(trial.figures)[1:]]
        for host, name, trial in trials
    ]
    terminal.table(["HOST", "SERVICE", "RELEASE", "RESULT", *summary.FIGURE_TITLES[1:]], rows)
    for host, name, trial in trials:
        if trial.error:
            terminal.tell(terminal.one_line(f"{host}: {name}: {trial.error}"), "red")
