"""What the commands have in common that switch between releases that hosts already have."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..console import terminal
from ..errors import Exit

if TYPE_CHECKING:
    from ..bridge.session import Session
    from ..run.fleet.host import Host
    from ..run.rollout.order import Order


def survey(session: "Session", then: "Callable[[Host], object]" = lambda host: None) -> None:
    """Ends the command if a host cannot say what it has."""
    from ..run import ending
    from ..run.fleet.host import any_failed
    from ..run.rollout import installed

    def look(host: "Host") -> None:
        session.fleet.survey(host)
        installed.deployed(host)
        then(host)

    session.connect(then=look)
    if any_failed(session.hosts):
        sys.exit(ending.finish(session.hosts, {}))


def carry_out(session: "Session", orders: "dict[Host, Order]", question: str, yes: bool) -> Exit:
    from ..console import interruption
    from ..run import ending
    from ..run.report import plans
    from ..run.rollout import rollout

    plans.show_orders(orders)
    if not yes:
        terminal.confirm(question)
    interruption.handle()
    rollout.roll_out(session.fleet, orders)
    return ending.finish(session.hosts, orders)
