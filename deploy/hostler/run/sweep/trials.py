"""A sweep's trials on the controller. Each is planned and prepared as an apply of its variant would be."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ...config import layers
from ...config.problems import BadConfig
from ...config.variants import Variant
from ...errors import HostlerError, Unreachable
from ...plan.service import ServicePlan
from ...shared.types.switches import Change
from ..fleet.fleet import Fleet
from ..fleet.host import Host
from ..prepare import preparation
from ..prepare.preparation import Preparation, Said


class Trial:
    def __init__(self, variant: Variant, service: str) -> None:
        self.variant, self._keys, self._service = variant.concealed(), variant.nested(), service
        self.refusal: HostlerError | None = None
        # Both see the host with the variant's config. They are missing if that is not valid.
        self._fleet: Fleet | None = None
        self._host: Host | None = None

    @property
    def plan(self) -> ServicePlan:
        assert self._host is not None
        return self._host.plan.services[self._service]

    @property
    def release(self) -> str | None:
        """None until all that names it is known."""
        wanted = self.plan.wanted if self._host and self._host.latest_plan else None
        return wanted.release["id"] if wanted and wanted.complete else None

    def survey(self, fleet: Fleet, host: Host) -> None:
        with self._struck_out_by_errors():
            self._fleet = fleet.with_variant(host, layers.from_variant(self._service, self._keys))
            self._host = self._fleet.hosts[host.name]
            # Whatever address a variant listens on, the host goes on answering gateways as it does.
            self._host.declared = replace(self._host.declared, rotation=None)
            self._fleet.survey(self._host)
            preparation.require_not_blocked(self._host)

    def prepare(self, is_outdated: bool, said: Said) -> None:
        """With `is_outdated`, an earlier trial has brought the host something."""
        assert self._fleet is not None and self._host is not None
        hosts, steps = [self._host], Preparation(self._fleet, said)
        with self._struck_out_by_errors():
            if is_outdated:
                self._fleet.survey(self._host)
            steps.set_up(hosts)
            steps.supply(hosts, hosts)
            steps.vet(hosts)
            if self._host.error:
                raise self._host.error
            if self.release is None:
                raise HostlerError(" ".join(self.plan.reasons))

    def change(self, reason: str) -> Change:
        (change,) = self.plan.changes()
        return {**change, "restart": True, "recheck": False, "reasons": [reason]}

    def lacking_secrets(self) -> dict[str, str]:
        assert self._fleet is not None and self._host is not None
        return preparation.lacking_secrets(self._fleet, self._host)

    def release_claim(self) -> None:
        if self._host:
            preparation.release_claim(self._host)

    @contextmanager
    def _struck_out_by_errors(self) -> Iterator[None]:
        try:
            yield
        except Unreachable:
            raise
        except HostlerError as error:
            self.refusal = error

    @property
    def why_refused(self) -> str:
        if isinstance(self.refusal, BadConfig):
            return "\n".join(map(str, self.refusal.problems))
        return self.refusal.message if self.refusal else ""


def survey(fleet: Fleet, host: Host, service: str, variants: Sequence[Variant]) -> list[Trial]:
    """Raises if no variant is valid config, since that is a mistake in the command and not a result."""
    trials = [Trial(variant, service) for variant in variants]
    for trial in trials:
        trial.survey(fleet, host)
    invalid = [trial.refusal for trial in trials if isinstance(trial.refusal, BadConfig)]
    if len(invalid) == len(trials):
        raise BadConfig(problem for each in invalid for problem in each.problems)
    return trials
