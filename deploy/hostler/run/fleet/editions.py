"""Tells hosts that run different configs from those that only stored the same one in different words."""

from collections.abc import Mapping

from ...plan.findings import Kind
from .fleet import Fleet
from .host import side_by_side

_OTHER_CONFIG = (Kind.CONFIG_CHANGED, Kind.SETTINGS_CHANGED, Kind.STATE_CHANGED, Kind.PIN_MISSING)


def reworded(fleet: Fleet, stored: Mapping[tuple[str, str], str]) -> dict[tuple[str, str], str]:
    """Today's edition of each release that the config still gives, though it has been reworded since.

    Both are by host and service. That takes a survey, so it is only asked where hosts with one config disagree.
    """
    today = {
        (host, name): fleet.hosts[host].inputs[name].edition
        for host, name in stored
        if name in fleet.hosts[host].inputs
    }
    shown: dict[tuple[str, str], set[str]] = {}
    for (host, name), edition in today.items():
        shown.setdefault((name, edition), set()).add(stored[host, name])
    doubtful = [key for key, edition in today.items() if stored[key] != edition and len(shown[key[1], edition]) > 1]
    fleet.secrets.runs_commands = False
    # A host that fails now keeps the edition that it has stored.
    side_by_side(fleet.survey, {fleet.hosts[host] for host, _ in doubtful})

    def is_as_declared(host: str, name: str) -> bool:
        found = fleet.hosts[host].latest_plan
        plan = found.services[name] if found else None
        return bool(plan and plan.wanted and not any(each.kind in _OTHER_CONFIG for each in plan.findings))

    return {key: today[key] for key in doubtful if is_as_declared(*key)}
