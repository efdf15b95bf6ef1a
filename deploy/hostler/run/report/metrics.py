"""What a check found, in Prometheus's text format."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

from ...errors import Exit
from ...plan.findings import Effect
from ...plan.service import ServicePlan
from ...shared.types.watchdogs import WatchdogState, WatchdogStatus
from ..fleet.host import Host
from . import drift

_HELP = {
    "check_timestamp_seconds": "When the check ended.",
    "check_exit_code": "The check's exit code.",
    "check_completed": "Whether the check got as far as the hosts.",
    "host_reachable": "Whether the host could be reached.",
    "host_checked": "Whether the host could be compared with the config.",
    "host_drift": "Whether the host or any of its services has drift.",
    "findings": "Findings of one kind. Those of a whole host have no service.",
    "service_drift": "Whether the service has drift.",
    "service_release_info": "The releases that are installed, running and wanted.",
    "service_answers": "Whether a service that should run answers on its port, and is not known to be wedged.",
    "service_recent_crashes": "Its crashes in the last hour.",
    "watchdog_state": "1 for the state that the service's watchdog is in.",
    "watchdog_misses": "Looks in a row at which the server did not answer.",
    "watchdog_restarts_total": "Restarts that the watchdog has made.",
    "watchdog_last_restart_timestamp_seconds": "When the watchdog last restarted the server.",
    "watchdog_last_look_timestamp_seconds": "When the watchdog last looked.",
}
Labels = dict[str, str]
Sample = tuple[str, Labels, float]


def as_text(check: str, code: Exit, hosts: Sequence[Host] | None) -> bytes:
    """`hosts` is None if the check ended before it asked any."""
    now = time.time()
    samples: list[Sample] = [
        ("check_timestamp_seconds", {}, now),
        ("check_exit_code", {}, code),
        ("check_completed", {}, hosts is not None),
    ]
    for host in hosts or ():
        samples += _labelled(_of_host(host, now), host=host.name)
    return generate_latest(_Families(list(_labelled(samples, check=check))))


class _Families(Collector):
    def __init__(self, samples: Sequence[Sample]) -> None:
        self._samples = samples

    def collect(self) -> list[Metric]:
        families: dict[str, Metric] = {}
        for name, labels, value in self._samples:
            if name not in families:
                kind = "counter" if name.endswith("_total") else "gauge"
                families[name] = Metric(f"hostler_{name.removesuffix('_total')}", _HELP[name], kind)
            families[name].add_sample(f"hostler_{name}", labels, float(value))
        return list(families.values())


def _labelled(samples: Iterable[Sample], **more: str) -> Iterator[Sample]:
    return ((name, {**labels, **more}, value) for name, labels, value in samples)


def _of_host(host: Host, now: float) -> Iterator[Sample]:
    yield "host_reachable", {}, drift.state_of(host) != "unreachable"
    yield "host_checked", {}, not host.error
    if host.error:
        return  # Nothing is known, which is not the same as no drift.
    yield "host_drift", {}, host.plan.drifts
    findings = host.plan.findings
    for (service, kind), number in Counter((each.service, each.kind) for each in findings).items():
        is_drift = "false" if kind.effect is Effect.NOTE else "true"
        yield "findings", {"service": service or "", "kind": str(kind), "drift": is_drift}, number
    # One that is not declared has a finding and no plan.
    drifting = {each.service for each in findings if each.service and each.effect is not Effect.NOTE}
    for name in sorted(drifting | host.plan.services.keys()):
        yield "service_drift", {"service": name}, name in drifting
    for name, plan in host.plan.services.items():
        yield from _labelled(_of_service(plan, host.plan.is_wedged(name), now), service=name)


def _of_service(plan: ServicePlan, is_wedged: bool, now: float) -> Iterator[Sample]:
    status, state = plan.present, plan.inputs.service.state
    if state == "absent" and not status["release"]:
        return
    container = status["container"]
    releases = {
        "installed": status["release"]["id"] if status["release"] else "",
        "running": (container["release"] or "") if container and container["running"] else "",
        # Its name is not known until its image and its files are on the host.
        "wanted": plan.wanted.release["id"] if plan.wanted and plan.wanted.complete else "",
    }
    yield "service_release_info", releases, 1
    if state == "running" and status["release"]:
        yield "service_answers", {}, bool(status["answers"]) and not is_wedged
        yield "service_recent_crashes", {}, status["crashes"]
    if status["watchdog"]:
        yield from _of_watchdog(status["watchdog"], now)


def _of_watchdog(watchdog: WatchdogStatus, now: float) -> Iterator[Sample]:
    for state in get_args(WatchdogState):
        yield "watchdog_state", {"state": state}, state == watchdog["state"]
    yield "watchdog_misses", {}, watchdog["misses"]
    yield "watchdog_restarts_total", {}, watchdog["restarts"]
    if watchdog["restarted_at"] is not None:
        yield "watchdog_last_restart_timestamp_seconds", {}, watchdog["restarted_at"]
    if watchdog["seconds_since_look"] is not None:
        yield "watchdog_last_look_timestamp_seconds", {}, now - watchdog["seconds_since_look"]
