"""Has a host rehearse each launch that it can, and has not yet."""

from ...console.activity import ACTIVITY
from ...plan.service import ServicePlan
from ...plan.supplies import Supplies
from ...release import fact_keys
from ...shared import actions
from ...shared.sizes import GIB
from ...shared.types.rehearsals import HeldRehearsal
from ..fleet.fleet import Fleet
from ..fleet.host import Host

# A smaller download is over about as soon as a rehearsal without the files would be.
_LONG_DOWNLOAD = GIB


def hold(fleet: Fleet, host: Host, keep: bool) -> None:
    """With `keep`, the host stores the reports for later runs."""
    _hold(fleet, host, list(host.plan.services.values()), keep)


def hold_before_downloads(fleet: Fleet, host: Host) -> None:
    """Without the files, for each service that has its image and a long download ahead."""
    _hold(fleet, host, [plan for plan in host.plan.services.values() if _has_long_download(plan.supplies)], keep=True)


def forget(host: Host) -> None:
    """Makes the next rehearsals be held anew, as when something else may have changed the host."""
    for name in host.plan.services:
        for facts in (host.preflight_facts, host.plan.snapshot["preflight_facts"]):
            facts.pop(fact_keys.rehearsal_key(name), None)


def _has_long_download(supplies: Supplies) -> bool:
    return supplies.download_bytes >= _LONG_DOWNLOAD or None in supplies.downloads.values()


def _hold(fleet: Fleet, host: Host, plans: list[ServicePlan], keep: bool) -> None:
    plans = [plan for plan in plans if plan.is_examined and plan.inputs.service.state == "running"]
    if not plans:
        return
    from ...plan import examination  # Only now, as a run with nothing to start has no use for preflight.
    from ...preflight import rehearsal, rehearsal_order

    found: dict[str, HeldRehearsal] = {}
    for plan in plans:
        candidate = plan.wanted and examination.candidate_of(plan, plan.wanted, host.plan.snapshot)
        if candidate and candidate.staging and rehearsal.is_due(candidate):
            with ACTIVITY.task(host.name) as progress:
                progress("rehearse", f"{candidate.name}, in a throw-away container")
                report = host.link.call(actions.REHEARSE_LAUNCH, rehearsal_order.of(candidate, candidate.staging))
            name = rehearsal_order.name(candidate, candidate.staging)
            found[fact_keys.rehearsal_key(candidate.name)] = {"of": name, "report": report, "is_from_this_run": True}
    if not found:
        return
    if keep:
        kept = {key: {**held, "is_from_this_run": False} for key, held in found.items()}
        host.link.call(actions.KEEP_PREFLIGHT_FACTS, kept)
    host.preflight_facts.update(found)
    fleet.replan(host)
