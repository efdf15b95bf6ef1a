"""The hosts and services that a command is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...config import project
from ...preflight import config_rules


@dataclass(frozen=True)
class Selection:
    root: Path
    members: Sequence[project.Member]
    overrides: Sequence[str] = ()
    services: Sequence[str] = ()
    # Every host of the inventory, since a builder may be outside the selection.
    inventory: Mapping[str, project.Member] = field(default_factory=dict)

    def load(self, demands: project.Demands = lambda service: ()) -> project.Project:
        return project.load(self.root, self.members, config_rules.of_service, self.overrides, self.services, demands)
