"""An uninstall: lists what Hostler made, removes the services as a rollout does, and then the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..console.activity import ACTIVITY
from ..errors import HostlerError
from ..plan import installed as installed_plan
from ..plan.service import is_deployed
from ..shared import actions
from ..shared.gateway_terms import GATEWAY
from ..shared.switch_terms import removal
from ..shared.types.hosts import ServiceStatus
from ..shared.types.pruning import Footprint, FootprintRequest, UninstallRequest
from .fleet.fleet import Fleet
from .fleet.host import Host, any_failed, on_each
from .rollout import installed, rollout, switching
from .rollout.order import Order
from .supply import needs


@dataclass
class Uninstall:
    fleet: Fleet
    with_weights: bool
    found: dict[Host, Footprint] = field(default_factory=dict)
    left: dict[Host, Footprint] = field(default_factory=dict)
    orders: dict[Host, Order] = field(default_factory=dict)

    def survey(self, host: Host) -> None:
        self.fleet.survey(host)
        installed.require_settled(host)
        self.found[host] = host.link.call(actions.LIST_FOOTPRINT, _request(host))

    def carry_out(self, hosts: Sequence[Host]) -> None:
        """Nothing else is removed anywhere until all the services are, so a rollout that stops has lost nothing."""
        gateways_first = sorted(hosts, key=lambda host: GATEWAY not in services_of(host))
        self.orders = {host: _removing_services(host) for host in gateways_first if services_of(host)}
        rollout.roll_out(self.fleet, self.orders)
        if not any_failed(hosts):
            on_each(hosts, self._remove_the_rest)

    def _remove_the_rest(self, host: Host) -> None:
        request: UninstallRequest = {
            **_request(host),
            "who": switching.who(host),
            "with_weights": self.with_weights,
            "agreed": self.found[host],
        }
        with ACTIVITY.task(host.name) as progress:
            progress("remove", "images, releases and records")
            try:
                self.left[host] = host.link.call(actions.UNINSTALL, request)
            except HostlerError as error:
                error.message += " Run `hostler uninstall` again to do the rest."
                raise


def services_of(host: Host) -> dict[str, ServiceStatus]:
    """Also those that the config no longer declares."""
    return {name: status for name, status in host.plan.snapshot["services"].items() if is_deployed(status)}


def _request(host: Host) -> FootprintRequest:
    return {"store": host.declared.config.store, "paths": needs.of(host)["paths"]}


def _removing_services(host: Host) -> Order:
    """A gateway goes before the servers, as it would hold its clients' requests for their return."""
    services = services_of(host)
    changes = {name: removal(name, each["record"], "Hostler is uninstalled", []) for name, each in services.items()}
    first = [changes.pop(GATEWAY)] if GATEWAY in changes else []
    switches = [each for each in (first, list(changes.values())) if each]
    return Order("uninstall", switches, stops=any(map(installed_plan.is_running, services.values())))
