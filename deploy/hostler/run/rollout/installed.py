"""Changes between releases that a host already has."""

from ...errors import HostlerError, Invalid
from ...plan.changes import wording
from ...plan.findings import Effect, Kind
from ...plan.service import is_deployed
from ...shared.switch_terms import removal
from ...shared.types.releases import Record, Release
from ...shared.types.switches import Change
from ..fleet.host import Host


def require_settled(host: Host) -> None:
    for finding in host.plan.own_findings:
        if finding.kind in (Kind.SWITCH_RUNNING, Kind.SWITCH_UNFINISHED, Kind.STORE_MISSING):
            raise HostlerError(finding.detail)


def deployed(host: Host) -> dict[str, tuple[Record, Release]]:
    """By the declared name. A release has the name that the host runs it under."""
    require_settled(host)
    for finding in host.plan.with_effect(Effect.INVALID):
        raise Invalid(f"{finding.service}: {finding.detail}")
    formers = {plan.former.name for plan in host.plan.services.values() if plan.former}
    statuses = {name: plan.present for name, plan in host.plan.services.items() if name not in formers}
    return {
        name: (each["record"], each["release"]) for name, each in statuses.items() if each["record"] and each["release"]
    }


def with_changes(reason: str, host: Host, name: str, release: Release) -> str:
    """Adds what differs between the installed release and this one."""
    wanted = host.plan.services[name].wanted
    found = wording.between(deployed(host)[name][1], release, wanted.secret_values if wanted else ())
    return f"{reason}: {wording.in_a_line(found)}" if found else reason


def changes_to(host: Host, name: str, release: Release, reason: str) -> list[Change]:
    """`name` is the declared one. A release runs under the name that it was made for, so this may be a rename."""
    (record, current), waived = deployed(host)[name], host.inputs[name].service.ignore
    change: Change = {
        "service": release["service"],
        "generation": record["generation"],
        "state": record["state"],
        "release": release,
        "restart": True,
        "recheck": False,
        "replaces": [],
        "waived": waived,
        "reasons": [reason],
    }
    old, new = current["service"], release["service"]
    if old == new:
        return [change]
    _require_free(host, name, release)
    status = host.plan.snapshot["services"].get(new)
    change["generation"] = status["record"]["generation"] if status and status["record"] else 0
    return [removal(old, record, f"it becomes {new} again", waived), {**change, "renamed_from": old}]


def apart_but_for_nodes(changes: list[Change]) -> list[list[Change]]:
    """A switch for each. But a host takes part in one joint switch at a time."""
    joint = [each for each in changes if each["release"] and each["release"]["checks"]["node"]]
    return [*([joint] if joint else []), *([each] for each in changes if each not in joint)]


def _require_free(host: Host, name: str, release: Release) -> None:
    wanted = release["service"]
    status, declared = host.plan.snapshot["services"].get(wanted), host.declared.config.services.get(wanted)
    is_on_host = status and (is_deployed(status) or status["unit_file"])
    if is_on_host or (wanted != name and declared and declared.state != "absent"):
        raise Invalid(
            f"Release {release['id']} of {name} runs under the name {wanted}, which another service of {host.name} "
            "has now. Choose another release with --to, or put its settings back and apply. Nothing was changed."
        )
