"""The fault matrix behind a gateway: a fault in a replica's drain or trial, or in the gateway's own reload."""

import signal
import uuid
from contextlib import ExitStack

import pytest

from driving import Project, container_id, serving, wait_until
from driving.faults import ENDS_THE_JOB, FAULTS, PAUSING, STATE, PausedApply, add_pausing, cut_link, cut_power, kill_job
from driving.gateways import CLIENT_KEY, declare, gateway, replica
from driving.streams import Streams, from_standin

# `start` finds the unit running, and the signal follows it. The last step ends the commit.
RELOAD = ["daemon-reload", "start", "load", "smoke", "daemon-reload"]
TRIAL = ["stop", "daemon-reload", "start", "load", "smoke"]
# These cut off the clients of that host too.
TAKES_THE_HOST = [cut_link, cut_power]


class Fleet:
    """Two hosts, rootless and rootful, each with a replica and a gateway for both."""

    def __init__(self, project, hosts):
        self.project, self.hosts, self.keys = project, hosts, {}
        self.gateways = {user: gateway(project, host) for user, host in hosts.items()}

    def declare(self, user, name, fault=""):
        config = self.gateways[user]
        keys = {**config["keys"], **self.keys.get(user, {})}
        declare(
            self.project, self.hosts[user], gateway={**config, "keys": keys}, services={"chat": replica(name, fault)}
        )

    def other(self, user):
        return next(host for each, host in self.hosts.items() if each != user)

    def settle(self, paused):
        if not paused.has_exited():
            paused.controller.process.send_signal(signal.SIGCONT)
            paused.controller.finish()
        paused.pause_no_more()
        self.project.apply()
        assert self.project.kinds() == set()


@pytest.fixture(scope="module")
def kept():
    """A case that passes leaves its fleet for the next."""
    with ExitStack() as cleanup:
        yield cleanup, []


@pytest.fixture
def fleet(lab, kept, tmp_path, request):
    cleanup, spare = kept
    if spare:
        made = spare.pop()
    else:
        hosts = {user: lab.host(f"behind-{user}", user=user, lossy_disk=True) for user in ("op", "root")}
        for host in hosts.values():
            cleanup.callback(host.remove)
            add_pausing(host)
        project = Project(tmp_path, lab.env())
        cleanup.callback(project.close)
        project.use(*hosts.values())
        made = Fleet(project, hosts)
        for user, host in hosts.items():
            made.declare(user, "first")
            host.sync()
        project.apply()
    failed_before = request.session.testsfailed
    yield made
    if request.session.testsfailed == failed_before:
        spare.append(made)
    else:
        cleanup.close()


def cases(points, in_ci):
    for row, point in enumerate(points):
        for column, fault in enumerate(FAULTS):
            user = ["op", "root"][(row + column) % 2]
            marks = [] if (point, fault) == in_ci else [pytest.mark.long]
            yield pytest.param(user, point, fault, id=f"{point}-{fault.__name__}-{user}", marks=marks)


def is_in_rotation(host):
    ask = "exec 3<>/dev/tcp/127.0.0.1/4019; echo >&3; head -n 1 <&3"
    return " chat," in host.run(ask, "root", check=False).stdout


@pytest.mark.parametrize(("user", "point", "fault"), list(cases(["drain", "bad-trial"], ("drain", kill_job))))
def test_a_replica_ends_in_rotation_and_its_trial_gets_no_client(fleet, user, point, fault):
    host, name = fleet.hosts[user], uuid.uuid4().hex[:8]
    old, paused = serving(host), PausedApply(fleet.project, host)
    with Streams(from_standin(fleet.other(user).address, key=CLIENT_KEY), 4) as clients:
        if point == "drain":
            fleet.declare(user, name)
            paused.start()
            # Until the pause ends, this keeps the drain from ending, as a request in flight does.
            hold = f"exec 3<>/dev/tcp/127.0.0.1/8000; while [ -e {PAUSING}/paused ]; do sleep 0.1; done"
            host.run(f"touch {PAUSING}/paused; systemd-run --collect bash -c '{hold}'", "root")
            latest = f'tail -n 1 "$(ls -t {STATE[user]}/jobs/switch-*/log | head -n 1)"'
            wait_until(lambda: "chat: 1 in flight" in host.run(latest, "root").stdout, what="the drain")
            host.run(f"pgrep -f '^[^ ]*python.*job.py switch-' >{PAUSING}/paused", "root")
        else:
            fleet.declare(user, name, "wrong-answer")
            paused.start(len(TRIAL))
            assert paused.steps() == TRIAL, paused.controller.text
            clients.await_more()
        assert not is_in_rotation(host)
        fault(paused)
        paused.await_end()
        paused.unpause()
        expected = name if point == "drain" and fault not in ENDS_THE_JOB else old
        wait_until(lambda: serving(host) == expected, what=f"the edition {expected}")
        assert is_in_rotation(host)
        fleet.declare(user, expected)
        fleet.settle(paused)
    clients.assert_unharmed()


@pytest.mark.parametrize(("user", "point", "fault"), list(cases(range(1, len(RELOAD) + 1), (4, kill_job))))
def test_a_reload_ends_with_the_old_keys_or_the_new_and_cuts_no_stream(fleet, user, point, fault):
    host, key = fleet.hosts[user], uuid.uuid4().hex
    paused, edition = PausedApply(fleet.project, host), serving(host)
    containers = container_id(host), container_id(host, "gateway")
    fleet.keys[user] = {"bob": {"command": f"echo {key}"}}
    fleet.declare(user, edition)

    with Streams(from_standin(host.address, key=CLIENT_KEY), 0 if fault in TAKES_THE_HOST else 4) as clients:
        paused.start(point)
        assert paused.steps() == RELOAD[:point], paused.controller.text
        fault(paused)
        paused.await_end()
        passes = fault not in ENDS_THE_JOB or point == len(RELOAD)
        # With its link cut, it may lose the other host's replica before the proof, which fails the reload.
        endings = {"whole" if passes else "failed with 401", *(["failed with 401"] if fault is cut_link else [])}
        assert from_standin(host.address, key=key, sentences=1)(0) in endings
        assert from_standin(host.address, key=CLIENT_KEY, sentences=1)(0) == "whole"
        fleet.settle(paused)
    assert from_standin(host.address, key=key, sentences=1)(0) == "whole"
    if fault not in TAKES_THE_HOST:
        clients.assert_unharmed()
    if fault is not cut_power:
        assert (container_id(host), container_id(host, "gateway")) == containers
