"""Whether a sweep on real llama.cpp finds a slow setting, and calls two equal settings equal."""

import itertools
import statistics
import tempfile
from pathlib import Path

from driving import Project
from lab import Lab

from ..figures import Figure
from ..timing import note

SWEEPS, SECONDS = 5, 10
# More threads than cores spin while they wait for each other. llama.cpp reads no variable called UNUSED.
FAST, SLOWER, SLOW = "1", "4", "16"
VARY = ["--vary", f"args.threads={FAST},{SLOWER},{SLOW}", "--vary", "env.UNUSED=a,b"]


def _sweeps():
    with Lab() as lab, tempfile.TemporaryDirectory() as folder:
        host, project = lab.host("swept", images=False), Project(Path(folder), lab.env())
        project.use(host)
        image, model = lab.engines.llamacpp_image(host, "newer"), lab.models.smollm2_gguf().source
        args = {"threads": FAST, "ctx-size": 1024}
        project.services = {"chat": {"engine": "llamacpp", "image": image, "model": model, "args": args}}
        project.apply()
        load = ["--seconds", str(SECONDS), "--prompt-tokens", "32", "--output-tokens", "16"]
        for number in range(1, SWEEPS + 1):
            note(f"sweep {number} of {SWEEPS}")
            yield project.hostler("try", "--service", "chat", *VARY, *load, "--json", "-y", seconds=1800).json


def _with_threads(rows, threads):
    return [row for row in rows if row["values"]["args.threads"] == threads]


def _all(name, verdicts):
    return Figure(name, f"{sum(verdicts)} of {len(verdicts)}", "all", all(verdicts))


def _span(name, values, form):
    return Figure(name, f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})")


def run():
    equal, same_answers, noises = [], [], []
    found, speeds = {SLOWER: [], SLOW: []}, {FAST: [], SLOWER: [], SLOW: []}
    for sweep in _sweeps():
        rows = [sweep["declared"], *sweep["trials"]]
        fast = _with_threads(rows, FAST)
        for threads, verdicts in found.items():
            verdicts.append(
                all(row["rank"] > max(each["rank"] for each in fast) for row in _with_threads(rows, threads))
            )
        equal += [one["rank"] == other["rank"] for one, other in itertools.combinations(fast, 2)]
        same_answers += [row["answers_changed"] is False for row in fast[1:]]
        noises += [row["noise"] for row in fast]
        for row in rows:
            speeds[row["values"]["args.threads"]].append(row["figures"]["decode_tokens_per_second"])
    yield _all(f"sweeps that rank threads={SLOW} below threads={FAST}", found[SLOW])
    # What four threads cost depends on the processor, and can be as little as the noise.
    yield Figure(f"the same for threads={SLOWER}", f"{sum(found[SLOWER])} of {SWEEPS}")
    yield _all("pairs of equal settings that share a rank", equal)
    yield _all("equal settings whose answers count as unchanged", same_answers)
    for threads, values in speeds.items():
        yield _span(f"decode with threads={threads}, tokens/s", values, ".1f")
    yield _span("noise of the equal settings", noises, ".0%")
