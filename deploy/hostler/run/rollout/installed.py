"""Changes between releases that a host already has."""

from ...errors import HostlerError, Invalid
from ...plan.findings import Effect
from ...shared.types.releases import Record, Release
from ...shared.types.switches import Change
from ..fleet.host import Target


def deployed(target: Target) -> dict[str, tuple[Record, Release]]:
    for finding in target.plan.own_findings:
        if finding.kind in ("switch-running", "switch-unfinished", "store-missing"):
            raise HostlerError(finding.detail)
    for finding in target.plan.with_effect(Effect.INVALID):
        raise Invalid(f"{finding.service}: {finding.detail}")
    statuses = {name: target.plan.snapshot["services"][name] for name in target.inputs}
    return {
        name: (each["record"], each["release"]) for name, each in statuses.items() if each["record"] and each["release"]
    }


def change_to(target: Target, record: Record, release: Release, reason: str) -> Change:
    return {
        "service": release["service"],
        "generation": record["generation"],
        "state": record["state"],
        "release": release,
        "restart": True,
        "recheck": False,
        "replaces": [],
        "waived": target.inputs[release["service"]].service.ignore,
        "reasons": [reason],
    }
