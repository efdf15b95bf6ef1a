"""What the gateway costs in time and memory, and its request rate beside LiteLLM's proxy.

Both proxies have one host's address, and the engines are on another.
"""

import re
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from driving import Project
from driving.gateways import CLIENT_KEY, declare, gateway, replica
from driving.servers import QUESTION
from driving.watching import sampling
from lab import Lab, machine

from .. import canned_engine, load
from ..canned_engine import SENTENCE
from ..chat_client import Door
from ..figures import Figure, at_least, under
from ..rivals import litellm, litellm_install
from ..timing import WrongAnswer, note

DIRECT, GATEWAY, LITELLM = "the engine directly", "the gateway", "LiteLLM"
QUICK_PORT, SLOW_PORT = 8000, 8001
WARM_UP, SAMPLES = 20, 200
ROUNDS, LOAD_SECONDS = 3, 8
STREAMS, SENTENCES = 500, 20
# The gateway reads and holds a request's whole body, so its size counts.
_EARLIER = [{"role": role, "content": "A line of an earlier turn.\n" * 28} for role in ["user", "assistant"] * 20]
PROMPTS = {"one question": QUESTION["messages"], "32 kB of turns": [*_EARLIER, *QUESTION["messages"]]}


def _ask(connection, model, messages, sentences=1):
    options = {"ignore_eos": True, "max_tokens": sentences * len(SENTENCE.split())} if sentences > 1 else {}
    answer = connection.stream(model, messages, **options)
    if answer.text != SENTENCE * sentences:
        raise WrongAnswer(f"{model} answered {answer.text!r}.")
    return answer


def _first_token(doors, prompt):
    waits = {name: [] for name in doors}
    with ExitStack() as stack:
        connections = {name: stack.enter_context(door.connect()) for name, door in doors.items()}
        for _ in range(WARM_UP + SAMPLES):
            for name, connection in connections.items():
                waits[name].append(_ask(connection, "quick", PROMPTS[prompt]).wait * 1000)
                # LiteLLM works on after an answer, which must not slow the next in turn.
                time.sleep(0.02)
    medians = {name: statistics.median(each[WARM_UP:]) for name, each in waits.items()}
    yield Figure(f"First token, {prompt}: {DIRECT}", f"{medians[DIRECT]:.2f} ms")
    yield under(f"First token, {prompt}: added by {GATEWAY}", medians[GATEWAY] - medians[DIRECT], 2, "ms")
    yield Figure(f"First token, {prompt}: added by {LITELLM}", f"{medians[LITELLM] - medians[DIRECT]:.2f} ms")


def _rates(doors):
    loads = {name: [] for name in doors}
    for _ in range(1 + ROUNDS):
        for name, door in doors.items():
            loads[name].append(load.apply(door, canned_engine.MODEL, SENTENCE, LOAD_SECONDS))
            time.sleep(1)  # For the requests that wrk has left behind.
    medians = {}
    for name, (_warm_up, *counted) in loads.items():
        rates = [each.correct_per_second for each in counted]
        if not min(rates):
            raise WrongAnswer(f"In a whole round, no correct answer came from {name}.")
        medians[name] = statistics.median(rates)
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        others = sum(each.others for each in counted)
        yield Figure(f"Requests a second: {name}", f"{medians[name]:,.0f} ({spread}), {others} failed")
    yield at_least("Requests a second: the gateway / LiteLLM", medians[GATEWAY] / medians[LITELLM], 10, "times")


def _haproxy_processes(lab, host):
    pids = [pid for each in (lab.cgroup / host.name).rglob("cgroup.procs") for pid in each.read_text().split()]
    names = machine.run("ps", "-o", "pid=,comm=", "-p", ",".join(pids))
    if not (found := re.findall(r"(?m)^ *(\d+) haproxy$", names)):
        raise WrongAnswer(f"No HAProxy runs on {host.name}.")
    return [Path("/proc", pid) for pid in found]


def _memory(door, processes, prompt):
    def megabytes():
        sizes = [re.search(r"VmRSS:\s*(\d+)", (each / "status").read_text())[1] for each in processes]
        yield sum(map(int, sizes)) * 1024 / 1e6

    def stream(_):
        with door.connect() as connection:
            return _ask(connection, "slow", PROMPTS[prompt], SENTENCES)

    with sampling(megabytes, 0.05) as sizes, ThreadPoolExecutor(STREAMS) as pool:
        answers = list(pool.map(stream, range(STREAMS)))
    if max(each.first_token for each in answers) + 1 > min(each.ended for each in answers):
        raise WrongAnswer(f"The {STREAMS} streams were not all open for one same second.")
    return under(f"Peak memory with {STREAMS} streams, {prompt}", max(sizes), 200, "MB")


def _deploy(project, front, back):
    project.use(front, back)
    declare(project, front, gateway=gateway(project, front))
    services = {
        "quick": replica("1", port=QUICK_PORT, env={"STANDIN_TOKEN_SECONDS": "0.002"}),
        "slow": replica("1", port=SLOW_PORT, env={"STANDIN_TOKEN_SECONDS": "0.2"}),
        canned_engine.MODEL: canned_engine.service(back),
    }
    declare(project, back, services=services)
    project.apply()


def run():
    litellm_install.environment()
    with Lab() as lab, tempfile.TemporaryDirectory(prefix="bench-") as folder:
        # Rootless podman would copy the engines' traffic through a process, which would be the limit.
        front, back = lab.host("front"), lab.host("back", user="root")
        project = Project(Path(folder), lab.env())
        _deploy(project, front, back)
        proxies = {
            GATEWAY: Door(front.address, 4000, CLIENT_KEY),
            LITELLM: Door(front.address, litellm.PORT, litellm.KEY),
        }
        with litellm.proxy(lab, front, project):
            note(f"request rates; LiteLLM {litellm_install.VERSION} has {litellm.WORKERS} workers")
            yield from _rates({DIRECT: Door(back.address, canned_engine.PORT), **proxies})
            note("first tokens")
            for prompt in PROMPTS:
                yield from _first_token({DIRECT: Door(back.address, QUICK_PORT), **proxies}, prompt)
        note("open streams")
        for prompt in PROMPTS:
            yield _memory(proxies[GATEWAY], _haproxy_processes(lab, front), prompt)
