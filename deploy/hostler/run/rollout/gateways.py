"""What the inventory's gateways see of a rollout. They are only asked, so they need not be selected."""

import time
from collections.abc import Iterable, Sequence

from ...console.activity import ACTIVITY
from ...errors import HostlerError
from ...gateway import fleet as gateway_fleet
from ...shared import actions, gateway_terms
from ...shared.gateway_terms import GATEWAY, UNUSABLE
from ...shared.types.gateways import GatewayStatus, ReplicaStatus
from ...shared.types.progress import Progress
from ..fleet.fleet import Fleet
from ..fleet.host import Host, side_by_side

# A service on a host.
Replica = tuple[str, str]
# For each replica. Where every host has a gateway, to ask all of them about each would take too long.
_MOST_ASKED = 3
_CALL_SECONDS = 20
# A gateway finds a server within a second or two of its return, and gives up a connection after five.
_BACK_SECONDS = 12
_POLL_SECONDS = 0.3


class Gateways:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._silent: set[str] = set()
        # The hosts of the gateways that serve each replica.
        self.serving: dict[Replica, list[str]] = {}
        for name, gateway in gateway_fleet.gateways_of(fleet.project).items():
            for each in gateway.served if gateway.state == "running" else ():
                self.serving.setdefault((each.host, each.service), []).append(name)

    def look(self, replicas: Iterable[Replica]) -> dict[Replica, dict[str, ReplicaStatus | None]]:
        """What each gateway says of a replica that it is to serve. None if it has not been told of it yet."""
        found: dict[Replica, dict[str, ReplicaStatus | None]] = {each: {} for each in replicas}
        usable = ([name for name in self.serving.get(each, []) if name not in self._silent] for each in found)
        asked = list(dict.fromkeys(name for names in usable for name in names[:_MOST_ASKED]))
        for name, status in zip(asked, side_by_side(self._ask, asked), strict=True):
            if isinstance(status, HostlerError) or status is None:
                self._silent.add(name)
                ACTIVITY.say(name, "its gateway does not answer, so the rollout goes on without asking it", "yellow")
                continue
            known = {(each["host"], each["service"]): each for each in status["replicas"]}
            for replica in (each for each in found if name in self.serving.get(each, [])):
                found[replica][name] = known.get(replica)
        return found

    def _ask(self, name: str) -> GatewayStatus | None:
        return self._fleet.link_to(name).call(actions.READ_GATEWAY, None, limit=_CALL_SECONDS)

    def await_return(self, replicas: Sequence[Replica], progress: Progress) -> tuple[Replica, str] | None:
        """For servers that have passed. Gives one that a gateway cannot use, and why."""
        deadline = time.monotonic() + _BACK_SECONDS
        while True:
            absent = [
                (replica, name, status)
                for replica, said in self.look(replicas).items()
                for name, status in said.items()
                if status and status["state"] != "ready"
            ]
            if not absent or time.monotonic() > deadline:
                break
            progress("wait", f"for the gateway on {absent[0][1]} to use {absent[0][0][1]} again")
            time.sleep(_POLL_SECONDS)
        for replica, name, status in absent:
            if status["state"] != "checking":  # A busy server may be slow to answer the gateway.
                return (
                    replica,
                    f"{replica[1]} passed, and the gateway on {name} cannot use it. {gateway_terms.explain(status)}",
                )
        return None


def review(fleet: Fleet, host: Host) -> None:
    """Asks a host's gateway again, since a run may have healed what it could not reach, or brought in more."""
    deadline = time.monotonic() + _BACK_SECONDS
    with ACTIVITY.task(host.name) as progress:
        while status := fleet.ask_gateway(host):
            states = {each["state"] for each in status["replicas"] if each["is_expected"]}
            if not states & {*UNUSABLE, "unknown", "checking"} or time.monotonic() > deadline:
                break
            progress("wait", f"for the {GATEWAY} to reach its replicas")
            time.sleep(_POLL_SECONDS)
    fleet.replan(host)
