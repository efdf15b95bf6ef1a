"""SSH and sudo as people have them set up."""

import pytest

from driving import answer, standin_service
from driving.project import BIN, INVENTORY
from driving.ssh import ssh_agent
from driving.terminals import Terminal
from lab.controller import generate_key

PASSWORD = "pa55 w0rd'$x"


@pytest.fixture
def agent(lab):
    with ssh_agent(lab.controller.key) as socket:
        yield socket


@pytest.mark.long
def test_an_alias_behind_a_jump_host_with_the_agent_and_strict_keys(project, new_host, agent, tmp_path):
    host = new_host()
    # The second port is open on the host's loopback only, so the one way to it is a jump.
    host.run("/usr/sbin/sshd -o ListenAddress=127.0.0.9:2222 -o PidFile=none", "root")
    config, known = tmp_path / "home/.ssh/config", tmp_path / "home/.ssh/known_hosts"
    config.parent.mkdir(parents=True)
    config.write_text(
        f"Host gate\n  HostName {host.address}\n  Port 22\n"
        "Host inner\n  HostName 127.0.0.9\n  Port 2222\n  ProxyJump gate\n"
        f"Host *\n  User op\n  StrictHostKeyChecking yes\n  UserKnownHostsFile {known}\n  IdentityFile {known}.none\n"
    )
    project.env |= {"SSH_AUTH_SOCK": agent}
    project.write(INVENTORY, f"gpu = [('inner', {{'ssh_config_file': {str(config)!r}}})]")
    project.services = {"chat": standin_service()}
    gate = f"{host.address} {host.public_key}"

    known.write_text("")
    refusal = project.check(code=1).text
    assert "no way through the jump host gate" in refusal and "Host key verification failed" in refusal
    known.write_text(gate)
    assert "host key of [127.0.0.9]:2222 is not in known_hosts" in project.apply(door="pyinfra", code=1).text
    assert known.read_text() == gate
    known.write_text(f"{gate}[127.0.0.9]:2222 {generate_key(tmp_path / 'other')}")
    refusal = project.apply(code=1).text
    assert "has changed" in refusal and "ssh-keygen -R '[127.0.0.9]:2222'" in refusal

    known.write_text(f"{gate}[127.0.0.9]:2222 {host.public_key}")
    project.apply()
    assert "Paris" in answer(host)

    project.write(INVENTORY, f"gpu = [('gate', {{'ssh_config_file': {str(config)!r}}})]")
    project.check(door="pyinfra")
    del project.env["SSH_AUTH_SOCK"]
    assert "No key was accepted" in project.check(code=1).text


@pytest.mark.long
def test_a_changed_key_is_refused_under_an_alias_and_after_a_marked_line(lab, project, new_host, tmp_path):
    host, other = new_host(), generate_key(tmp_path / "other")
    config, known = tmp_path / "config", tmp_path / "known_hosts"
    config.write_text(
        f"Host gpu\n  HostName {host.address}\n  HostKeyAlias its-alias\n  User op\n"
        f"  UserKnownHostsFile {known}\n  IdentityFile {lab.controller.key}\n"
    )
    project.write(INVENTORY, f"servers = [('gpu', {{'ssh_config_file': {str(config)!r}}})]")
    project.services = {"chat": standin_service()}

    known.write_text(f"@cert-authority *.example.org {other}its-alias {other}")
    assert "host key of its-alias has changed" in project.check(code=1).text
    known.write_text(f"@revoked * {host.public_key}its-alias {host.public_key}")
    assert "as revoked" in project.check(door="pyinfra", code=1).text
    known.write_text("")
    project.check(code=3)
    assert known.read_text().split() == ["its-alias", *host.public_key.split()[:2]]


@pytest.mark.long
def test_sudo_with_a_password(project, new_host):
    host = new_host()
    host.run("chpasswd && echo 'op ALL=(ALL:ALL) ALL' >/etc/sudoers.d/op", "root", input=f"op:{PASSWORD}\n")
    project.env["CHAT_KEY"] = "k3y-for-inspect"
    project.settings = {"rootful": True}
    project.services = {"chat": standin_service(api_key={"env": "CHAT_KEY"})}

    def give(password):
        project.write(INVENTORY, f"gpu = [('alpha', {{'_sudo_password': {password!r}}})]")

    def terminal(program, *words):
        return Terminal([BIN / program, *words], project.folder, project.env)

    give("n0t-the-one")
    printed = project.apply(code=1).text
    assert "sudo refused the password" in printed and "n0t-the-one" not in printed
    give(PASSWORD)
    printed += project.apply("-vvv", door="pyinfra").text
    assert "Paris" in answer(host, key="k3y-for-inspect")
    # docs/secrets.md says so of podman 5.3 and newer.
    assert "k3y-for-inspect" not in host.run("podman inspect chat", "root").stdout

    project.use(host)
    assert "there is no terminal. Set `_sudo_password`" in project.check(code=1).text
    with terminal("hostler", "check", INVENTORY) as run:
        run.answer("sudo password on alpha: ", PASSWORD + "\n")
        printed += run.finish(0)
    with terminal("pyinfra", INVENTORY, "deploy.py", "--dry", "--same-sudo-password") as run:
        run.answer("sudo password: ", PASSWORD + "\n")
        printed += run.finish(0)
    with terminal("hostler", "check", INVENTORY) as run:
        run.answer("sudo password on alpha: ", "\x03")
        run.finish(130)
        assert run.echoes
    assert "w0rd" not in printed + host.run("journalctl --no-pager", "root").stdout
