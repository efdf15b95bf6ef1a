"""As many plain completions as a server will give, asked for by wrk."""

import json
from dataclasses import dataclass
from pathlib import Path

from driving.servers import QUESTION
from lab.machine import run

from . import debian_tools

CONNECTIONS = 32


@dataclass(frozen=True)
class Load:
    correct_per_second: float
    others: int


def apply(door, model, expected, seconds):
    options = ["--threads=1", f"--connections={CONNECTIONS}", f"--duration={seconds}s", "--timeout=60s"]
    options += ["-H", f"Authorization: Bearer {door.key}", "-H", "Content-Type: application/json"]
    options += ["--script", Path(__file__).with_suffix(".lua")]
    url = f"http://{door.address}:{door.port}/v1/chat/completions"
    report = run(*debian_tools.wrk(), *options, url, "--", json.dumps({"model": model, **QUESTION}), expected)
    correct, others, microseconds = map(int, report.splitlines()[-1].split())
    return Load(correct / microseconds * 1e6, others)
