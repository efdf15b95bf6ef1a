"""Whether `hostler bench` and `vllm bench serve` find the same figures, on real llama.cpp and real vLLM."""

import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from driving import Project
from hostler.views.figures import FIGURES
from lab import Lab
from lab.engines import VLLM_ARGS, VLLM_ENV

from ..figures import Figure
from ..rivals.vllm_bench import VllmBench
from ..timing import WrongAnswer, note

ROUNDS, OUTPUT_TOKENS, MOST_PERCENT = 3, 32, 10
# The prompt's tokens, the requests at once, and Hostler's seconds.
POINTS = [(32, 1, 8), (32, 4, 14), (128, 1, 10)]
# The other core is for the load tool and vLLM's API server, so that neither tool slows the engine.
ONE_THREAD = {"MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def services(lab, host):
    yield "llama.cpp", {
        "engine": "llamacpp",
        # On one thread, the older build is too slow for enough requests.
        "image": lab.engines.llamacpp_image(host, "newer"),
        "model": lab.models.smollm2_gguf().source,
        "args": {"threads": 1, "parallel": 4, "ctx-size": 2048},
        "env": ONE_THREAD,
    }  # fmt: skip
    yield "vLLM", {
        "engine": "vllm",
        "image": lab.engines.vllm_image(host),
        "model": lab.models.smollm2().source,
        "args": VLLM_ARGS,
        "env": VLLM_ENV | ONE_THREAD,
    }  # fmt: skip


def _hostler(project, prompt_tokens, concurrency, seconds):
    """Its figures, and how many requests it sent."""
    words = [f"--prompt-tokens={prompt_tokens}", f"--concurrency={concurrency}", f"--output-tokens={OUTPUT_TOKENS}"]
    (host,) = (
        project.hostler("bench", "--service=chat", "--json", f"--seconds={seconds}", *words).json["hosts"].values()
    )
    measurement = host["services"]["chat"]["measurement"]
    (point,) = measurement["points"]
    if point.get("counted_output_tokens") != OUTPUT_TOKENS:
        raise WrongAnswer(f"Hostler got no whole answer in {seconds} s. Is the machine idle?\n{measurement}")
    return {**point["figures"], "prompt_tokens": point["counted_prompt_tokens"]}, point["requests"]


def compare(engine, project, rival):
    ours, theirs = defaultdict(list), defaultdict(list)
    for number in range(ROUNDS):
        for length, concurrency, seconds in POINTS:
            figures, requests = _hostler(project, length, concurrency, seconds)
            ours[length, concurrency].append(figures)
            # In whole rounds, or its last requests would have the server to themselves.
            count = max(requests // concurrency, 1) * concurrency
            theirs[length, concurrency].append(others := rival.measure(length, concurrency, OUTPUT_TOKENS, count))
            gaps = [f"{figures[each.name] / others[each.name] - 1:+.0%}" for each in FIGURES.values()]
            note(f"{engine}, round {number + 1}, {length} tokens, {concurrency} at once: {' '.join(gaps)}")
    for (length, concurrency), own in ours.items():
        yield from _figures(f"{engine}, {length} tokens, {concurrency} at once", own, theirs[length, concurrency])


def _figures(title, ours, theirs):
    def medians(name):
        return (statistics.median(each[name] for each in rounds) for rounds in (ours, theirs))

    own, other = medians("prompt_tokens")
    if abs(own - other) > 1:
        raise WrongAnswer(f"{title}: the server counted {own} tokens in Hostler's prompts, and {other} in the others.")
    for figure in FIGURES.values():
        own, other = medians(figure.name)
        percent = (own / other - 1) * 100
        value = f"{figure.in_words(own)} against {figure.in_words(other)}: {percent:+.1f}%"
        yield Figure(f"{title}: {figure.word}", value, f"within {MOST_PERCENT}%", abs(percent) <= MOST_PERCENT)


def run():
    with Lab() as lab, tempfile.TemporaryDirectory(prefix="bench-") as folder:
        host = lab.host("meter", user="root", images=False)
        project, rival = Project(Path(folder), lab.env()), VllmBench(lab, host)
        project.use(host)
        for engine, service in services(lab, host):
            note(f"deploying {engine}")
            project.services = {"chat": service}
            project.apply(seconds=1800)
            rival.wait()
            yield from compare(engine, project, rival)
