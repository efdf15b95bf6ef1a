"""Tells a wedged server from one that is in a long step, where its counters have stood still."""

from ...console.activity import ACTIVITY
from ...shared import actions
from .host import Host


def confirm(host: Host) -> bool:
    """Returns whether it has found one. A server that is to restart anyway is not waited for."""
    found = host.deep_check.stalled
    before = len(found)
    for name, plan in host.plan.services.items():
        release = plan.status["release"]
        if release and plan.status["stalled"] and not (plan.starts or plan.stops or host.plan.snapshot["holder"]):
            checks = release["checks"]
            with ACTIVITY.task(host.name) as progress:
                progress("wait", f"up to {checks['timeout']:g} s for {name}, whose counters stand still")
                if host.link.call(actions.FIND_WEDGE, checks):
                    found[name] = f"it has work to do, and has made no token for {checks['timeout']:g} s"
    return len(found) > before
