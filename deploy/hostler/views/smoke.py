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
class Row:
    result: Literal["passed", "failed", "busy", "stopped", "worker"]
    release: str | None = None
    figures: Figures | None = None
    error: str | None = None


def run(host: Host, is_narrowed: bool) -> dict[str, Row]:
    """One service at a time, since they may share a GPU and spoil each other's figures."""
    return {name: _try(host, name, each) for name, each in status.overviews(host, is_narrowed).items()}


def _try(host: Host, name: str, overview: Overview | None) -> Row:
    if overview is None:
        if host.inputs[name].service.state == "stopped":
            return Row("stopped")
        return Row("failed", error="It is not deployed. Run `hostler apply`.")
    release, state = overview["release"], overview["state"]
    if state == "stopped":
        return Row("stopped", release)
    # Whatever else may answer on the port must not pass for it.
    if state not in ("running", "not answering"):
        return Row("failed", release, error=f"Its state is `{state}`. See `hostler logs`.")
    if is_headless(overview["checks"]):
        return Row("worker", release)
    try:
        with ACTIVITY.task(host.name) as progress:
            return Row("passed", release, http.check_server(host.link, overview["checks"], name, progress))
    except Busy:
        return Row("busy", release)
    except Unreachable:
        raise
    except HostlerError as error:
        return Row("failed", release, error=error.message)


def show(found: Mapping[str, Mapping[str, Row]]) -> None:
    checked = [(host, name, row) for host, services in found.items() for name, row in services.items()]
    # Nothing was started, so the READY column is left out.
    rows = [
        [host, name, row.release or "-", row.result, *summary.figure_cells(row.figures)[1:]]
        for host, name, row in checked
    ]
    terminal.table(["HOST", "SERVICE", "RELEASE", "RESULT", *summary.FIGURE_TITLES[1:]], rows)
    for host, name, row in checked:
        if row.error:
            terminal.tell(terminal.one_line(f"{host}: {name}: {row.error}"), "red")
