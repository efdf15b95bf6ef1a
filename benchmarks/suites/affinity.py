"""Whether a conversation stays on its replica of real llama.cpp, and what that saves beside round robin."""

import itertools
import re
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from driving import Project
from driving.gateways import declare, gateway
from driving.main_job import llamacpp_service
from lab import Lab

from .. import conversations
from ..chat_client import Door
from ..conversations import TOPICS, TURNS
from ..figures import Figure, at_least, seconds
from ..rivals import nginx
from ..timing import WrongAnswer, note

KEYS = {f"user{number}": f"the-key-of-user-{number}" for number in range(len(TOPICS))}
# A slot for each user, and one thread, so that a replica does not slow the other.
ARGS = {"parallel": len(TOPICS), "ctx-size": len(TOPICS) * 1280, "threads": 1}
ENV = {"MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def _deploy(lab, project, hosts):
    project.use(*hosts)
    for host in hosts:
        project.services = {"chat": {**llamacpp_service(lab, host), "listen": "0.0.0.0", "args": ARGS, "env": ENV}}
    project.env |= {name.upper(): key for name, key in KEYS.items()}
    declare(project, hosts[0], gateway=gateway(project, hosts[0], keys={name: {"env": name.upper()} for name in KEYS}))
    project.apply()


def _logged_replicas(project):
    """For each user, the replica of each turn."""
    log = project.hostler("logs", "--service", "gateway", "-n", "1000").text
    routes = [re.findall(rf"key={name} model=chat replica=(\S+) \S+ status=200", log) for name in KEYS]
    if any(len(route) != TURNS for route in routes):
        raise WrongAnswer(f"The gateway's log does not have {TURNS} turns of each user:\n{log}")
    return routes


def _stayed(routes):
    return 100 * statistics.mean(old == new for route in routes for old, new in itertools.pairwise(route))


def _figures(name, talks, routes):
    shares = sorted(Counter(itertools.chain(*routes)).values(), reverse=True)
    yield Figure(f"{name}: turns on each replica", " and ".join(map(str, [*shares, 0][:2])))
    later = [answer for talk in talks for answer in talk[1:]]
    asked = [each.usage["prompt_tokens"] for each in later]
    cached = [each.usage["prompt_tokens_details"]["cached_tokens"] for each in later]
    anew = (sum(asked) - sum(cached)) / len(later)
    yield Figure(f"{name}: prompt tokens computed, later turns", f"{anew:.0f} of {statistics.mean(asked):.0f}")
    yield seconds(f"{name}: first token, first turns", [talk[0].wait for talk in talks])
    yield seconds(f"{name}: first token, later turns", [each.wait for each in later])


def run():
    with Lab() as lab, tempfile.TemporaryDirectory(prefix="bench-") as folder:
        # Rootful, as nginx does not reach a rootless replica at its own host's address.
        hosts = lab.hosts(["left", "right"], user="root", images=False)
        project, front = Project(Path(folder), lab.env()), hosts[0]
        _deploy(lab, project, hosts)

        note("through the gateway")
        talks = conversations.hold([Door(front.address, 4000, key) for key in KEYS.values()])
        routes = _logged_replicas(project)
        yield at_least("Gateway: turns that stayed on their replica", _stayed(routes), 90, "%")
        yield from _figures("Gateway", talks, routes)

        # Empties the engines' caches.
        project.hostler("restart", "-y", "--service", "chat")
        note("through nginx")
        with nginx.proxy(lab, front, project, round_robin=True):
            talks = conversations.hold([Door(front.address, nginx.PORT)] * len(TOPICS))
        routes = [[answer.headers[nginx.REPLICA_HEADER] for answer in talk] for talk in talks]
        yield Figure("Round robin: turns that stayed on their replica", f"{_stayed(routes):.2f} %")
        yield from _figures("Round robin", talks, routes)
