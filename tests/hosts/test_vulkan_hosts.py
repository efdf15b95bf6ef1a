"""Stand-in Intel cards and a desktop's integrated GPU, on hosts with real podman."""

import json

import pytest

from driving import answer, container_id, standin, standin_service
from driving.project import INVENTORY
from lab import released
from lab.gpus import SYS_CLASS
from lab.standin import weights

CARDS = ["/dev/dri/renderD129", "/dev/dri/renderD130"]
ON_ROCM = ["/dev/dri/renderD128", "/dev/kfd"]


@pytest.fixture
def repo(lab):
    repo = lab.git.repo("lab/vulkan")
    repo.commit(lab.standin.source("llamacpp"))
    return repo


@pytest.mark.long
def test_llamacpp_is_built_for_vulkan_and_gets_only_the_cards(lab, project, new_host, repo):
    host = new_host(gpus="two-arcs+igpu")
    project.use(host)
    lab.hub.publish("lab/vulkan", {"m.gguf": weights.gguf()})
    service = {"engine": "llamacpp", "image": {"git": repo.url, "ref": "main"}, "model": {"hub": "lab/vulkan"}}
    project.services = {"chat": {**service, "gpus": [2, 1]}}

    host.run(f"chgrp disk {CARDS[1]}", "root")
    assert f"cannot open {CARDS[1]}, of the group disk" in project.apply(code=1).stderr
    host.run(f"chgrp render {CARDS[1]}", "root")

    assert "It is to run on intel-56a0 at 0000:0d:00.0 (16.0 GiB), intel-56a0 at 0000:0a:00.0" in project.apply().text
    seen = standin(host)
    assert (seen["build_file"], seen["devices"]) == (".devops/vulkan.Dockerfile", CARDS)
    assert (seen["env"]["GGML_VK_VISIBLE_DEVICES"], seen["env"]["NODEVICE_SELECT"]) == ("1,0", "1")
    assert "GPU_MAX_HW_QUEUES" not in seen["env"]
    host.run(f"podman exec chat sh -c ': <> {CARDS[0]}'")
    assert "Paris" in answer(host)
    project.check()

    host.run(f"echo 0xe20b > /{SYS_CLASS}/drm/renderD130/device/device", "root")
    assert project.kinds(code=3) == {"config-changed"}


@pytest.mark.long
def test_the_operation_and_the_fact(project, new_host, repo):
    host = new_host(gpus="two-arcs+igpu")
    project.use(host)
    found = project.run("pyinfra", INVENTORY, "fact", "hostler.facts.Gpus", "--json").json
    assert [(gpu["index"], gpu["target"], gpu["integrated"]) for gpu in next(iter(found.values()))["alpha"]] == [
        (0, "intel-a780", True),
        (1, "intel-56a0", False),
        (2, "intel-56a0", False),
    ]

    def build(engine, code):
        call = f"operations.image(tag='mine:1', git={repo.url!r}, ref='main', engine={engine!r}, backend='vulkan')"
        project.write("deploy.py", f"from hostler import operations\n{call}\n")
        return project.run("pyinfra", INVENTORY, "deploy.py", "-y", code=code).text

    assert "vllm has no Vulkan build" in build("vllm", 2)
    build("llamacpp", 0)
    record = host.run("podman run --rm --network none --entrypoint cat mine:1 /opt/standin/engine/build.json").stdout
    assert json.loads(record)["file"] == ".devops/vulkan.Dockerfile"


@pytest.mark.parametrize(
    ("gpus", "before", "after"),
    [
        ("two-arcs+igpu", [], CARDS),
        pytest.param("ryzen", ON_ROCM, ON_ROCM, marks=pytest.mark.long),
    ],
)
def test_an_upgrade_leaves_a_service_on_what_it_runs_on(project, new_host, gpus, before, after):
    host = new_host(gpus=gpus)
    project.use(host)
    project.services = {"chat": standin_service()}
    today = project.env
    project.env = {**today, "PYTHONPATH": str(released.installed("619a108"))}
    project.apply()
    container = container_id(host)

    project.env = today
    project.apply()
    assert (container_id(host), standin(host)["devices"]) == (container, before)

    project.services = {"chat": standin_service(env={"A": "b"})}
    project.apply()
    assert container_id(host) != container
    assert standin(host)["devices"] == after
