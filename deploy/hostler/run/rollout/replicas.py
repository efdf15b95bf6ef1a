"""Keeps a replica of each model up while the others switch. This holds for the hosts behind a proxy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...config.schema import Service
from ...console.activity import ACTIVITY
from ...errors import HostlerError
from ...gateway.fleet import models_of, servers_of
from ...shared.gateway_terms import LAST_REPLICA
from ...shared.types.releases import State
from ...shared.types.switches import Change
from ..fleet.fleet import Fleet
from ..fleet.host import Host, any_failed
from .gateways import Gateways, Replica
from .order import Order
from .waves import Place


def _state_after(host: Host | None, orders: Mapping[Host, Order], name: str, service: Service) -> State:
    """Not the config's, where `stop`, `start` or `swap` sets another or has done so."""
    if host is None or host.latest_plan is None:
        return service.state
    for change in orders[host].changes if host in orders else ():
        if change["service"] == name:
            return change["state"]
    if name in host.plan.services:
        return host.plan.services[name].inputs.service.state
    record = status["record"] if (status := host.plan.status_of(name)) else None
    return record["state"] if record and "interim" in record else service.state


class Replicas:
    def __init__(self, fleet: Fleet, orders: Mapping[Host, Order], gateways: Gateways) -> None:
        self._fleet, self._orders, self._gateways = fleet, orders, gateways
        self._models: dict[Replica, str] = {}
        self._meant_to_run: set[Replica] = set()
        # For those that no gateway speaks of, by their snapshots and their switches since.
        self._answers: dict[Replica, bool] = {}
        for declared in (fleet.project.everyone or fleet.project.hosts).values():
            host = fleet.hosts.get(declared.name)
            for name, service in servers_of(declared).items():
                replica = declared.name, name
                status = host.plan.status_of(name) if host and host.latest_plan else None
                installed = status and status["release"] and (status["release"]["checks"]["model"] or name)
                model = next(iter(models_of(name, service)), name) if service.state == "running" else installed
                if model and (replica in gateways.serving or declared.config.rollout.before):
                    self._models[replica] = model
                    self._meant_to_run |= {replica} if _state_after(host, orders, name, service) == "running" else set()
                    if host and status:
                        self._answers[replica] = bool(status["answers"]) and not host.plan.is_wedged(name)
        self._up: dict[Replica, bool] = {}
        # The replicas that a gateway has not been told of, each with that gateway's host.
        self._strange_to: dict[Replica, str] = {}
        self._look()

    def _look(self) -> None:
        """One that neither a gateway nor this run has seen is left out."""
        changing = {self._models[each] for host in self._orders for each in self.taken(host)}
        seen = self._gateways.look(each for each, model in self._models.items() if model in changing)
        self._up = dict(self._answers)
        for replica, said in seen.items():
            if said:
                is_used = all(each and each["state"] in ("ready", "checking") for each in said.values())
                self._up[replica] = is_used and self._answers.get(replica, True)
        self._strange_to = {
            replica: name for replica, said in seen.items() for name, status in said.items() if status is None
        }

    def require_known(self) -> None:
        """A gateway that is not selected may lack what this run brings. That is fatal if its old name is to go."""
        for host, order in self._orders.items():
            for replica in (each for each in self.started(host) if each in self._strange_to):
                name, gateway = replica[1], self._strange_to[replica]
                lack = f"The gateway on {gateway} does not know {name} here yet."
                if host.declared.config.services[name].state != "running":
                    advice = "It is declared stopped, so clients reach it only at its own port."
                    ACTIVITY.say(host.name, f"The gateway on {gateway} does not know {name}. {advice}", "yellow")
                elif any(change["service"] == name and "renamed_from" in change for change in order.changes):
                    host.error = HostlerError(f"{lack} Select that gateway too, or clients would lose the model.")
                else:
                    ACTIVITY.say(host.name, f"{lack} Apply to that gateway too.", "yellow")

    def _of_changes(self, host: Host, changes: Sequence[Change]) -> list[Replica]:
        names = {each["service"] for each in changes if each["restart"] or each["state"] != "running"}
        return [
            (host.name, name)
            for name in host.declared.config.services
            if (host.name, name) in self._models and names & {name, *host.declared.former_names(name)}
        ]

    def taken(self, host: Host) -> list[Replica]:
        return self._of_changes(host, self._orders[host].changes)

    def started(self, host: Host) -> list[Replica]:
        return self._of_changes(host, [each for each in self._orders[host].changes if each["state"] == "running"])

    def is_up(self, replica: Replica) -> bool:
        return self._up.get(replica, False)

    def mends(self, place: Place) -> bool:
        """Whether it starts a replica that is down. Such a place goes first, so that the others can be spared."""
        return any(not self.is_up(each) for host in place for each in self.started(host))

    def in_safe_order(self, host: Host) -> Order:
        """The same for a host's own switches, of which those that only stop stay last."""

        def rank(changes: list[Change]) -> tuple[bool, bool]:
            only_stops = all(each["state"] != "running" for each in changes)
            return only_stops, all(map(self.is_up, self._of_changes(host, changes)))

        order = self._orders[host]
        return replace(order, switches=sorted(order.switches, key=rank)) if self.mends([host]) else order

    def turns(self, wave: Sequence[Place]) -> Iterator[list[Place]]:
        """Splits a wave that would take all of a model's replicas. Fails a place that no split makes safe."""
        waiting = list(wave)
        while waiting and not any_failed(self._orders):
            self._look()
            turn: list[Place] = []
            for place in waiting:
                if not self._left_with_none([*turn, place]):
                    turn.append(place)
            if not turn and (objection := self._objection(waiting[0])):
                waiting[0][0].error = objection
                return
            turn = turn or waiting[:1]
            yield turn
            waiting = [place for place in waiting if place not in turn]
            for host in (host for place in turn for host in place):
                self._answers |= {each: each in self.started(host) for each in self.taken(host)}

    def halves(self, wave: list[Place]) -> list[list[Place]]:
        """For taking a wave back, which nothing may refuse."""
        self._look()
        return [wave[:1], wave[1:]] if self._left_with_none(wave) else [wave]

    def _left_with_none(self, places: Sequence[Place]) -> list[str]:
        """The models that are to stay, and would have no replica while these places switch."""
        taken = {each for place in places for host in place for each in self.taken(host)}
        staying = {self._models[each] for each in self._meant_to_run}
        others = {model for each, model in self._models.items() if self.is_up(each) and each not in taken}
        last = [each for each in taken if self.is_up(each) and self._models[each] in staying - others]
        # A lone replica has nothing to wait for.
        return sorted({self._models[each] for each in last if self._fellows(each)})

    def _fellows(self, replica: Replica) -> list[Replica]:
        model = self._models[replica]
        return sorted(each for each in self._meant_to_run & self._up.keys() - {replica} if self._models[each] == model)

    def _objection(self, place: Place) -> HostlerError | None:
        """None if the host has all of them, and so takes one after another."""
        if any(self._orders[host].action in ("stop", "swap") for host in place):
            return None  # To take it away is just what was asked for.
        own, models = [each for host in place for each in self.taken(host)], self._left_with_none([place])
        for replica in (each for each in own if self.is_up(each) and self._models[each] in models):
            down = [f"{name} on {host}" for host, name in self._fellows(replica) if (host, name) not in own]
            if down and LAST_REPLICA not in self._fleet.hosts[replica[0]].declared.config.services[replica[1]].ignore:
                return HostlerError(
                    f"{replica[1]} is the last replica of {self._models[replica]} that is up, so it was not switched. "
                    f"Down: {', '.join(down)}. Bring one back, give those `state: stopped`, or let requests wait "
                    f"with `ignore: [{LAST_REPLICA}]`."
                )
        return None
