"""llama.cpp, compiled from its real source by its own build file."""

import pytest

from driving.compiling import first_and_next_commit
from lab.real_engines.llamacpp_source import NEW_WORDS


@pytest.mark.long
def test_it_is_compiled_and_answers_and_the_next_commit_compiles_only_what_changed(lab, project, new_host):
    first, second = first_and_next_commit(lab, project, new_host(images=False))
    print(first[:-1], second[:-1], sep="\n")  # With -s, shows the figures.
    assert first.files > 300 and first.cached_files < first.files / 10 and NEW_WORDS not in first.log
    # Besides the changed file, there are those that hold the commit, and CMake's own trials.
    assert 0 < second.files - second.cached_files < second.files / 20 and NEW_WORDS in second.log
    assert first.commit[:7] in first.version and second.commit[:7] in second.version
    assert project.kinds() == set()
