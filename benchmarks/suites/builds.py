"""A first build of real llama.cpp, against the next commit's, which changes one line."""

import tempfile
import time
from pathlib import Path

from driving import Project
from lab import Lab
from lab.real_engines import llamacpp_source

from ..figures import Figure, at_least


def run():
    with Lab() as lab, tempfile.TemporaryDirectory() as folder:
        host = lab.host("builder", images=False)
        repo = llamacpp_source.prepare(lab, host)
        project = Project(Path(folder), lab.env())
        project.use(host)
        project.services = {"chat": llamacpp_source.service(lab, repo)}
        first = _apply(project)
        llamacpp_source.change_one_line(repo)
        project.hostler("lock", "--update")
        second = _apply(project)
    yield Figure("First apply", f"{first:.0f} s")
    yield Figure("Apply of a one-line change", f"{second:.0f} s")
    yield at_least("First against second", first / second, 5, "times")


def _apply(project):
    start = time.monotonic()
    project.apply(door="pyinfra", seconds=3 * 3600)
    return time.monotonic() - start
