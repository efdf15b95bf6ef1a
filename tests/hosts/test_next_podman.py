"""Debian's testing suite has the podman and systemd that hosts will have next. It moves, so CI does not use it."""

import pytest

from driving import answer, standin, standin_service

KEY = "k3y-0f-the-first-kind"


@pytest.mark.long
@pytest.mark.parametrize("user", ["op", "root"])
def test_deploy_restore_heal_roll_back_and_prune(lab, project, new_host, user):
    host = new_host(base="forky", user=user)
    repo = lab.git.repo(f"lab/next-{user}")
    project.use(host)
    project.env["CHAT_KEY"] = KEY

    def declare(version, fault=""):
        image = {"git": repo.url, "ref": repo.commit({**lab.standin.source("custom"), "VERSION": version})}
        project.services = {
            "chat": standin_service(image=image, api_key={"env": "CHAT_KEY"}, env={"STANDIN_FAULT": fault})
        }

    def serving():
        assert "Paris" in answer(host, key=KEY)
        return standin(host)["source"]["VERSION"]

    for version in "12":
        declare(version)
        project.apply()
    assert project.kinds() == set()
    assert "running" in project.hostler("status").stdout
    assert "chat |" in project.hostler("logs").stdout

    host.run(f"systemctl {'--user' * (user != 'root')} stop chat")
    assert project.kinds(code=3) == {"stopped"}
    project.apply()

    declare("3", "crash")
    failed = project.apply(code=1).text
    assert "cudaMalloc failed" in failed and "Restored and answering" in failed
    assert serving() == "2"

    project.hostler("rollback", "-y")
    assert serving() == "1"
    project.hostler("prune", "--keep", "0", "-y")
    # What runs and what is declared.
    assert len(host.run("podman images -q 'localhost/hostler/*'").stdout.split()) == 2
