"""How a host's services are doing now, with no plan."""

from ...shared import actions
from ...shared.types.hosts import Overview
from .host import Host

_SECONDS = 30


def overviews(host: Host, is_narrowed: bool) -> dict[str, Overview | None]:
    """Declared services first. None stands for one that is not deployed."""
    found = host.link.call(actions.READ_OVERVIEW, list(host.inputs) if is_narrowed else [], limit=_SECONDS)
    declared = [name for name, each in host.inputs.items() if each.service.state != "absent"]
    return {name: found.get(name) for name in [*declared, *found]}
