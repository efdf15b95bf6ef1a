"""Compares a host's watchdogs and its hook with the config, and reports what they have seen."""

from collections.abc import Iterator

from ..config.project import Declared
from ..console.terminal import count, duration
from ..release.assembly import UNKNOWN_ID
from ..release.secret_values import Unresolved, version_name
from ..shared.types.hosts import ServiceStatus, Snapshot
from ..shared.types.watchdogs import Schedule, WatchdogStatus, WatchSettings
from . import service
from .findings import Finding, Kind

# What an apply puts right, with no restart.
TO_SET_UP = (Kind.WATCHDOG_CHANGED, Kind.WATCHDOG_DAMAGED, Kind.NOTIFY_CHANGED)
# For how long a restart is mentioned.
_NEWS_SECONDS = 24 * 3600


def installed(declared: Declared, snapshot: Snapshot) -> WatchSettings:
    found = snapshot["watching"]
    if found is None:
        return {"host": declared.name, "services": {}, "hook": None}
    return {"host": found["host"], "services": found["services"], "hook": found["hook"]}


def wanted(declared: Declared, snapshot: Snapshot, url: str | Unresolved | None) -> WatchSettings:
    """A service that is not selected, or that runs undeclared, keeps the watchdog that it has."""
    before = installed(declared, snapshot)
    selected = {each for name in declared.services for each in (name, *declared.former_names(name))}
    deployed = {name for name, status in snapshot["services"].items() if service.is_deployed(status)}
    kept = (deployed | declared.config.services.keys()) - selected
    schedules = {name: each for name, each in before["services"].items() if name in kept}
    for name, each in declared.services.items():
        if each.watchdog and each.state != "absent":
            schedules[name] = {"every": each.watchdog.every, "failures": each.watchdog.failures}
    has_servers = deployed - selected or any(each.state != "absent" for each in declared.services.values())
    hook = _secret_name(url, snapshot, before["hook"]) if has_servers else None
    return {"host": declared.name, "services": schedules, "hook": hook}


def _secret_name(url: str | Unresolved | None, snapshot: Snapshot, installed_name: str | None) -> str | None:
    """A URL that cannot be resolved is taken to be what the host has."""
    if url is None:
        return None
    if isinstance(url, Unresolved):
        return installed_name or UNKNOWN_ID
    return version_name(snapshot["naming_key"], "notify", "URL", url) if snapshot["naming_key"] else UNKNOWN_ID


def of_host(declared: Declared, snapshot: Snapshot, url: str | Unresolved | None) -> Iterator[Finding]:
    old, new = installed(declared, snapshot), wanted(declared, snapshot, url)
    for name in {**old["services"], **new["services"]}:
        before, after = old["services"].get(name), new["services"].get(name)
        if before != after:
            values = f"{_in_words(before)} -> {_in_words(after)}"
            key = "watchdog" if name in declared.services else f"watchdog of {name}"
            yield Finding(name, Kind.WATCHDOG_CHANGED, f"{values}; nothing restarts", plainly=f"{key}: {values}")
    if change := _hook_change(old, new, snapshot):
        yield Finding(None, Kind.NOTIFY_CHANGED, change)
    if isinstance(url, Unresolved):
        yield Finding(None, Kind.SECRET_UNVERIFIED, f"notify was not compared: {url}")
    if (found := snapshot["watching"]) and found["damage"]:
        yield Finding(None, Kind.WATCHDOG_DAMAGED, found["damage"])
    if found and found["hook_error"]:
        yield Finding(None, Kind.NOTIFY_FAILING, f"the hook did not take the latest event. {found['hook_error']}")


def _in_words(schedule: Schedule | None) -> str:
    return f"every {schedule['every']:g} s with {count(schedule['failures'], 'failure')}" if schedule else "off"


def _hook_change(old: WatchSettings, new: WatchSettings, snapshot: Snapshot) -> str | None:
    if not new["hook"]:
        return "the host is to stop posting events" if old["hook"] else None
    if not old["hook"]:
        return "the host does not post events yet"
    if old["hook"] != new["hook"]:
        return "the hook has a new URL"
    if snapshot["secrets"].get(new["hook"]) != "intact":
        return "the podman secret with the hook's URL is gone, or was replaced by hand"
    return f"its events still call the host {old['host']}" if old["host"] != new["host"] else None


def suspicion(status: ServiceStatus) -> tuple[Kind, str] | None:
    """A reason to ask the server for a token before anything is made of it."""
    if (watchdog := status["watchdog"]) and watchdog["misses"]:
        return Kind.WEDGED, f"its watchdog has {watchdog['misses']} of {watchdog['failures']} misses"
    return (Kind.STALLED, "its counters stand still") if status["stalled"] else None


def of_service(name: str, watchdog: WatchdogStatus | None) -> Iterator[Finding]:
    if watchdog is None:
        return
    if watchdog["state"] == "blind":
        yield Finding(name, Kind.WATCHDOG_BLIND, f"its watchdog cannot judge it. {watchdog['detail']}")
    if restart := recent_restart(watchdog):
        yield Finding(name, Kind.WATCHDOG_RESTARTED, f"its watchdog {restart}. `hostler history` says why.")


def recent_restart(watchdog: WatchdogStatus) -> str | None:
    if (ago := watchdog["seconds_since_restart"]) is None or ago > _NEWS_SECONDS:
        return None
    return f"restarted it {duration(ago)} ago, {count(watchdog['restarts'], 'time')} in all"
