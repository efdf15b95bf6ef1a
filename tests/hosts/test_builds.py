"""Builds beside a live server."""

import re

import pytest

from driving import standin, standin_service, wait_until

LAYERED = """\
FROM lab-base:1
COPY --from=extra note /opt/note
RUN python3 -c "import os; print(os.nice(0))" > /opt/nice && cat /proc/sys/kernel/random/uuid > /opt/first-layer
COPY VERSION /opt/VERSION
"""


@pytest.mark.long
def test_short_names_contexts_low_priority_and_the_layer_cache(lab, project, new_host):
    host = new_host()
    # Only a build that takes a short name for Docker Hub's can find this, and only through the host's own mirror.
    lab.registry.push_standin("library/lab-base:1")
    mirror = f'[[registry]]\nprefix = "docker.io"\nlocation = "{lab.registry.address}"\n'
    host.write("/etc/containers/registries.conf", mirror, user="root")
    repo = lab.git.repo("lab/layered")
    project.use(host)
    project.services = {"chat": standin_service(image={"git": repo.url, "contexts": {"extra": "more"}})}
    seen = []
    for version in "12":
        repo.commit({"Containerfile": LAYERED, "more/note": "from the context\n", "VERSION": f"{version}\n"})
        project.hostler("lock", "--update")
        project.apply()
        seen.append(
            host.run("podman exec chat cat /opt/note /opt/nice /opt/first-layer /opt/VERSION").stdout.splitlines()
        )
    assert seen[0][:2] == ["from the context", "19"]
    assert seen[1] == [*seen[0][:3], "2"]
    assert host.read("/etc/containers/registries.conf") == mirror


@pytest.mark.long
def test_a_build_outlives_the_controller(lab, project, new_host):
    host = new_host()
    repo = lab.git.repo("lab/slow")
    repo.commit(
        {
            **lab.standin.source("custom"),
            "build.sh": "cat /proc/sys/kernel/random/uuid > MARK; cat MARK; sleep 901 || true\n",
        }
    )
    project.use(host)
    project.services = {"chat": standin_service(image={"git": repo.url})}
    first = project.start_apply()
    sleeper = wait_until(lambda: host.run("pgrep -xf 'sleep 901'", check=False).stdout.strip())
    log = "cat .local/state/hostler/jobs/image-*/log"
    mark = wait_until(lambda: re.search(r"\w{8}(-\w{4}){3}-\w{12}", host.run(log).stdout))[0]

    first.kill()
    second = project.start_apply()
    second.wait_for("is already running; following it")
    host.run(f"kill {sleeper}", "root")

    second.finish(0)
    assert standin(host)["source"]["MARK"].strip() == mark
