"""What podman and git wrote for an apply is not lost, or not trusted, after a power cut."""

import pytest

from driving import answer, standin, standin_service, wait_until

KEY = "k3y-0f-the-first-kind"
STORES = {"op": ".local/share/hostler", "root": "/var/lib/hostler"}
USERS = ["op", pytest.param("root", marks=pytest.mark.long)]
CONTAINERS = "podman ps --all --format '{{.ID}} {{.Names}}'"
UNSTARTED = """
set -e
systemctl {scope} kill --signal=STOP 'hostler-switch-*'
release=$(podman inspect --format '{{{{index .Config.Labels "io.hostler.release"}}}}' chat)
systemctl {scope} stop chat
export PODMAN_SYSTEMD_UNIT=chat.service
podman create --rm --name chat --label "io.hostler.release=$release" localhost/standin:1
"""
DAMAGE = """
for upper in $(podman inspect --format '{{.GraphDriver.Data.UpperDir}}' $(podman ps --all --quiet)); do
    : >"${upper%/*}/lower"
done
"""


def cut_power(host):
    host.power_cut()
    host.boot()


@pytest.mark.parametrize("user", USERS)
def test_a_built_image_its_source_and_a_first_secret_survive(lab, project, new_host, user):
    host = new_host(user=user, lossy_disk=True)
    repo = lab.git.repo(f"lab/synced-{user}")
    image = {"git": repo.url, "ref": repo.commit(lab.standin.source("custom"))}
    project.use(host)
    project.env["CHAT_KEY"] = KEY
    project.services = {"chat": standin_service(image=image, api_key={"env": "CHAT_KEY"})}
    project.apply()

    cut_power(host)

    assert "Paris" in wait_until(lambda: answer(host, key=KEY), 120, "the server")
    assert project.kinds() == set()
    host.run(f"cd {STORES[user]}/sources/*.git && git --git-dir=. fsck && git cat-file -e pinned/{image['ref']}")


@pytest.mark.parametrize("user", USERS)
def test_containers_with_emptied_layers_stop_nothing(project, new_host, user):
    host = new_host(user=user, lossy_disk=True)
    host.run("podman create --name chat localhost/standin:1")
    theirs = host.run(CONTAINERS).stdout
    project.use(host)
    project.services = {"chat": standin_service(env={"STANDIN_LOADS_UNTIL": "/never"})}
    running = project.start_apply()
    wait_until(lambda: "chat" in host.run("podman ps --format '{{.Names}}'").stdout.split())
    running.kill()
    # The real moment is too short to hit: a container is made and not yet started, and its layer is not yet synced.
    host.run(UNSTARTED.format(scope="--user" if user == "op" else ""))
    host.run(DAMAGE)
    host.sync()
    cut_power(host)

    wait_until(lambda: host.run(CONTAINERS).stdout == theirs, what="the recovery to give the name back")
    assert host.run("podman inspect chat", check=False).returncode
    assert "not-installed" in project.kinds(code=3)
    project.services = {"chat": standin_service()}
    assert "the container chat is kept as" in project.apply().stderr
    assert "Paris" in answer(host)


@pytest.mark.long
@pytest.mark.parametrize("user", ["op", "root"])
def test_a_build_that_lost_power_is_not_carried_on_from_its_emptied_files(lab, project, new_host, user):
    host = new_host(user=user, lossy_disk=True)
    repo = lab.git.repo(f"lab/cut-off-{user}")
    image = {"git": repo.url, "ref": repo.commit({**lab.standin.source("custom"), "build.sh": "sleep 903 || true\n"})}
    project.use(host)
    project.services = {"chat": standin_service(image=image)}

    def sleeper():
        return host.run("pgrep -xf 'sleep 903'", "root", check=False).stdout.strip()

    running = project.start_apply()
    wait_until(sleeper)
    running.kill()
    cut_power(host)

    running = project.start_apply()
    wait_until(lambda: sleeper() or running.process.poll() is not None)
    host.run(f"kill {sleeper()}", "root", check=False)
    running.finish(0)
    assert standin(host)["source"]["VERSION"] == "1\n"
