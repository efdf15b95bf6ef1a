"""The compiler cache, with real CMake, gcc and ccache."""

import json

import pytest

from driving.project import INVENTORY
from lab import base_images
from lab.old_podman import old_podman_overlay

BUILD_FILE = """\
FROM debian:13 AS build
RUN apt-get update && apt-get install -y --no-install-recommends cmake make gcc libc6-dev
COPY . /source
USER nobody
RUN cmake -S /source -B /tmp/build && cmake --build /tmp/build
FROM debian:13
COPY --from=build /tmp/build/say /say
RUN true
"""
SOURCE = {
    "Containerfile": BUILD_FILE,
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(say C)\nadd_executable(say main.c word.c)\n",
    "main.c": "#include <stdio.h>\nconst char *word(void);\nint main(void) { puts(word()); }\n",
    "word.c": '#include "word.h"\nconst char *word(void) { return WORD; }\n',
}


@pytest.fixture
def build(lab, project):
    """Builds a new commit, and gives what was printed, on one line."""
    repo = lab.git.repo("lab/compiled")

    def build(host, files, **keys):
        keys |= {"git": repo.url, "ref": repo.commit(files)}
        project.use(host)
        project.write("deploy.py", f"from hostler import operations\noperations.image(tag='made:1', **{keys!r})\n")
        return " ".join(project.run("pyinfra", INVENTORY, "deploy.py", "-y", seconds=1800).text.split())

    return build


@pytest.mark.long
@pytest.mark.parametrize("kind", ["old podman", "rootful"])
def test_only_what_a_changed_header_reaches_is_compiled_and_the_image_keeps_nothing_of_it(lab, new_host, build, kind):
    host = new_host(overlay=old_podman_overlay()) if kind == "old podman" else new_host(user="root")
    base_images.add_debian(lab, host, "docker.io/library/debian:13")
    run = "podman run --rm --network none made:1"
    for word in ("one", "two"):
        text = build(host, {**SOURCE, "word.h": f'#define WORD "{word}"\n'})
        assert host.run(f"{run} /say").stdout == f"{word}\n"
    results = host.run("cat $(find /home /var/lib -path '*/ccache/objects/results')", "root").stdout
    compiled = {part.split()[0].rpartition("/")[2]: "direct_cache_hit" in part for part in results.split("# ")[1:]}
    assert (compiled["main.c"], compiled["word.c"]) == (True, False) and "came from the compiler cache" in text
    assert "CMAKE" not in json.dumps(json.loads(host.run("podman image inspect made:1").stdout)[0]["Config"])
    assert host.run(f"{run} sh -c 'command -v ccache; ls -A /.hostler-ccache'", check=False).stdout == ""
    assert "ccache" not in host.run("podman images").stdout


@pytest.mark.long
def test_a_build_goes_on_where_ccache_cannot_be_had(new_host, build):
    files = {"Containerfile": "FROM localhost/standin:1\nRUN echo cmake --build . && ! env | grep LAUNCHER\n"}
    assert "This build has no compiler cache" in build(new_host(), files)
