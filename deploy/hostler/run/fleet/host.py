"""One host in one run, and doing something on several at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import gevent.lock
import gevent.pool

from ...config.gateway_service import GatewayService
from ...config.project import Declared
from ...errors import HostlerError
from ...plan.host import DeepCheck, HostPlan
from ...plan.service import ServicePlan
from ...plan.steps import DeployStep
from ...release.inputs import Inputs
from ...remote.link import Link
from ...shared.gateway_terms import GATEWAY
from ...shared.types.gateways import GatewayStatus
from ...shared.types.switches import Outcome

if TYPE_CHECKING:
    from ...shared.types.switches import Past

T = TypeVar("T")
Result = TypeVar("Result")


@dataclass(eq=False)
class Host:
    declared: Declared
    inputs: dict[str, Inputs]
    link: Link
    latest_plan: HostPlan | None = None
    error: HostlerError | None = None
    # Of the two that run side by side, the one that the error came from.
    failed_step: DeployStep | None = None
    pasts: dict[str, "Past"] = field(default_factory=dict)
    deep_check: DeepCheck = field(default_factory=DeepCheck)
    # What preflight has learnt in this run.
    preflight_facts: dict[str, Any] = field(default_factory=dict)
    # The builder of each service that has one.
    builders: dict[str, "Host"] = field(default_factory=dict)
    sharing_turn: gevent.lock.RLock = field(default_factory=gevent.lock.RLock)
    fetched_commits: set[str] = field(default_factory=set)
    # The commits that came through the controller.
    relayed_commits: set[str] = field(default_factory=set)
    # It has no route to an image's source.
    is_cut_off: bool = False
    # The name of this run's claim on the host.
    claim: str | None = None
    was_supplied: bool = False
    was_switched: bool = False
    outcomes: list[Outcome] = field(default_factory=list)
    # How many of those are no longer to be taken back.
    settled_outcomes: int = 0
    # What its gateway last said, if that is selected.
    gateway_status: GatewayStatus | None = None
    # The release that each service ran, if any, when the host was asked after a switch that did not end cleanly.
    serving: dict[str, str | None] = field(default_factory=dict)
    # The switches that this run has undone, and those that undid them.
    taken_back: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.declared.name

    @property
    def plan(self) -> HostPlan:
        assert self.latest_plan is not None, "the host has not been surveyed"
        return self.latest_plan

    @property
    def gateway(self) -> GatewayService | None:
        """If it has one, and that is selected."""
        service = self.inputs[GATEWAY].service if GATEWAY in self.inputs else None
        return service if isinstance(service, GatewayService) else None

    def nodes_of(self, name: str) -> list[str]:
        """For a selected service, by its declared name or by any that it has had on this host."""

        def names(plan: ServicePlan) -> list[str]:
            record = plan.present["record"]
            others = record.get("other_names", []) if record else []
            return [plan.inputs.name, *([plan.former.name] if plan.former else []), *others]

        return [
            node for plan in self.plan.services.values() if name in names(plan) for node in plan.inputs.service.nodes
        ]


def side_by_side(function: Callable[[T], Result], items: Iterable[T]) -> list[Result | HostlerError]:
    """Waits for all of them, whether or not some fail."""

    def guarded(item: T) -> Result | HostlerError:
        try:
            return function(item)
        except HostlerError as error:
            return error

    return list(gevent.pool.Group().imap(guarded, items))


def any_failed(hosts: Iterable[Host]) -> bool:
    return any(host.error for host in hosts)


def on_each(hosts: Iterable[Host], function: Callable[[Host], object]) -> None:
    """Runs on the hosts that have not failed, and notes what fails."""
    sound = [host for host in hosts if host.error is None]
    for host, result in zip(sound, side_by_side(function, sound), strict=True):
        if isinstance(result, HostlerError):
            host.error = result
