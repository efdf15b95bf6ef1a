"""How a host's services are doing now, with no plan."""

from ...shared import actions
from ...shared.types.hosts import Overview
from .host import Host

_SECONDS = 30


def overviews(host: Host, is_narrowed: bool) -> dict[str, Overview | None]:
    return arrange(host, is_narrowed, host.link.call(actions.READ_OVERVIEW, asked(host, is_narrowed), limit=_SECONDS))


def asked(host: Host, is_narrowed: bool) -> list[str]:
    """Empty for every service."""
    return [each for group in _names(host).values() for each in group] if is_narrowed else []


def _names(host: Host) -> dict[str, list[str]]:
    return {name: [name, *host.declared.former_names(name)] for name in host.inputs}


def arrange(host: Host, is_narrowed: bool, found: dict[str, Overview]) -> dict[str, Overview | None]:
    """Declared services first. None stands for one that is not deployed.

    One that is yet to be renamed here is listed by the name that it runs under.
    """
    names = _names(host)
    runs_as = {left: name for name, each in found.items() if name not in names for left in each["rolled_back_from"]}
    runs_as |= {name: name for name in found}
    declared = [
        next((runs_as[each] for each in group if each in runs_as), name)
        for name, group in names.items()
        if host.inputs[name].service.state != "absent"
    ]
    others = [name for name in found if not is_narrowed or name in host.inputs]
    return {name: found.get(name) for name in [*declared, *others]}
