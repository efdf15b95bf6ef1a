"""A first build of real llama.cpp, against the next commit's, which changes one line."""

import tempfile
from pathlib import Path

from driving import Project
from driving.compiling import first_and_next_commit
from lab import Lab

from ..figures import Figure, at_least


def run():
    with Lab() as lab, tempfile.TemporaryDirectory() as folder:
        host = lab.host("builder", images=False)
        first, second = first_and_next_commit(lab, Project(Path(folder), lab.env()), host)
    for name, each in {"First apply": first, "Apply of a one-line change": second}.items():
        yield Figure(name, f"{each.seconds:.0f} s, {each.cached_files} of {each.files} files from the cache")
    yield at_least("First against second", first.seconds / second.seconds, 5, "times")
