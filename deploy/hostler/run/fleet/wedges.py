"""Tells a wedged server from one that is in a long step, where its counters stand still or its watchdog has a doubt."""

from ...console.activity import ACTIVITY
from ...plan import watching
from ...shared import actions
from ...shared.switch_terms import is_headless
from .host import Host


def confirm(host: Host) -> bool:
    """Returns whether it has found one. A server that is to restart anyway is not waited for."""
    found = host.deep_check.wedged
    before = len(found)
    for name, plan in host.plan.services.items() if not host.plan.snapshot["holder"] else ():
        release = plan.status["release"]
        if (
            release
            and watching.suspicion(plan.status)
            and not (plan.starts or plan.stops or is_headless(release["checks"]))
        ):
            checks = release["checks"]
            with ACTIVITY.task(host.name) as progress:
                progress("wait", f"up to {checks['timeout']:g} s for a token from {name}, which may be wedged")
                if host.link.call(actions.FIND_WEDGE, checks):
                    found[name] = f"it gives no token in {checks['timeout']:g} s"
    return len(found) > before
