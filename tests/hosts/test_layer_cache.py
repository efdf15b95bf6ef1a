"""podman's layer cache never gives a commit another commit's files."""

import pytest

from driving.project import INVENTORY
from lab.old_podman import old_podman_overlay

# As vLLM's: one stage makes a wheel, and the last mounts it.
BUILD_FILE = """\
FROM localhost/standin:1 AS wheel
COPY VERSION /wheel
FROM localhost/standin:1
RUN cat /proc/sys/kernel/random/uuid > /early
RUN --mount=type=bind,from=wheel,target=/from cp /from/wheel /of-stage && test ! -e /switch/broken
RUN --mount=type=bind,target=/from cp /from/VERSION /of-checkout
"""


@pytest.mark.long
@pytest.mark.parametrize("podman", ["old", "present"])
def test_a_build_that_is_tried_again_has_its_own_commit(lab, project, new_host, podman):
    host = new_host(overlay=old_podman_overlay() if podman == "old" else None)
    host.run("mkdir switch")
    repo = lab.git.repo(f"lab/mounting-{podman}")
    project.use(host)

    def build(commit, code=0):
        keys = {"git": repo.url, "ref": commit, "build_options": ["--volume=/home/op/switch:/switch"]}
        project.write("deploy.py", f"from hostler import operations\noperations.image(tag='made:1', **{keys!r})\n")
        project.run("pyinfra", INVENTORY, "deploy.py", "-y", code=code)
        return host.run("podman run --rm --network none made:1 cat /early /of-stage /of-checkout").stdout.split()

    early, *versions = build(repo.commit({"Containerfile": BUILD_FILE, "VERSION": "1\n"}))
    assert versions == ["1", "1"]
    host.run("touch switch/broken")
    build(second := repo.commit({"VERSION": "2\n"}), code=1)
    host.run("rm switch/broken")
    assert build(second) == [early, "2", "2"]
