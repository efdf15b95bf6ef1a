"""Whether each host has drifted, as a word, an exit code and JSON."""

from collections.abc import Sequence
from typing import Any

from ...errors import Exit, Unreachable, worst
from ...plan.findings import Effect
from ..fleet.host import Host


def state_of(host: Host) -> str:
    if host.error:
        return "unreachable" if isinstance(host.error, Unreachable) else "error"
    return "drift" if host.plan.drifts else "ok"


def exit_code(hosts: Sequence[Host]) -> Exit:
    def of(host: Host) -> Exit:
        if host.error:
            return host.error.exit_code
        return Exit.INVALID if host.plan.with_effect(Effect.INVALID) else Exit.DRIFT if host.plan.drifts else Exit.OK

    return worst(map(of, hosts))


def as_json(hosts: Sequence[Host]) -> dict[str, Any]:
    return {"hosts": {host.name: {"state": state_of(host), **_json_of(host)} for host in hosts}}


def _json_of(host: Host) -> dict[str, Any]:
    if host.error:
        detail = "\n".join([host.error.message, *host.error.log])
        return {"findings": [{"service": None, "kind": state_of(host), "detail": detail}], "costs": {}}
    findings = [
        {
            "service": finding.service,
            "kind": str(finding.kind),
            "detail": finding.detail,
            "cause": finding.kind.cause,
            "drift": finding.effect is not Effect.NOTE,
            "diff": finding.diff,
        }
        for finding in host.plan.findings
    ]
    costs = {
        name: {
            "image": plan.supplies.image,
            "download_bytes": None if None in plan.supplies.downloads.values() else plan.supplies.download_bytes,
            "restart": plan.starts and not plan.reloads,
        }
        for name, plan in host.plan.services.items()
        if plan.switches or plan.supplies.lacking
    }
    return {"findings": findings, "costs": costs}
