"""The drift check on a kept connection, over a link with 100 ms of round trip and over a fast one."""

import socket
import time
from statistics import median

from lab.slow_link import slowed

from .. import figures
from ..fleet import deployed
from ..timing import interleaved

ROUND_TRIP = 0.1
ROUNDS = 15


def run():
    with deployed(2) as fleet:
        near, far = fleet.hosts
        fleet.end_connections()
        with slowed(fleet.lab, far, ROUND_TRIP):
            commands = {"fast": fleet.check_of(near), "slow": fleet.check_of(far)}
            interleaved(commands, 1)  # Makes the connections.
            with fleet.expecting_logins(0):
                times = {name: [each.seconds for each in runs] for name, runs in interleaved(commands, ROUNDS).items()}
            round_trip = median(_seconds_to_connect(far) for _ in range(5))
    yield figures.Figure("round trip, as a TCP handshake", f"{round_trip * 1000:.0f} ms")
    yield from (figures.seconds(f"`hostler check`, {name} link", samples) for name, samples in times.items())
    added = median(times["slow"]) - median(times["fast"])
    yield figures.at_most("added by the slow link", added / ROUND_TRIP, 5, "round trips")


def _seconds_to_connect(host):
    began = time.perf_counter()
    with socket.create_connection((host.address, 22)):
        return time.perf_counter() - began
