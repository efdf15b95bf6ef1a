"""examples/own_deploy, with the lab's hosts and the stand-in engine."""

import shutil

import pytest

from driving import REPOSITORY, answer, container_id, standin_service
from driving.project import INVENTORY

NOTICE = "Put up the maintenance notice"
STANDIN_PROXY = "[Service]\nExecStart=sleep infinity\nExecReload=sh -c 'echo reloaded >>/run/proxy.log'\n"


def copy_example(project):
    shutil.copytree(REPOSITORY / "examples/own_deploy", project.folder, dirs_exist_ok=True)
    (project.folder / "group_data/gpu.yaml").unlink()


@pytest.mark.long
def test_the_proxy_is_reloaded_only_on_the_host_that_changed(project, new_host):
    hosts = [new_host("gpu1"), new_host("gpu2")]
    for host in hosts:
        host.write("/etc/systemd/system/nginx.service", STANDIN_PROXY, user="root")
        host.run("touch /run/proxy.log; systemctl start nginx", "root")
    copy_example(project)
    project.services = {"chat": standin_service()}

    def reloads_after_a_deploy():
        project.run("pyinfra", "inventories/hosts.py", "deploy.py", "-y", "--limit", "gpu")
        return [host.read("/run/proxy.log").count("reloaded") for host in hosts]

    assert reloads_after_a_deploy() == [1, 1]
    assert reloads_after_a_deploy() == [1, 1]
    project.write("group_data/gpu2.yaml", "services: {chat: {env: {EDITION: two}}}")
    assert reloads_after_a_deploy() == [1, 2]


@pytest.mark.long
def test_the_example_deploy(project, new_host):
    gpu, front = new_host(), new_host("beta")
    copy_example(project)
    project.write(INVENTORY, "gpu = ['alpha']\nfront = ['beta']\n")
    # Declared for both, so that only the deploy file keeps it off beta. Hostler could not even survey that host.
    project.services = {"chat": standin_service()}
    front.write(".local/state/hostler/host.json", "damaged")

    dry = project.check(door="pyinfra", code=3).text
    assert NOTICE in dry and "damaged" not in dry
    assert front.run("test -e site", check=False).returncode == gpu.run("test -e site", check=False).returncode == 1

    applied = project.apply(door="pyinfra").text
    steps = ["Make the site's folder", "Hostler: prepare", NOTICE, "Hostler: switch", "Take down"]
    places = [applied.index(f"Starting operation: {step}") for step in steps]
    assert places == sorted(places)
    assert "alpha: chat is running and answers on port 8000" in applied
    assert front.run("ls -A site; ls .local/state/hostler").stdout == "host.json\n"
    label = gpu.run("""podman inspect chat --format '{{index .Config.Labels "org.example.runbook"}}'""").stdout
    assert label == "https://wiki.example.org/custom/chat\n"
    project.check(door="pyinfra", code=0)

    before = container_id(gpu)
    project.services["chat"]["image"] = {"local": "localhost/missing:1"}
    failed = project.apply(door="pyinfra", code=1).text
    assert "localhost/missing:1" in failed and f"Starting operation: {NOTICE}" not in failed
    assert container_id(gpu) == before and "Paris" in answer(gpu)

    project.services["chat"]["port"] = "many"
    assert "Starting operation" not in project.apply(door="pyinfra", code=2).text
