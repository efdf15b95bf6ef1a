"""Real llama.cpp, compiled twice: for the test and for the benchmark."""

import re
import time
from typing import NamedTuple

from driving.servers import answer
from lab.real_engines import llamacpp_source


class Compiled(NamedTuple):
    commit: str
    seconds: float
    cached_files: int
    files: int
    version: str
    log: str


def first_and_next_commit(lab, project, host):
    """Each is deployed by the plain pyinfra command, and has to answer. The next one changes one line."""
    repo = llamacpp_source.prepare(lab, host)
    project.use(host)
    project.services = {"chat": llamacpp_source.service(lab, repo)}
    first = _deploy(project, host, repo.tip())
    commit = llamacpp_source.change_one_line(repo)
    project.hostler("lock", "--update")
    return first, _deploy(project, host, commit)


def _deploy(project, host, commit):
    start = time.monotonic()
    text = project.apply(door="pyinfra", seconds=3 * 3600).text
    seconds = time.monotonic() - start
    assert "Paris" in answer(host, seconds=120)
    counts = re.search(r"(\d+) of (\d+) compiled files came from the compiler cache", text).groups()
    version = host.run("podman exec chat /app/llama-server --version 2>&1").stdout
    return Compiled(commit, seconds, *map(int, counts), version, project.hostler("logs", "--lines", "1000").stdout)
