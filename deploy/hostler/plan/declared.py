"""Compares what is declared with what Hostler last installed."""

from collections.abc import Iterator

from ..gateway import routing
from ..release.assembly import UNKNOWN_ID, Wanted
from ..release.inputs import Inputs
from ..shared.types.hosts import ServiceStatus, Snapshot, UnitStatus
from ..shared.types.releases import Record, Release
from . import diffs
from .findings import Finding, Kind

# The settings that change what the smoke check asks or accepts.
_ASKED = ("kind", "prompt", "expect", "max_tokens", "model", "min_tokens_per_second")
# A release has these only if the config sets them, so one that comes or goes is a change.
_SET_OR_ABSENT = ("other_names", "path", "require", "context")


def release(wanted: Wanted, status: ServiceStatus) -> Iterator[Finding]:
    name, new, old, record = wanted.inputs.name, wanted.release, status["release"], status["record"]
    for key, ref in wanted.inputs.unpinned.items():
        source = f"{'.'.join(key)}: {ref}"
        plainly = f"{source} gets its exact version, which the apply writes to hostler.lock"
        detail = f"{source} is not pinned; `hostler lock` or an apply pins it"
        yield Finding(name, Kind.PIN_MISSING, detail, plainly=plainly)
    if record and old and record["state"] != wanted.inputs.service.state:
        values = f"{record['state']} -> {wanted.inputs.service.state}"
        yield Finding(name, Kind.STATE_CHANGED, values, plainly=f"state: {values}")
    if old is None:
        written = (status["unit_file"] or {}).get("text", "")
        yield Finding(name, Kind.NOT_INSTALLED, "the host does not have it", _diff(written, None, new))
    elif not wanted.inputs.unpinned and any(new[key] != old[key] for key in ("id", "unit", "entrypoint", "checks")):
        yield from _changes(wanted, old)
    if record and wanted.complete:
        yield from comebacks(name, new, record, old)


def _changes(wanted: Wanted, old: Release) -> Iterator[Finding]:
    from .changes import secrets, wording  # Only now, as a check with no drift has no use for them.

    name, new = wanted.inputs.name, wanted.release
    diff = difference(old, new)
    words = wording.in_a_line(
        each for each in wording.between(old, new, wanted.secret_values) if each.cause != "secret"
    )
    if new["id"] == old["id"]:
        changed = [
            key for key in {**new["checks"], **old["checks"]} if old["checks"].get(key) != new["checks"].get(key)
        ]
        # What a later Hostler adds to a release is no drift by itself.
        if diff or set(changed) & {*old["checks"], *_SET_OR_ABSENT}:
            yield Finding(name, Kind.SETTINGS_CHANGED, words or f"{', '.join(changed) or 'comments'} changed", diff)
        return
    rotated = _rotated(new, old)
    for variable in rotated:
        lost = "cannot be compared, since the host has lost the key that names its secrets; it is set anew"
        what = lost if new["secrets"][variable] == UNKNOWN_ID else "has a new value"
        yield Finding(name, Kind.SECRET_CHANGED, f"{secrets.name_of(variable, new)} {what}")
    as_before = new["unit"]
    for variable in rotated:
        line = f",type=env,target={variable}\n"
        as_before = as_before.replace(new["secrets"][variable] + line, old["secrets"][variable] + line)
    as_before = as_before.replace(new["id"], old["id"])
    if not rotated or (as_before, new["entrypoint"]) != (old["unit"], old["entrypoint"]):
        if rotated:
            what = "its unit or entrypoint follows the secret"
        else:
            what = "its image, files or secrets are not on the host yet, so it cannot be compared in full"
        yield Finding(name, Kind.CONFIG_CHANGED, words or what, diff)


def _rotated(new: Release, old: Release) -> list[str]:
    """The variables whose secret both releases have, in different versions."""
    return [variable for variable, secret in new["secrets"].items() if old["secrets"].get(variable, secret) != secret]


def difference(old: Release, new: Release, sides: tuple[str, str] = diffs.SIDES) -> str:
    # The lines that hold the release's name differ whenever anything does.
    return _diff(old["unit"].replace(old["id"], new["id"]), old, new, sides)


def _diff(unit: str, old: Release | None, new: Release, sides: tuple[str, str] = diffs.SIDES) -> str:
    script = diffs.between(old["entrypoint"] if old else "", new["entrypoint"], "entrypoint.sh", sides)
    if "gateway" in new:
        # Its entrypoint holds all of HAProxy's files, which say the same at length.
        before = routing.in_words(old["gateway"]["routing"]) if old and "gateway" in old else ""
        script = diffs.between(before, routing.in_words(new["gateway"]["routing"]), "routes", sides) or script
    return "\n".join(filter(None, [diffs.between(unit, new["unit"], f"{new['service']}.container", sides), script]))


def comebacks(name: str, new: Release, record: Record, old: Release | None) -> Iterator[Finding]:
    if why := record["rejected"].get(new["id"]):
        yield Finding(
            name, Kind.BRINGS_BACK, f"release {new['id']} {why}{' before' if why == 'failed' else ''} on this host"
        )
    if old is None:
        return
    for variable in _rotated(new, old):
        if new["secrets"][variable] in record["used_secrets"]:
            yield Finding(name, Kind.BRINGS_BACK, f"{variable} goes back to a value that had been rotated out")


def asks_differently(new: Release, old: Release) -> bool:
    keys = [*(key for key in _ASKED if key in old["checks"]), *_SET_OR_ABSENT]
    return any(new["checks"].get(key) != old["checks"].get(key) for key in keys)


def placement(inputs: Inputs, status: ServiceStatus, snapshot: Snapshot) -> Iterator[Finding]:
    name = inputs.name
    steps = "Put the setting back, apply with `state: absent`, and then change it."
    record = status["record"]
    if record and record["release"] and record["store"] != snapshot["store"]:
        detail = f"it is deployed in the store {record['store']}. {steps}"
        yield Finding(name, Kind.STORE_CHANGED, f"{detail} With the old store in `reuse`, nothing is fetched again.")
    if status["other_scope"] and not (record and record["release"]):
        scope = "rootless" if snapshot["rootful"] else "rootful"
        found = f"it is deployed {scope}, as {status['other_scope']}"
        was = str(not snapshot["rootful"]).lower()
        plainly = (
            f"{found}, and `rootful` has changed since. Put it back to {was}, or first remove that deployment, "
            f"as `hostler uninstall --data rootful={was}` does."
        )
        yield Finding(name, Kind.SCOPE_CHANGED, f"{found}. {steps}", plainly=plainly)
    elif account := other_account(inputs, status):
        yield Finding(name, Kind.OTHER_ACCOUNT, describe_other_account(account, snapshot["user"]))


def other_account(inputs: Inputs, status: ServiceStatus) -> str | None:
    return None if str(Kind.OTHER_ACCOUNT) in inputs.service.ignore else status["other_account"]


def describe_other_account(account: str, own: str) -> str:
    return (
        f"it is deployed under the account {account}, not {own}. To manage it, set `run_as: {account}`. "
        f"If that is somebody else's service, set `ignore: [{Kind.OTHER_ACCOUNT}]`."
    )


def is_live(unit: UnitStatus) -> bool:
    """Whether a hand-written unit runs or would run again."""
    return unit["active"] not in ("inactive", "failed") or unit["enabled"] in ("enabled", "generated")
