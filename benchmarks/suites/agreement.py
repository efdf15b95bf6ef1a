"""Whether `hostler bench` and `vllm bench serve` find the same figures, on real llama.cpp and real vLLM.

On a shared machine an engine's own pace can change by far more than 10% from one second to the next. So the tools are
compared twice: on the very same answers, which no such change can tell apart, and in turns, each with its own load.
"""

import re
import statistics
import tempfile
from itertools import chain
from pathlib import Path

from driving import Project, wait_until
from hostler.agent.measuring.figures import spread
from hostler.views.figures import FIGURES
from lab import Lab
from lab.engines import VLLM_ARGS, VLLM_ENV

from ..figures import Figure
from ..rivals.vllm_bench import VllmBench
from ..timing import WrongAnswer, note

OUTPUT_TOKENS, MOST = 32, 0.1
# One turn can be 10% off by chance. The interval comes from sections, as turns that follow each other are alike.
SECTIONS = 5
TARGET = f"within {MOST:.0%}"
# The prompt's tokens, the requests at once, Hostler's seconds for the same answers and in each turn, and the turns.
# Several clients need long turns: the other tool's last answers are faster, as no further prefill holds them up.
POINTS = [(64, 1, 22, 8, 10), (32, 4, 34, 42, 5)]
ENGINE_PORT, RELAY_PORT = 8000, 8001
RELAY = Path(__file__).parents[1] / "recording_relay.py"
# The other core is for the load tool and vLLM's API server, so that neither tool slows the engine.
ONE_THREAD = {"MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
AT_REST = re.compile(r"^(llamacpp:requests_processing|vllm:num_requests_running)\S* 0(\.0)?$", re.MULTILINE)


def _engines(lab, host):
    llamacpp = {
        "engine": "llamacpp",
        # On one thread, the older build is too slow for enough requests.
        "image": lab.engines.llamacpp_image(host, "newer"),
        "model": lab.models.smollm2_gguf().source,
        # A batch holds one prompt. Which prompts share a larger one is a race, and moves decode by a fifth.
        "args": {"threads": 1, "parallel": 4, "ctx-size": 2048, "batch-size": 64},
        "env": ONE_THREAD,
    }
    vllm = {
        "engine": "vllm",
        "image": lab.engines.vllm_image(host),
        "model": lab.models.smollm2().source,
        "args": VLLM_ARGS,
        "env": VLLM_ENV | ONE_THREAD,
    }
    return {"llama.cpp": llamacpp, "vLLM": vllm}


def _relay(lab, host):
    host.write("/srv/relay.py", RELAY.read_text())
    return {
        "engine": "custom",
        "image": lab.engines.vllm_image(host),
        "command": ["python3", "/relay.py", f"{host.address}:{ENGINE_PORT}", "{port}"],
        "port": RELAY_PORT,
        "unit": {"Container": {"Volume": "/srv/relay.py:/relay.py:ro"}},
    }


def _hostler(project, service, length, concurrency, seconds):
    """Its figures, and how many requests it sent."""
    load = [f"--prompt-tokens={length}", f"--concurrency={concurrency}", f"--output-tokens={OUTPUT_TOKENS}"]
    result = project.hostler("bench", f"--service={service}", "--json", f"--seconds={seconds}", *load)
    (host,) = result.json["hosts"].values()
    measurement = host["services"][service]["measurement"]
    (point,) = measurement["points"]
    if point.get("counted_output_tokens") != OUTPUT_TOKENS:
        raise WrongAnswer(f"Hostler got no whole answer in {seconds} s. Is the machine idle?\n{measurement}")
    return {**point["figures"], "prompt_tokens": point["counted_prompt_tokens"]}, point["requests"]


def _whole_rounds(requests, concurrency):
    """Or the last requests would have the server to themselves."""
    return max(requests // concurrency, 1) * concurrency


def _on_the_same_answers(engine, project, host, rival):
    for length, concurrency, seconds, _, _ in POINTS:
        ours, _ = _hostler(project, "relay", length, concurrency, seconds)
        count = _whole_rounds(int(host.run(f"curl -sf http://127.0.0.1:{RELAY_PORT}/rewind").stdout), concurrency)
        theirs = rival.measure(f"http://127.0.0.1:{RELAY_PORT}/again", length, concurrency, OUTPUT_TOKENS, count)
        for figure in FIGURES.values():
            own, other = ours[figure.name], theirs[figure.name]
            title = f"{engine}, the same {count} answers, {concurrency} at once: {figure.word}"
            value = f"{figure.in_words(own)} against {figure.in_words(other)}: {own / other - 1:+.1%}"
            yield Figure(title, value, TARGET, abs(own / other - 1) <= MOST)


def _await_rest(host):
    """The engine is still working on the requests that Hostler's deadline has cut. They would delay the next tool's."""
    metrics = f"curl -sf http://127.0.0.1:{ENGINE_PORT}/metrics"
    wait_until(lambda: AT_REST.search(host.run(metrics).stdout), what="the engine to rest")


def _turn(project, host, rival, length, concurrency, seconds):
    """Each of Hostler's figures over the other tool's."""
    ours, requests = _hostler(project, "chat", length, concurrency, seconds)
    count = _whole_rounds(requests, concurrency)
    _await_rest(host)
    theirs = rival.measure(f"http://127.0.0.1:{ENGINE_PORT}", length, concurrency, OUTPUT_TOKENS, count)
    if abs(ours["prompt_tokens"] - theirs["prompt_tokens"]) > 1:
        raise WrongAnswer(f"The server counted other lengths in the two tools' prompts:\n{ours}\n{theirs}")
    return {name: ours[name] / theirs[name] for name in ours}


def _verdict(title, ratios):
    size, mean = len(ratios) // SECTIONS, statistics.geometric_mean(ratios)
    sections = [statistics.geometric_mean(ratios[start : start + size]) for start in range(0, len(ratios), size)]
    low, high = spread(mean, sections)
    value, met = f"{mean - 1:+.1%} ({low - 1:+.0%} to {high - 1:+.0%})", abs(mean - 1) <= MOST
    # The tools may not differ at all.
    if not met and low <= 1 <= high:
        value, met = f"{value}: too noisy to tell", None
    return Figure(title, value, TARGET, met)


def _in_turns(engine, project, host, rival):
    for length, concurrency, _, seconds, number in POINTS:
        turns = [_turn(project, host, rival, length, concurrency, seconds) for _ in range(number)]
        for figure in FIGURES.values():
            title = f"{engine}, in turns, {concurrency} at once: {figure.word}"
            yield _verdict(title, [turn[figure.name] for turn in turns])


def run():
    with Lab() as lab, tempfile.TemporaryDirectory(prefix="bench-") as folder:
        # Rootful, so that the relay reaches the engine at its own host's address.
        host = lab.host("meter", user="root", images=False)
        project, rival = Project(Path(folder), lab.env()), VllmBench(lab, host)
        project.use(host)
        for engine, service in _engines(lab, host).items():
            note(f"deploying {engine}")
            project.services["chat"] = {**service, "listen": "0.0.0.0"}
            project.apply("--service=chat", seconds=1800)
            if "relay" not in project.services:
                project.services["relay"] = _relay(lab, host)
                project.apply()
            rival.wait()
            bench = engine, project, host, rival
            for figure in chain(_on_the_same_answers(*bench), _in_turns(*bench)):
                note(f"{figure.name}: {figure.value}")
                yield figure
