"""Has a host measure its services."""

from ..console.activity import ACTIVITY
from ..errors import HostlerError, Unreachable
from ..shared import actions
from ..shared.types.measurements import BenchReport, BenchRequest, Workload
from .fleet.host import Host

# With no progress. A load test reports twice a second, so this is for podman before and after it.
_SILENT_SECONDS = 60


def run(host: Host, workload: Workload, reports: dict[str, BenchReport]) -> None:
    """One service at a time, since they may share a GPU. `reports` keeps what was measured before a host is lost."""
    for name, inputs in host.inputs.items():
        if inputs.service.state == "absent":
            continue
        request: BenchRequest = {"names": [name, *host.declared.former_names(name)], "workload": workload}
        try:
            with ACTIVITY.task(host.name) as progress:
                reports[name] = host.link.call(actions.BENCH, request, progress, limit=_SILENT_SECONDS)
        except Unreachable:
            raise
        except HostlerError as error:
            reports[name] = {"result": "failed", "reason": error.message, "measurement": None, "previous": None}


def has_failed(report: BenchReport) -> bool:
    """Also if a request has, or if there is no figure at all."""
    if (measurement := report["measurement"]) is None:
        return report["result"] == "failed"
    points = measurement["points"]
    return any(each["errors"] for each in points) or not any(each["figures"] for each in points)
