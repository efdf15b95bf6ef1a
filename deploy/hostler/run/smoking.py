"""Runs each deployed release's own smoke check, from the controller."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from ..console.activity import ACTIVITY
from ..errors import HostlerError, Unreachable
from ..remote import http
from ..shared.proof_terms import in_words
from ..shared.smoke.patience import Busy
from ..shared.switch_terms import is_headless
from ..shared.types.hosts import Overview
from ..shared.types.releases import Figures
from .fleet import proofs
from .fleet.host import Host
from .fleet.overviews import overviews


@dataclass(frozen=True)
class Row:
    result: Literal["passed", "failed", "busy", "stopped", "worker"]
    release: str | None = None
    figures: Figures | None = None
    error: str | None = None
    # Proofs that it has never passed, and that its next release will have to.
    warnings: Sequence[str] = ()


def run(host: Host, is_narrowed: bool, but: Collection[str] = ()) -> dict[str, Row]:
    """One service at a time, since they may share a GPU and spoil each other's figures."""
    return {name: _try(host, name, each) for name, each in overviews(host, is_narrowed).items() if name not in but}


def require_answers(host: Host, but: Collection[str]) -> None:
    """For the declared services."""
    if not host.inputs.keys() - set(but):
        return
    rows = run(host, is_narrowed=True, but=but)
    for name, row in rows.items():
        if row.result in ("passed", "busy"):
            ACTIVITY.say(host.name, f"tested {name}: {row.result}")
        for warning in row.warnings:
            ACTIVITY.say(host.name, f"{name}: {warning}", "yellow")
    if errors := [f"{name} failed its smoke check. {row.error}" for name, row in rows.items() if row.error]:
        raise HostlerError("\n".join(errors))


def _try(host: Host, name: str, overview: Overview | None) -> Row:
    if overview is None:
        if host.inputs[name].service.state == "stopped":
            return Row("stopped")
        return Row("failed", error="It is not deployed. Run `hostler apply`.")
    release, state = overview["release"], overview["state"]
    if state == "stopped":
        return Row("stopped", release)
    # Whatever else may answer on the port must not pass for it.
    if state not in ("running", "not answering", "stalled", "wedged"):
        return Row("failed", release, error=f"Its state is `{state}`. See `hostler logs`.")
    if is_headless(overview["checks"]):
        return Row("worker", release)
    try:
        with ACTIVITY.task(host.name) as progress:
            figures = http.check_server(host.link, overview["checks"], name, progress)
            report = proofs.of_running(host, name, overview["checks"], figures, progress)
    except Busy:
        return Row("busy", release)
    except Unreachable:
        raise
    except HostlerError as error:
        return Row("failed", release, error=error.message)
    if report is None:
        return Row("passed", release, figures)
    lost, warnings = proofs.lost(report), [in_words(each) for each in report["unmet"] if not each["had_passed"]]
    return Row("failed" if lost else "passed", release, {**figures, "abilities": report["abilities"]}, lost, warnings)
