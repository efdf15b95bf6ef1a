"""The hosts and services that a command is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...config import project
from ...config.layers import Layer
from ...config.problems import BadConfig
from ...gateway import fleet as gateway_fleet
from ...preflight import config_rules
from ...shared.gateway_terms import GATEWAY


@dataclass(frozen=True)
class Selection:
    root: Path
    members: Sequence[project.Member]
    overrides: Sequence[str] = ()
    services: Sequence[str] = ()
    # Every host of the inventory, since a builder may be outside the selection.
    inventory: Mapping[str, project.Member] = field(default_factory=dict)
    variant: Sequence[Layer] = ()
    # `fit` and `uninstall` have work on hosts that declare nothing.
    may_be_empty: bool = False

    def load(self, demands: project.Demands = lambda service: ()) -> project.Project:
        rules, inventory = config_rules.of_service, self.inventory.values()
        loaded = project.load(
            self.root,
            self.members,
            rules,
            self.overrides,
            self.services,
            demands,
            inventory,
            self.variant,
            self.may_be_empty,
        )
        gateway_fleet.join(loaded)
        # Only now does a gateway have its engines' keys.
        gateways = [host for host in loaded.hosts.values() if host.config.gateway and GATEWAY in host.services]
        if problems := [
            host.problem(("services", GATEWAY, *path), message)
            for host in gateways
            for path, message in demands(host.services[GATEWAY])
        ]:
            raise BadConfig(problems)
        return loaded
