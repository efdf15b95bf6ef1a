"""People who log in as themselves, and manage one account's rootless services."""

import pytest

from driving import edition, serving, standin_service, wait_until
from driving.project import INVENTORY
from lab.standin import weights

MEMBER = """
useradd -m -s /bin/bash -p '*' {0} && cp -r /home/op/.ssh /home/{0} && chown -R {0}: /home/{0} && chmod 700 /home/{0}
"""


def log_in_as(project, user, **data):
    project.write(INVENTORY, f"gpu = [('alpha', { ({'ssh_user': user, **data})!r})]")


@pytest.mark.long
def test_a_service_under_another_account_is_named_and_run_as_manages_it(project, new_host):
    host = new_host()
    host.run(MEMBER.format("bob") + "chmod 700 /home/op; echo 'bob:b0b' | chpasswd", "root")
    project.use(host)
    project.services = {"chat": edition("first")}
    project.apply()

    log_in_as(project, "bob")
    project.services = {"chat": edition("first", port=8001)}
    assert project.kinds(code=2) == {"other-account"}
    assert "deployed under the account op, not bob. To manage it, set `run_as: op`" in project.apply(code=2).stderr
    assert "under the account op" in project.hostler("status").stderr
    assert host.run("ls /home/bob/.config/containers/systemd /home/bob/.local/state", "root", check=False).stdout == ""
    project.services["chat"]["ignore"] = ["other-account"]
    assert "other-account" not in project.kinds(code=3)

    project.services = {"chat": edition("first")}
    project.settings = {"run_as": "op"}
    log_in_as(project, "bob", _sudo_password="b0b")
    assert "This needs op, and sudo did not allow it" in project.check(code=1).stdout
    host.write("/etc/sudoers.d/bob", "bob ALL=(op) ALL\n", 0o440, "root")
    project.check()
    project.services = {"chat": edition("second")}
    project.apply(door="pyinfra")
    assert serving(host) == "second"
    log_in_as(project, "op")
    project.check()
    project.hostler("rollback", "-y")
    entries = project.hostler("history", "--json").json["hosts"]["alpha"]["services"]["chat"]
    assert [entry["who"].split()[0] for entry in entries[1:]] == ["bob", "op"] and serving(host) == "first"


@pytest.mark.long
def test_an_account_that_has_never_logged_in(lab, project, new_host):
    host = new_host()
    repo = lab.git.repo("lab/team")
    repo.commit({"Containerfile": f"FROM {lab.registry.push_standin('lab/team:1')}\nRUN touch /built\n"})
    lab.hub.publish("lab/team", {"m.gguf": weights.gguf()})
    project.use(host)
    project.settings = {"run_as": "llm"}
    project.env["CHAT_KEY"] = "k3y"
    service = standin_service(image={"git": repo.url}, model={"hub": "lab/team"})
    project.services = {"chat": {**service, "api_key": {"env": "CHAT_KEY"}}}
    assert "There is no account llm" in project.check(code=1).stdout

    host.run("useradd -m -s /usr/sbin/nologin llm", "root")
    assert "linger-off" in project.kinds(code=3)
    assert host.run("ls -d /home/llm/.local", "root", check=False).stdout == ""
    project.apply()
    assert host.run("ls /var/lib/systemd/linger", "root").stdout == "llm\n"
    host.reboot()
    wait_until(lambda: project.check(code=None).returncode == 0, what="the server to come back")
    assert project.hostler("status", "--json").json["hosts"]["alpha"]["services"]["chat"]["answers"]
    assert "stand-in" in project.hostler("logs").stdout
    project.hostler("smoke")
    project.hostler("prune", "-y")
