"""What podman and git wrote for an apply is not lost, or not trusted, after a power cut."""

import pytest

from driving import answer, standin, standin_service, wait_until

KEY = "k3y-0f-the-first-kind"
STORES = {"op": ".local/share/hostler", "root": "/var/lib/hostler"}
USERS = ["op", pytest.param("root", marks=pytest.mark.long)]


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
