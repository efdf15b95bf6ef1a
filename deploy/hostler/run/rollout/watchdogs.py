"""Sets up a host's watchdogs and its hook, around the rollout."""

from ...console.activity import ACTIVITY
from ...plan import watching
from ...shared import actions
from ...shared.types.watchdogs import WatchOrder, WatchSettings
from ..fleet.fleet import Fleet
from ..fleet.host import Host


def differ(host: Host) -> bool:
    return any(map(host.plan.has, watching.TO_SET_UP))


def add(fleet: Fleet, host: Host) -> None:
    """Before the switches, which may end with no controller. It also renews the program that reads their records."""
    if differ(host) or (host.plan.snapshot["watching"] and host.plan.switches()):
        wanted, before = _wanted(fleet, host), watching.installed(host.declared, host.plan.snapshot)
        _set_up(fleet, host, {**wanted, "services": {**before["services"], **wanted["services"]}})


def settle(fleet: Fleet, host: Host) -> None:
    """Only after them do any go, since a restore may bring back the service that a switch was to remove or rename."""
    wanted, before = _wanted(fleet, host), watching.installed(host.declared, host.plan.snapshot)
    if before["services"].keys() - wanted["services"].keys():
        _set_up(fleet, host, wanted)
    watched = f"on for {', '.join(wanted['services'])}" if wanted["services"] else "off"
    ACTIVITY.say(host.name, f"watchdog: {watched}{'; events go to the hook' if wanted['hook'] else ''}")
    host.plan.own_findings = [each for each in host.plan.own_findings if each.kind not in watching.TO_SET_UP]


def _wanted(fleet: Fleet, host: Host) -> WatchSettings:
    return watching.wanted(host.declared, host.plan.snapshot, fleet.secrets.of_hook(host.declared.config))


def _set_up(fleet: Fleet, host: Host, settings: WatchSettings) -> None:
    url = fleet.secrets.of_hook(host.declared.config)
    is_lacking = settings["hook"] and host.plan.snapshot["secrets"].get(settings["hook"]) != "intact"
    order = WatchOrder(settings=settings, url=url if is_lacking and isinstance(url, str) else None)
    host.link.call(actions.SET_UP_WATCHDOGS, order)
