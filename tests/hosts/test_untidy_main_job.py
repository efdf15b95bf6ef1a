"""The job of `make demo`, by the plain pyinfra command, on hosts that are newer or less tidy than the demo's."""

import pytest

from driving import answer, container_id, wait_until
from driving.main_job import llamacpp_service
from lab.late_mount import LateMount

pytestmark = pytest.mark.long


def deploy_twice_and_reboot(lab, project, host):
    project.use(host)
    project.services = {"chat": llamacpp_service(lab, host)}
    project.apply(door="pyinfra")
    assert "Paris" in answer(host, seconds=120)
    first = container_id(host)

    assert "No drift" in project.apply(door="pyinfra").text
    assert container_id(host) == first != ""
    project.check(door="pyinfra")

    host.reboot()


def assert_comes_back(project, host):
    assert "Paris" in wait_until(lambda: answer(host, seconds=120), 400, "an answer after the reboot")
    project.check(door="pyinfra")


@pytest.mark.parametrize("user", ["op", "root"])
def test_on_the_next_podman_and_systemd(lab, project, new_host, user):
    host = new_host(base="forky", user=user, images=False)
    deploy_twice_and_reboot(lab, project, host)
    assert_comes_back(project, host)


def test_with_linked_dotfiles_and_a_store_that_is_mounted_late(lab, project, new_host):
    host = new_host(images=False)
    host.run("mkdir -p dotfiles/containers .config && ln -s ../dotfiles/containers .config/containers")
    mount = LateMount(host, seconds=45)
    project.settings = {"store": f"{mount.path}/hostler"}

    deploy_twice_and_reboot(lab, project, host)

    assert not mount.is_mounted()
    assert_comes_back(project, host)
    host.run(
        f"test -L .config/containers && ls dotfiles/containers/systemd/chat.container {mount.path}/hostler/blobs/*"
    )
