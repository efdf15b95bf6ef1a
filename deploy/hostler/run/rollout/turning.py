"""`stop`, `start` and `swap`: set the state of releases that a host already has."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ...console.terminal import duration
from ...errors import HostlerError, Invalid
from ...plan import installed as installed_plan
from ...shared.gateway_terms import GATEWAY
from ...shared.switch_terms import stands_in, turning
from ...shared.types.releases import Record, Release
from ...shared.types.switches import Change, Purpose
from ..fleet.host import Host
from . import installed
from .order import Order


@dataclass
class Turns:
    """`seconds` is how long the stops last."""

    hosts: Sequence[Host]
    seconds: float | None = None
    # Why a service is left as it is, a line each.
    remarks: list[str] = field(default_factory=list)

    def stop(self, named: Collection[str]) -> dict[Host, Order]:
        """With no names, every server. A gateway holds no GPU, and may serve other hosts."""
        names = {name for host in self.hosts for name in host.inputs if named or name != GATEWAY}
        changes = {
            host: [self._stopping(host, name, "stop on request") for name in chosen]
            for host, chosen in self._chosen(names, bool(named), as_declared=self.seconds is not None).items()
        }
        return self._orders("stop", changes)

    def start(self, named: Collection[str]) -> dict[Host, Order]:
        """With no names, those that are declared running."""
        names = {name for host in self.hosts for name in host.inputs if named or _is_to_run(host, name)}
        changes: dict[Host, list[Change | None]] = {}
        for host, chosen in self._chosen(names, bool(named), as_declared=True).items():
            for name in chosen:
                _require_own_place(host, name, leaving=())
            changes[host] = [self._starting(host, name, "start on request", None) for name in chosen]
        return self._orders("start", changes)

    def swap(self, leaving: Sequence[str], coming: Sequence[str]) -> dict[Host, Order]:
        names = [*leaving, *coming]
        hosts = [host for host in self.hosts if all(_is_declared(host, name) for name in names)]
        if not hosts:
            raise Invalid(f"No selected host declares all of {', '.join(names)}. A swap is made on one host.")
        self.remarks += [
            f"{host.name}: it lacks one of them, and is left out" for host in self.hosts if host not in hosts
        ]
        changes: dict[Host, list[Change | None]] = {}
        for host in hosts:
            _require_swappable(host, leaving, coming)
            if self.seconds is not None:
                _require_own_way_back(host, coming)
            place = _place_of(host, leaving)
            changes[host] = [
                *(self._stopping(host, name, f"it makes way for {', '.join(coming)}") for name in leaving),
                *(self._starting(host, name, f"it takes the place of {', '.join(leaving)}", place) for name in coming),
            ]
        return self._orders("swap", changes)

    def _chosen(self, names: Collection[str], are_named: bool, as_declared: bool) -> dict[Host, list[str]]:
        """With `as_declared`, a service that runs on only some hosts by its config is left alone on the others."""
        to_run = {name for host in self.hosts for name in host.inputs if _is_to_run(host, name)}
        chosen: dict[Host, list[str]] = {host: [] for host in self.hosts}
        for host, name in [(each, name) for each in self.hosts for name in each.inputs if name in names]:
            if name not in installed.deployed(host):
                self.remarks += [f"{host.name}: {name} is not deployed"] if _is_declared(host, name) else []
            elif as_declared and not _is_to_run(host, name) and (name in to_run or not are_named):
                self.remarks.append(f"{host.name}: {name} is not declared running there, and is left as it is")
            else:
                chosen[host].append(name)
        for name in (name for name in sorted(names) if are_named):
            if not any(name in each for each in chosen.values()):
                raise HostlerError(f"{name} is not deployed where it is to run. Run `hostler apply`.")
        return chosen

    def _stopping(self, host: Host, name: str, reason: str) -> Change | None:
        record, release = installed.deployed(host)[name]
        is_to_run, interim = _is_to_run(host, name), record.get("interim")
        if self.seconds is not None and not is_to_run:
            raise Invalid(
                f"{name} is not declared running on {host.name}, so it would not come back. Leave out --for. "
                "Nothing was changed."
            )
        is_timed = self.seconds is not None or bool(interim and (interim["until"] or interim["error"]))
        if record["state"] == "stopped" and not _runs(host, name):
            if not is_timed and bool(interim) == is_to_run:
                self.remarks.append(f"{host.name}: {name} is stopped already")
                return None
            reason = "it stays stopped" if self.seconds else "it stays stopped, with no timer"
        if self.seconds is not None:
            reason += f", for {duration(self.seconds)}"
        change = turning(release, record, "stopped", reason, host.inputs[name].service.ignore)
        return {**change, "interim": {"seconds": self.seconds, "instead_of": []} if is_to_run else None}

    def _starting(self, host: Host, name: str, reason: str, place: list[str] | None) -> Change | None:
        """`place` is None but in a swap."""
        record, release = installed.deployed(host)[name]
        if not _is_declared(host, name):
            raise Invalid(f"{name} is declared absent on {host.name}. Change its `state`. Nothing was changed.")
        nodes = [each for each in self.hosts if each is host or each.name in host.nodes_of(name)]
        is_up = all(_is_up(each, name) for each in nodes)
        had = record["interim"]["instead_of"] if record["state"] == "running" and "interim" in record else []
        instead_of = sorted({*had, *(place or [])})
        if is_up and (_is_to_run(host, name) or ("interim" in record and instead_of == had)):
            self.remarks.append(f"{host.name}: {name} runs already")
            return None
        change = turning(release, record, "running", reason, host.inputs[name].service.ignore)
        change["restart"] = not is_up
        return {**change, "interim": None if _is_to_run(host, name) else {"seconds": None, "instead_of": instead_of}}

    def _orders(self, action: Purpose, found: dict[Host, list[Change | None]]) -> dict[Host, Order]:
        orders = {}
        for host, listed in found.items():
            if changes := [each for each in listed if each]:
                statuses = host.plan.snapshot["services"]
                stopping = [statuses[each["service"]] for each in changes if each["state"] == "stopped"]
                switches = [changes] if action == "swap" else installed.apart_but_for_nodes(changes)
                orders[host] = Order(action, switches, stops=any(map(installed_plan.is_running, stopping)))
        return orders


def _is_to_run(host: Host, name: str) -> bool:
    return host.inputs[name].service.state == "running"


def _is_declared(host: Host, name: str) -> bool:
    return name in host.inputs and host.inputs[name].service.state != "absent"


def _runs(host: Host, name: str) -> bool:
    return installed_plan.is_running(host.plan.services[name].present)


def _is_up(host: Host, name: str) -> bool:
    status = host.plan.services[name].present
    return bool(status["record"] and status["record"]["state"] == "running" and status["genuine"])


def _place_of(host: Host, leaving: Sequence[str]) -> list[str]:
    """By their names on the host. One that was itself swapped in hands on the place that it had."""
    found: list[tuple[Record, Release]] = [installed.deployed(host)[name] for name in leaving]
    inherited = [name for record, _ in found if "interim" in record for name in record["interim"]["instead_of"]]
    own = [installed.deployed(host)[name][1]["service"] for name in leaving if _is_to_run(host, name)]
    return [*own, *inherited]


def _require_swappable(host: Host, leaving: Sequence[str], coming: Sequence[str]) -> None:
    for name in (name for name in [*leaving, *coming] if name not in installed.deployed(host)):
        raise HostlerError(
            f"{name} is not deployed on {host.name}. Run `hostler apply`, which installs a service with "
            "`state: stopped` too. Nothing was changed."
        )
    if len({frozenset(host.inputs[name].service.nodes) for name in [*leaving, *coming]}) > 1:
        raise Invalid(
            f"{', '.join([*leaving, *coming])} do not have the same `nodes`, so no one switch could take the swap "
            "back. Use `hostler stop`, and then `hostler start`. Nothing was changed."
        )
    for name in coming:
        _require_own_place(host, name, [installed.deployed(host)[each][1]["service"] for each in leaving])


def _require_own_way_back(host: Host, coming: Sequence[str]) -> None:
    """Whether the host could end the swap with no controller."""
    for name in coming:
        if host.inputs[name].service.nodes:
            why = "spans hosts, which cannot swap back as one by themselves"
        elif _is_to_run(host, name):
            why = "is declared running, so the timer would not stop it"
        else:
            continue
        raise Invalid(f"{name} {why}. Leave out --for. Nothing was changed.")


def _require_own_place(host: Host, name: str, leaving: Collection[str]) -> None:
    record, release = installed.deployed(host)[name]
    for other, status in host.plan.snapshot["services"].items():
        if other not in leaving and stands_in(status["record"], release["service"], record):
            raise Invalid(
                f"{other} runs in the place of {name} on {host.name}. Swap back with `hostler swap --stop {other} "
                f"--start {name}`, or stop {other} first. Nothing was changed."
            )
