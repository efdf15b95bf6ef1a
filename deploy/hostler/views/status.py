"""`hostler status`: a row for each service of each host, and its GPUs."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from ..errors import HostlerError, Unreachable
from ..gateway.fleet import is_loopback
from ..plan import interims
from ..release import source
from ..run.fleet import editions, endpoints, overviews
from ..run.fleet.fleet import Fleet
from ..run.fleet.host import Host
from ..shared import actions
from ..shared.switch_terms import is_headless
from ..shared.types.hosts import Overview
from ..shared.types.samples import GpuLoad, Load, Sample, SampleRequest
from ..shared.types.watchdogs import WatchdogStatus
from . import watchdog_notes

NOT_DEPLOYED, CONNECTING = "not deployed", "connecting"
_SECONDS = 30


@dataclass
class Row:
    state: str
    release: str | None = None
    edition: str | None = None
    commit: str | None = None
    # How what was built differs from that commit.
    changes: str | None = None
    image: str | None = None
    model: str | None = None
    port: int | None = None
    answers: bool = False
    health: str | None = None
    uptime_seconds: int | None = None
    restarts: int | None = None
    memory_bytes: int | None = None
    # For a service that spans hosts: `hosts` and `rank`. The head's also has `group` and `not_running`.
    node: dict[str, Any] | None = None
    url: str | None = None
    # Whether only its own host reaches that URL.
    local_only: bool = False
    requests_running: int | None = None
    requests_waiting: int | None = None
    tokens_per_second: float | None = None
    kv_cache_share: float | None = None
    asleep: bool = False
    watchdog: WatchdogStatus | None = None
    # Sentences, which are printed under the row.
    notes: list[str] = field(default_factory=list)


@dataclass
class HostStatus:
    services: dict[str, Row] = field(default_factory=dict)
    gpus: list[GpuLoad] = field(default_factory=list)
    gpu_error: str | None = None
    warnings: list[str] = field(default_factory=list)
    # For a host that has not answered: the word in the place of a state, and why.
    trouble: str | None = None
    error: str | None = None


def read(fleet: Fleet, host: Host, is_narrowed: bool) -> HostStatus:
    sample = host.link.call(actions.TAKE_SAMPLE, request_for(host, is_narrowed), limit=_SECONDS)
    return of_sample(fleet, host, is_narrowed, sample)


def request_for(host: Host, is_narrowed: bool) -> SampleRequest:
    return {"only": overviews.asked(host, is_narrowed), "declared": list(host.inputs)}


def failed(error: HostlerError) -> HostStatus:
    return HostStatus(trouble="unreachable" if isinstance(error, Unreachable) else "error", error=error.message)


def of_sample(fleet: Fleet, host: Host, is_narrowed: bool, sample: Sample) -> HostStatus:
    found = HostStatus(gpus=sample["gpus"], gpu_error=sample["gpu_error"])
    for name, overview in overviews.arrange(host, is_narrowed, sample["services"]).items():
        row = found.services[name] = row_of(overview)
        if overview is None:
            if account := sample["accounts"].get(name):
                found.warnings.append(f"{name} is deployed under the account {account}. Set `run_as: {account}`.")
            continue
        if name in host.inputs and overview["edition"] == host.inputs[name].edition:
            # A release that an earlier Hostler made does not say that it is patched. Its config does.
            row.changes = row.changes or source.patches(host.inputs[name])
        if row.state != "stopped" and not is_headless(checks := overview["checks"]):
            row.url, row.local_only = endpoints.deployed_url(fleet, host, checks), is_loopback(checks["address"])
        row.memory_bytes = sample["memory"].get(name)
        if load := sample["loads"].get(name):
            _add_load(row, load)
    return found


def row_of(overview: Overview | None) -> Row:
    if overview is None:
        return Row(NOT_DEPLOYED)
    image, node, uptime = overview["origins"]["image"], overview["checks"]["node"], overview["uptime"]
    return Row(
        overview["state"],
        overview["release"],
        overview["edition"],
        commit=overview["source"]["commit"] if overview["source"] else None,
        changes=overview["source"].get("changes") if overview["source"] else None,
        image=image,
        model=overview["origins"].get("model"),
        port=overview["checks"]["port"],
        answers=overview["answers"],
        health=overview["health"],
        uptime_seconds=None if uptime is None else max(round(uptime), 0),
        restarts=overview["restarts"],
        node={"hosts": node["hosts"], "rank": node["rank"]} if node else None,
        watchdog=overview["watchdog"],
        notes=[*_interim_note(overview), *watchdog_notes.of(overview)],
    )


def _interim_note(overview: Overview) -> list[str]:
    interim = overview["interim"]
    return [f"It is {interims.in_words(interim).removesuffix('.')}."] if interim else []


def _add_load(row: Row, load: Load) -> None:
    speed, share = load["tokens_per_second"], load["kv_share"]
    row.requests_running, row.requests_waiting, row.asleep = load["running"], load["waiting"], load["is_asleep"]
    row.tokens_per_second = None if speed is None else round(speed, 2)
    row.kv_cache_share = None if share is None else round(share, 6)
    if load["overdue"] and row.state == "running":
        row.notes.append(f"Its load is unknown: {load['overdue']} did not answer in time.")


def renew_editions(fleet: Fleet, found: Mapping[str, HostStatus]) -> None:
    stored = {
        (host, name): row.edition for host, each in found.items() for name, row in each.services.items() if row.edition
    }
    for (host, name), edition in editions.reworded(fleet, stored).items():
        found[host].services[name].edition = edition


def judge_groups(found: Mapping[str, HostStatus]) -> None:
    """Notes on each head's row how its whole group is."""

    def state_of(host: str, name: str) -> str:
        if host not in found:
            return "not selected"
        return "unreachable" if found[host].trouble else found[host].services.get(name, Row(NOT_DEPLOYED)).state

    for each in found.values():
        for name, row in each.services.items():
            if row.node and row.node["rank"] == 0:
                states = {host: state_of(host, name) for host in row.node["hosts"]}
                lacking = {host: state for host, state in states.items() if state != "running"}
                row.node.update(group=_group_state(states), not_running=lacking)


def _group_state(states: Mapping[str, str]) -> str:
    kinds = set(states.values())
    if kinds in ({"running"}, {"stopped"}):
        return kinds.pop()
    return "unknown" if kinds <= {"running", "not selected", "unreachable"} else "broken"


def document(found: Mapping[str, HostStatus]) -> dict[str, Any]:
    hosts = {
        host: {
            "error": each.error,
            "services": {name: asdict(row) for name, row in each.services.items()},
            "gpus": each.gpus,
            "gpu_error": each.gpu_error,
        }
        for host, each in found.items()
    }
    return {"hosts": hosts}
