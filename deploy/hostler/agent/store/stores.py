"""Whether a store is there, and whose it is. Each host that uses one leaves a file with its name in `hosts/`."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from ...shared import disk, file_locks
from ...shared.failure import Failure
from ..state import deployed, identity, layout, ledgers

if TYPE_CHECKING:
    from ...shared.types.hosts import StoreStatus

# Stands for the hosts that may have used a store before it had a list of them.
_UNKNOWN = "unknown"
_UNKNOWN_NAME = "hosts that may have used it before it listed them"


def status(store: str) -> StoreStatus:
    return {"missing": _absence(store), "taken": _other_owner(store), "sharers": listed_others(store)}


def require_present(store: str) -> None:
    if absence := _absence(store):
        raise Failure(absence)


def _has_been_used(store: str) -> bool:
    return any(os.path.isdir(f"{store}/{folder}") for folder in ("hosts", "releases"))


def _services_in(store: str) -> dict[str, str | None]:
    records = {name: deployed.record(name) for name in deployed.services()}
    return {name: record["release"] for name, record in records.items() if record and record["store"] == store}


def _absence(store: str) -> str | None:
    if _has_been_used(store):
        return None
    way_out = f"If it is lost for good, run `mkdir -p {store}/releases` there, and an apply fills it again."
    if mount := _unmounted(store):
        return f"The store {store} is missing: {mount} is in /etc/fstab and is not mounted. Mount it. {way_out}"
    if names := [name for name, release in _services_in(store).items() if release]:
        return (
            f"The store {store} is missing or cannot be read, and {', '.join(names)} was deployed in it. "
            f"If it is on a mount, mount that. {way_out}"
        )
    return None


def _unmounted(path: str) -> str | None:
    real, mounted = f"{os.path.realpath(path)}/", _mount_points("/proc/mounts")
    # What is mounted is not looked into, as that could hang on a lost file server.
    away = set(map(os.path.realpath, _mount_points("/etc/fstab") - mounted)) - mounted
    return min((point for point in away if real.startswith(f"{point}/")), default=None)


def _mount_points(table: str) -> set[str]:
    rows = [row.split() for row in disk.peek(table).splitlines() if not row.lstrip().startswith("#")]
    points = [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), row[1]) for row in rows if len(row) > 2]
    return {point for point in points if point.startswith("/")}


def listed_others(store: str) -> list[str]:
    folder = f"{store}/hosts"
    others = [name for name in disk.own_names(folder) if name != identity.own() and not name.startswith(".")]
    return [f"{disk.peek(f'{folder}/{name}').strip()} ({folder}/{name})" for name in others]


def own_entry(store: str) -> str:
    return f"{store}/hosts/{identity.own()}"


def listed_account(store: str) -> str | None:
    """The first account of this machine that used the store. The list does not tell later ones from it."""
    return disk.peek(own_entry(store)).rpartition("@")[0] or None


def _is_listed(store: str) -> bool:
    return os.path.exists(own_entry(store))


def _holds_our_files(store: str) -> bool:
    return bool(_services_in(store)) or any(path.startswith(f"{store}/blobs/") for path in ledgers.read("verified"))


def is_in_use(store: str) -> bool:
    """By this host."""
    return _is_listed(store) or (_has_been_used(store) and _holds_our_files(store))


def _other_owner(store: str) -> str | None:
    """Why this host may not begin to use the store."""
    if _is_listed(store) or _holds_our_files(store):
        return None
    if others := listed_others(store):
        return (
            f"The store {store} belongs to {', '.join(others)}, and hosts cannot share one. Give this host a `store` "
            "of its own; with the other in `reuse`, nothing is fetched twice. If that host is gone, delete its file."
        )
    # Ollama, for one, names its files as Hostler does.
    if disk.names(f"{store}/blobs") and not (os.path.isdir(f"{store}/blobs/locks") or _has_been_used(store)):
        return (
            f"{store}/blobs holds another program's files. Give `store` a folder of its own, and name this in `reuse`."
        )
    return None


def _may_have_unlisted_hosts(store: str) -> bool:
    if _is_listed(store):
        return False
    return (bool(disk.own_names(f"{store}/releases")) and identity.is_on_network(store)) or has_others_releases(store)


def has_others_releases(store: str) -> bool:
    services = disk.own_names(f"{store}/releases")
    # Taken together, since a renamed service's history has the releases of its former name.
    made = {release for service in {*services, *deployed.services()} for release in deployed.releases_made(service)}
    return any(set(disk.own_names(f"{store}/releases/{service}")) - made for service in services)


def sharers(store: str) -> list[str]:
    """Who else may need what is in the store."""
    others = listed_others(store)
    return [*others, _UNKNOWN_NAME] if _may_have_unlisted_hosts(store) else others


def _require_free(store: str) -> None:
    if owner := _other_owner(store):
        raise Failure(owner)


def register(store: str) -> None:
    """Lists this host in the store. If two come at once, the first gets it."""
    require_present(store)
    if _is_listed(store):
        return
    disk.require_writable(store)
    _require_free(store)  # Taking the lock makes any folder look like a store.
    with file_locks.exclusive(f"{store}/hosts/.lock"):
        _require_free(store)
        if _may_have_unlisted_hosts(store):
            disk.write(f"{store}/hosts/{_UNKNOWN}", f"{_UNKNOWN_NAME}\n")
        disk.write(own_entry(store), f"{layout.user()}@{os.uname().nodename}\n")
