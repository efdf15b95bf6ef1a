"""Has a running server's proofs made, outside a switch."""

from ...console.activity import ACTIVITY
from ...engines.api import arguments
from ...engines.api.verdicts import Verdict
from ...errors import HostlerError, Unreachable
from ...release import implied
from ...shared import actions, proof_terms
from ...shared.switch_terms import is_headless
from ...shared.types.progress import Progress
from ...shared.types.releases import Checks, Figures, ProofReport, ProofRequest, Record
from .host import Host


def of_running(
    host: Host, name: str, checks: Checks, figures: Figures | None, progress: Progress
) -> ProofReport | None:
    """None for a gateway. A release from before there were proofs is held to what its service's config implies."""
    if checks.get("kind") == "gateway":
        return None
    request = ProofRequest(service=name, implied=None, waived=[], figures=figures)
    declared = next((each for each in host.inputs if name in (each, *host.declared.former_names(each))), None)
    if declared and (service := host.inputs[declared].service).state != "absent":
        rows = [service.command, *arguments.rows(service.args, lambda flag: True)]
        request["implied"], request["waived"] = (
            implied.of(service, rows, service.env, checks, gpus=True),
            service.ignore,
        )
    return host.link.call(actions.PROVE_RUNNING, request, progress)


def were_made(record: Record | None) -> bool:
    """A server that has never had them has none to lose, so a deep check spares it their requests."""
    figures = record["proof"]["figures"] if record and record["proof"] else None
    return figures is not None and "abilities" in figures


def lost(report: ProofReport | None) -> str | None:
    return (report and proof_terms.lost(report["unmet"])) or None


def examine(host: Host) -> None:
    """For `doctor`: a proof that a running server does not meet is a warning, as it refuses no apply."""
    for plan in host.plan.services.values():
        release = plan.present["release"]
        if release and plan.present["answers"] and not is_headless(release["checks"]):
            try:
                with ACTIVITY.task(host.name) as progress:
                    report = of_running(host, release["service"], release["checks"], None, progress)
            except Unreachable:
                raise
            except HostlerError as error:
                ACTIVITY.say(host.name, f"{release['service']}: {error.message}", "yellow")
                continue
            for each in report["unmet"] if report else []:
                plan.verdicts.append(Verdict(each["id"], "warn", f"As it runs now: {each['evidence']}", each["fix"]))
