"""What streaming clients see of good, bad and cut-off rollouts, through the gateway and through plain nginx."""

import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path

from driving import Project
from driving.gateways import CLIENT_KEY, declare, gateway
from driving.streams import Streams, from_standin
from lab import Lab

from ..figures import Figure
from ..rivals import nginx
from ..rolling_fleet import RollingFleet
from ..timing import WrongAnswer, note

CLIENTS, LEAST_STREAMS = 16, 1000
# For every other client. A long stream outlasts a gateway's lease, and short ones keep arriving during a switch.
SENTENCES = [12, 2]
ROLLOUTS = {
    "good release": RollingFleet.good,
    "wrong answers": RollingFleet.bad,
    "controller killed": RollingFleet.controller_killed,
    "host's job killed": RollingFleet.job_killed,
}


class Side:
    """A fleet, the proxy on its first host, and the verdicts on its streams."""

    def __init__(self, name, fleet, port, key=None, proxy=nullcontext):
        self.name, self.fleet, self.tallies = name, fleet, defaultdict(Counter)
        self._asks = [from_standin(fleet.hosts[0].address, port, key, sentences) for sentences in SENTENCES]
        self._proxy = proxy

    def roll(self, rollout):
        with self._proxy():
            if (verdict := self._ask(1)) != "whole":
                raise WrongAnswer(f"{self.name}: before the rollout, a stream's verdict was: {verdict}.")
            with Streams(self._ask, CLIENTS) as clients:
                clients.await_more()
                ROLLOUTS[rollout](self.fleet)
        self.tallies[rollout] += clients.tally
        note(f"{self.name}, {rollout}: {dict(clients.tally)}")

    def total(self):
        return sum(self.tallies.values(), Counter())

    def _ask(self, number):
        return self._asks[number % len(self._asks)](number)


def _describe(tally):
    failed = tally.total() - tally["whole"] - tally["cut"] - tally["wrong"]
    return f"{tally.total():,} streams: {failed} failed, {tally['cut']} cut, {tally['wrong']} wrong"


def _sides(lab, folder, stack):
    def project(name):
        return stack.enter_context(closing(Project(folder / name, lab.env())))

    def three_hosts(letter):
        # The first is rootful, as nginx does not reach a rootless replica at its own host's address.
        return [lab.host(f"{letter}1", user="root"), *lab.hosts([f"{letter}2", f"{letter}3"])]

    hosts, ours = three_hosts("a"), project("gateway")
    declare(ours, hosts[0], gateway=gateway(ours, hosts[0]))
    yield Side("Gateway", RollingFleet(ours, hosts, drains=True), 4000, CLIENT_KEY)

    plain = RollingFleet(project("nginx"), three_hosts("b"), drains=False)
    # A new nginx for each rollout, as it avoids the servers that failed in the last.
    yield Side("nginx", plain, nginx.PORT, proxy=lambda: nginx.proxy(lab, plain.hosts[0], plain.project))


def run():
    with Lab() as lab, tempfile.TemporaryDirectory(prefix="bench-") as folder, ExitStack() as stack:
        ours, plain = sides = list(_sides(lab, Path(folder), stack))
        rounds = 0
        while ours.total().total() < LEAST_STREAMS:
            rounds += 1
            for rollout in ROLLOUTS:
                for side in sides:
                    side.roll(rollout)

    yield Figure("Rollouts of each kind, on each fleet", str(rounds))
    for side in sides:
        yield from (Figure(f"{side.name}: {name}", _describe(tally)) for name, tally in side.tallies.items())
    target = f"none of at least {LEAST_STREAMS:,}"
    yield Figure("Gateway: all", _describe(ours.total()), target, set(ours.total()) == {"whole"})
    yield Figure("nginx: all", _describe(plain.total()))
