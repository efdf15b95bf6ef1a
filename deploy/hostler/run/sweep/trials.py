"""A sweep's trials on the controller. Each is planned and prepared as an apply of its variant would be."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ...config import layers
from ...config.problems import BadConfig
from ...config.variants import Variant
from ...errors import HostlerError, Unreachable
from ...pins.errors import Unpinnable
from ...pins.lockfile import refs_of
from ...plan.service import ServicePlan
from ...shared import sweep_terms
from ...shared.types.releases import Release
from ...shared.types.switches import Change
from ..fleet.fleet import Fleet
from ..fleet.host import Host
from ..prepare import preparation
from ..prepare.preparation import Preparation, Said


class Trial:
    def __init__(self, variant: Variant, service: str) -> None:
        self.variant, self.label = variant.for_display(), variant.for_the_record()
        self._keys, self._service = variant.nested(), service
        self.refusal: HostlerError | None = None
        # Both see the host with the variant's config. They are missing if that is not valid.
        self._fleet: Fleet | None = None
        self._host: Host | None = None

    @property
    def plan(self) -> ServicePlan:
        assert self._host is not None
        return self._host.plan.services[self._service]

    @property
    def release(self) -> Release | None:
        """None until all that names it is known."""
        wanted = self.plan.wanted if self._host and self._host.latest_plan else None
        return wanted.release if wanted and wanted.complete else None

    @property
    def id(self) -> str | None:
        return sweep_terms.trial_id(self.release["id"], self.release["checks"]) if self.release else None

    @property
    def origins(self) -> list[str]:
        """What the refs that it varies stand for. A branch may have moved on by the time that it is applied."""
        wanted = self.plan.wanted if self._host and self._host.latest_plan else None
        refs = refs_of(wanted.inputs.service) if wanted else {}
        varied = [".".join(key) for key in refs if key[0] in self._keys]
        return [f"{key}: {wanted.release['origins'][key]}" for key in varied if wanted]

    def survey(self, fleet: Fleet, host: Host) -> None:
        with self._struck_out_by_errors():
            self._fleet = fleet.with_variant(host, layers.from_variant(self._service, {**self._keys}))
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
    refusals = [trial.refusal for trial in trials]
    invalid = [each for each in refusals if isinstance(each, BadConfig) and not isinstance(each, Unpinnable)]
    if len(invalid) == len(trials):
        raise BadConfig(problem for each in invalid for problem in each.problems)
    return trials
