"""The process that a watchdog's timer starts, with the service's name. It also sends events to the hook."""

from __future__ import annotations

import sys

from . import dispatch
from .runtime import outbox
from .system import environment


def main(sources: dict[str, str]) -> None:
    dispatch.set_up_process(sources)
    environment.adopt(is_unit=True)
    if sys.argv[1] == outbox.DELIVER:
        from .watchdog import delivery

        delivery.deliver()
    else:
        from .watchdog import rounds

        rounds.make(sys.argv[1])
