"""Changes between releases that a host already has."""

from ...errors import HostlerError, Invalid
from ...plan.findings import Effect, Kind
from ...shared.types.releases import Record, Release
from ...shared.types.switches import Change
from ..fleet.host import Host


def deployed(host: Host) -> dict[str, tuple[Record, Release]]:
    for finding in host.plan.own_findings:
        if finding.kind in (Kind.SWITCH_RUNNING, Kind.SWITCH_UNFINISHED, Kind.STORE_MISSING):
            raise HostlerError(finding.detail)
    for finding in host.plan.with_effect(Effect.INVALID):
        raise Invalid(f"{finding.service}: {finding.detail}")
    statuses = {name: host.plan.snapshot["services"][name] for name in host.inputs}
    return {
        name: (each["record"], each["release"]) for name, each in statuses.items() if each["record"] and each["release"]
    }


def change_to(host: Host, record: Record, release: Release, reason: str) -> Change:
    return {
        "service": release["service"],
        "generation": record["generation"],
        "state": record["state"],
        "release": release,
        "restart": True,
        "recheck": False,
        "replaces": [],
        "waived": host.inputs[release["service"]].service.ignore,
        "reasons": [reason],
    }
