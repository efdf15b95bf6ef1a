"""llama.cpp, compiled from its real source by its own build file."""

import re

import pytest

from driving import answer
from lab.real_engines import llamacpp_source


@pytest.mark.long
def test_it_is_compiled_and_answers_and_the_next_commit_compiles_only_what_changed(lab, project, new_host):
    host = new_host(images=False)
    repo = llamacpp_source.prepare(lab, host)
    project.use(host)
    project.services = {"chat": llamacpp_source.service(lab, repo)}

    def deploy():
        text = project.apply(door="pyinfra", seconds=3 * 3600).text
        assert "Paris" in answer(host, seconds=120)
        found = re.search(r"(\d+) of (\d+) compiled files came from the compiler cache", text)
        return int(found[1]), int(found[2]), project.hostler("logs", "--lines", "1000").stdout

    cached, compiled, log = deploy()
    assert compiled > 300 and cached < compiled / 10 and llamacpp_source.NEW_WORDS not in log

    commit = llamacpp_source.change_one_line(repo)
    project.hostler("lock", "--update")
    cached, compiled, log = deploy()
    # Besides the changed file, there are those that hold the commit, and CMake's own trials.
    assert 0 < compiled - cached < compiled / 20 and llamacpp_source.NEW_WORDS in log
    assert commit[:7] in host.run("podman exec chat /app/llama-server --version 2>&1").stdout
    assert project.kinds() == set()
