"""The proof of GPU use on hosts with stand-in GPUs, and what becomes of servers that have lost it or never had it."""

import pytest

from driving import container_id, serving, wait_until
from driving.servers import edition
from lab import released

pytestmark = pytest.mark.long
FAULTS = {"Container": {"Volume": ["/faults:/faults:ro"]}}


def doctor(project):
    (host,) = project.hostler("doctor", "--json").json["hosts"].values()
    return {each["id"]: each["level"] for each in host["findings"]}


@pytest.mark.parametrize(("gpus", "user"), [("frank", "op"), ("two-nvidia", "root")])
def test_a_fall_back_to_the_cpu_fails_a_release_and_is_found_later(project, new_host, gpus, user):
    host = new_host(gpus=gpus, user=user)
    project.use(host)
    host.run("mkdir /faults", "root")
    project.services["chat"] = good = edition("good", unit=FAULTS)
    assert "on 2 of 2 GPUs" in project.apply().stdout

    project.services["chat"] = edition("fallen", "cpu-fallback")
    failed = project.apply(code=1).stderr
    assert "It runs on the CPU" in failed and "[proof-gpu]" in failed and serving(host) == "good"

    project.services["chat"] = good
    project.hostler("smoke")
    host.run("echo cpu-fallback > /faults/mode", "root")
    host.reboot()
    wait_until(lambda: serving(host))
    assert "[proof-gpu]" in project.hostler("smoke", code=1).stderr
    assert project.kinds("--deep", code=3) == {"smoke-failed"}
    assert doctor(project)["proof-gpu"] == "warn"
    host.run("rm /faults/mode", "root")
    project.apply("--deep")
    assert "on 2 of 2 GPUs" in project.hostler("smoke").stdout


def test_a_server_from_before_the_proofs_is_reported_and_left_running(project, new_host):
    host = new_host(gpus="frank")
    project.use(host)
    project.services["chat"] = edition("old", "cpu-fallback")
    today = project.env
    project.env = {**today, "PYTHONPATH": str(released.installed(min(released.RELEASED, key=released.RELEASED.get)))}
    project.apply()
    project.env, before = today, container_id(host)

    assert project.kinds("--deep") == {"upgrade-waiting"}
    project.apply()
    (row,) = project.hostler("smoke", "--json").json["hosts"]["alpha"]["services"].values()
    assert row["result"] == "passed" and "[proof-gpu]" in row["warnings"][0]
    assert doctor(project)["proof-gpu"] == "warn"
    assert container_id(host) == before

    project.services["chat"] = edition("next", "cpu-fallback")
    assert "[proof-gpu]" in project.apply(code=1).stderr
    assert serving(host) == "old"
    project.services["chat"]["ignore"] = ["proof-gpu"]
    assert "on the CPU" in project.apply().stdout and "proof-gpu" not in doctor(project)
