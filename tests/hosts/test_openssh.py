"""Whatever `ssh HOST` reaches, Hostler reaches, as the same host. `ssh` itself is the oracle."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from driving import DOORS, answer, standin_service, wait_until
from driving.project import BIN, INVENTORY
from driving.ssh import OwnSsh, ssh_agent, start_sshd
from driving.terminals import Terminal
from lab.controller import generate_key
from lab.machine import run
from lab.provision import SSHD_LOG

PASSWORD = "l0gin w0rd'$x"


@pytest.fixture(scope="module")
def pair(lab):
    hosts = lab.hosts(["right", "wrong"])
    for host in hosts:
        host.run("chpasswd", "root", input=f"op:{PASSWORD}\n")
    yield hosts
    for host in hosts:
        host.remove()


@pytest.fixture
def right(pair):
    yield pair[0]
    for host in pair:
        host.end_kept_connections()


@pytest.fixture
def wrong(pair):
    return pair[1]


@pytest.fixture
def ssh(lab, project, tmp_path):
    project.use("gpu1")
    project.services = {"chat": standin_service()}
    return OwnSsh(lab, project, tmp_path / "ssh")


@pytest.fixture
def hostler_reaches(project, right, wrong):
    def reach(door="hostler"):
        before = {host: host.ssh_commands() for host in (right, wrong)}
        project.check(door=door, code=3)
        return " ".join(host.name for host in before if host.ssh_commands() > before[host])

    return reach


CONFIGS = {
    "a false Match localnetwork": "Match localnetwork 203.0.113.0/24\nHostName {wrong}\nHost gpu1\nHostName {right}",
    "a false Match tagged": "Match tagged office\nHostName {wrong}\nHost gpu1\nHostName {right}",
    "Match exec": "Match exec false\nHostName {wrong}\nMatch exec true\nHostName {right}",
    "Include a b": "Include {folder}/a {folder}/b",
    "an option after Include": "Host gpu1\nInclude {folder}/a\nHostName {right}",
    "two IdentityFiles": "Host gpu1\nHostName {right}\nIdentityFile {folder}/other\nIdentitiesOnly yes",
    "forwardings": "Host gpu1\nHostName {right}\nRequestTTY force\nRemoteForward 2 127.0.0.1:1\nLogLevel QUIET",
}


@pytest.mark.parametrize("case", CONFIGS)
def test_a_config(ssh, right, wrong, hostler_reaches, case):
    generate_key(ssh.folder / "other")
    (ssh.folder / "a").write_text(f"Host elsewhere\nHostName {wrong.address}\n")
    (ssh.folder / "b").write_text(f"Host gpu1\nHostName {right.address}\n")
    ssh.configure(CONFIGS[case].format(right=right.address, wrong=wrong.address, folder=ssh.folder))
    assert [hostler_reaches(door) for door in DOORS] == [ssh.reaches("gpu1")] * 2 == ["right"] * 2


def test_an_identity_agent_with_several_hosts(project, ssh, right, wrong, hostler_reaches):
    with ssh_agent(ssh.key) as agent:
        hosts = f"Host gpu1\nHostName {right.address}\nHost gpu2\nHostName {wrong.address}\n"
        ssh.configure(f"IdentityAgent {agent}\n{hosts}", key=False)
        project.use("gpu1", "gpu2")
        assert hostler_reaches() == f"{ssh.reaches('gpu1')} {ssh.reaches('gpu2')}" == "right wrong"


@pytest.mark.long
def test_only_post_quantum_key_exchange_with_the_deploys_own_operations(project, ssh, right):
    port = start_sshd(right, "KexAlgorithms=mlkem768x25519-sha256")
    ssh.configure(f"Host gpu1\nHostName {right.address}\nPort {port}")
    project.write("tasks/models.py", "from hostler import operations\noperations.set_up()")
    own = "from pyinfra import local\nfrom pyinfra.operations import files\nfiles.file('quantum')\n"
    project.write("deploy.py", own + "local.include('tasks/models.py')")
    logins = right.ssh_logins()
    project.apply(door="pyinfra")
    assert right.ssh_logins() == logins + 1 and right.run("rm quantum") and ssh.reaches("gpu1") == "right"


@pytest.mark.long
def test_an_approval_that_takes_22_seconds(ssh, right, hostler_reaches):
    # sshd asks twice for each login, and is its parent both times.
    approve = "#!/bin/sh\nmkdir /tmp/approved-$PPID 2>/dev/null && sleep 22\ncat /home/op/.ssh/authorized_keys\n"
    right.write("/usr/local/bin/approve", approve, 0o755, "root")
    command = ["AuthorizedKeysCommand=/usr/local/bin/approve", "AuthorizedKeysCommandUser=root"]
    ssh.configure(f"Host gpu1\nHostName {right.address}\nPort {start_sshd(right, 'AuthorizedKeysFile=none', *command)}")
    began = time.monotonic()
    with ThreadPoolExecutor() as pool:
        oracle = pool.submit(ssh.reaches, "gpu1")
        assert hostler_reaches() == oracle.result() == "right"
    assert time.monotonic() - began > 22


def test_eight_keys_in_the_agent_cost_no_penalty(project, ssh, right, hostler_reaches):
    others = [ssh.folder / f"key{number}" for number in range(8)]
    for key in others:
        generate_key(key)
    port = start_sshd(right, "PerSourcePenalties=authfail:10m min:1s")
    ssh.configure(f"Host gpu1\nHostName {right.address}\nPort {port}\nIdentitiesOnly yes")
    with ssh_agent(*others) as project.env["SSH_AUTH_SOCK"]:
        assert hostler_reaches() == ssh.reaches("gpu1") == "right"
        # The penalty is real: without IdentitiesOnly, plain ssh earns it.
        assert ssh.run("-oIdentitiesOnly=no", "gpu1", "true").returncode
        wait_until(lambda: "penalty" in right.read(f"/{SSHD_LOG}"), 20)


def test_a_new_key_is_accepted_unless_the_config_says_ask(project, ssh, right):
    ssh.configure(f"Host other\nStrictHostKeyChecking ask\nHost gpu1\nHostName {right.address}")
    project.check(code=3)
    assert ssh.run("-oBatchMode=yes", "gpu1", "true").returncode == 0
    ssh.known_hosts.unlink()
    ssh.configure(f"Host gpu1\nHostName {right.address}\nStrictHostKeyChecking ask")
    assert "is not in known_hosts" in project.check(code=1).stdout and not ssh.known_hosts.exists()


def test_a_broken_config_and_a_missing_ssh_are_named(project, ssh):
    ssh.configure("Host gpu1\nHostNmae somewhere")
    assert "Bad configuration option: hostnmae" in project.check(code=2).stdout
    project.env["PATH"] = str(BIN)
    assert "Install OpenSSH's client" in project.check(code=1).stdout


def test_pyinfras_host_data(project, ssh, right, hostler_reaches):
    ssh.configure("User nobody", key=False)
    port = start_sshd(right)
    locked = project.write("my keys/100%", ssh.key.read_bytes())
    locked.chmod(0o600)
    run("ssh-keygen", "-p", "-a", "1", "-N", "phrase two", "-f", locked)
    known = project.folder / "my keys/known hosts"
    place = {"ssh_user": "op", "ssh_port": port, "ssh_known_hosts_file": str(known)}
    (ssh.folder / "config").write_text(f"Host real\nHostName {right.address}\nHost *\nUser nobody\nIdentityFile none\n")

    def use(**data):
        right.end_kept_connections()
        project.write(INVENTORY, f"gpu = [('gpu1', { ({'ssh_hostname': 'real', **place, **data})!r})]")

    use(ssh_password=PASSWORD, ssh_strict_host_key_checking="yes")
    assert "is not in known_hosts" in project.check(code=1).stdout
    use(ssh_key="my keys/100%", ssh_key_password="phrase two")
    assert hostler_reaches() == "right" and right.address in known.read_text()
    use(ssh_password=PASSWORD)
    assert hostler_reaches("pyinfra") == "right"
    use(ssh_paramiko_connect_kwargs={"password": PASSWORD, "disabled_algorithms": {"pubkeys": ["rsa-sha2-512"]}})
    assert hostler_reaches() == "right"
    use(ssh_password="n0t-the-one")
    refusal = project.check("-vvv", door="pyinfra", code=1).text
    assert "Neither a key nor `ssh_password` was accepted" in refusal and "n0t-the-one" not in refusal
    use(ssh_paramiko_connect_kwargs={"sock": 1})
    assert "has sock, which `ssh` cannot be given" in project.check(code=2).stdout


def test_a_jump_host_does_not_get_the_hosts_password(project, ssh, right, wrong, hostler_reaches):
    inner = f"Host gpu1\nHostName {right.address}\nPort {start_sshd(right)}\nPubkeyAuthentication no\nProxyJump gate\n"
    gate = f"Host gate\nHostName {wrong.address}\nPort {start_sshd(wrong)}\nStrictHostKeyChecking accept-new\n"
    project.write(INVENTORY, f"gpu = [('gpu1', {{'ssh_password': {PASSWORD!r}}})]")
    ssh.configure(inner + gate)
    assert hostler_reaches() == "right"
    # It has the same password, and would let Hostler through if it got that.
    ssh.configure(f"{inner}{gate}PubkeyAuthentication no")
    assert "no way through the jump host gate" in project.check(code=1).stdout


def test_questions_take_turns_and_a_passphrase_is_asked_once(project, ssh, right, wrong):
    locked = project.write("locked", ssh.key.read_bytes())
    locked.chmod(0o600)
    run("ssh-keygen", "-p", "-a", "1", "-N", "phrase two", "-f", locked)
    hosts = f"Host gpu1\nHostName {right.address}\nHost gpu2\nHostName {wrong.address}\n"
    ssh.configure(f"StrictHostKeyChecking ask\nIdentityFile {locked}\n{hosts}", key=False)
    project.use("gpu1", "gpu2")
    project.check(code=1)
    answers = {"[fingerprint])? ": "yes\n", "': ": "phrase two\n"}
    with Terminal([BIN / "hostler", "check", INVENTORY], project.folder, project.env) as terminal:
        for number in range(1, 4):
            text = terminal.read_until_quiet(lambda text: text.endswith(tuple(answers)))
            assert len(re.findall(r"\[gpu\d\] (The authenticity|Enter passphrase)", text)) == number, text
            terminal.type(next(keys for end, keys in answers.items() if text.endswith(end)))
        text = terminal.finish(3)
    assert text.count("Enter passphrase") == 1 and "phrase two" not in text


def test_a_connection_is_kept_and_follows_the_config(project, ssh, right, wrong, hostler_reaches):
    ssh.configure(f"Host gpu1\nHostName {right.address}")
    logins = right.ssh_logins()
    assert [hostler_reaches(door) for door in DOORS] == ["right", "right"] and right.ssh_logins() == logins + 1
    ssh.configure(f"Host gpu1\nHostName {wrong.address}")
    assert hostler_reaches() == ssh.reaches("gpu1") == "wrong"


@pytest.mark.parametrize("setting", ["ControlMaster no", "ControlPersist no", "ControlPath none", "ControlPersist 1"])
def test_the_config_can_say_not_to_keep_it(project, ssh, right, setting):
    ssh.configure(f"Host gpu1\nHostName {right.address}\n{setting}")
    pause = "import time\nfrom pyinfra.operations import python, server\npython.call(lambda: time.sleep(2))\n"
    project.write("deploy.py", f"from hostler import operations\noperations.set_up()\n{pause}server.shell('true')")
    logins = right.ssh_logins()
    project.apply(door="pyinfra")
    assert right.ssh_logins() == logins + 1  # It lasts for the whole run, however idle.
    wait_until(lambda: not right.kept_connections(), 30, "the connection to end")


def test_the_users_own_master_is_used(ssh, right, hostler_reaches):
    socket = f"/tmp/hostler-test-{os.getpid()}-%C"
    ssh.configure(f"Host gpu1\nHostName {right.address}\nControlPath {socket}", key=False)
    # Only a login by hand can get in, as where a second factor is needed.
    login = ["-M", "-N", "-f", "-i", ssh.key, "-oStrictHostKeyChecking=accept-new", "-oControlPersist=60", "gpu1"]
    assert ssh.run(*login).returncode == 0
    assert hostler_reaches() == ssh.reaches("gpu1") == "right"
    right.end_kept_connections()
    ssh.configure(f"Host gpu1\nHostName {right.address}\nControlPath {socket}\nControlMaster auto\nControlPersist 1m")
    assert hostler_reaches() == "right" and ssh.run("-O", "check", "gpu1").returncode == 0


def forget_the_flow(host):
    """As a NAT does while the laptop sleeps."""
    port = run("ss", "-Htn", "state", "established", "dst", host.address).split()[2].rpartition(":")[2]
    chain = "add table inet nat_gone\nadd chain inet nat_gone in { type filter hook input priority 0; }\n"
    host.run("nft -f -", "root", input=f"{chain}add rule inet nat_gone in tcp sport {port} drop\n")


def freeze_the_master(host):
    (master,) = host.kept_connections()
    os.kill(master, signal.SIGSTOP)


def kill_the_master(host):
    (master,) = host.kept_connections()
    os.kill(master, signal.SIGKILL)


@pytest.mark.parametrize("fault", [forget_the_flow, freeze_the_master, kill_the_master])
def test_a_dead_connection_does_not_hang_the_next_run(project, ssh, right, fault):
    ssh.configure(f"Host gpu1\nHostName {right.address}")
    project.check(code=3)
    fault(right)
    logins = right.ssh_logins()
    try:
        for _ in range(2):
            project.check(code=3, seconds=60)
    finally:
        right.run("nft delete table inet nat_gone", "root", check=False)
    assert right.ssh_logins() == logins + 1


def test_a_command_does_not_run_twice_when_a_stalled_connection_comes_back(project, ssh, right):
    ssh.configure(f"Host gpu1\nHostName {right.address}")
    project.write("own.py", "from pyinfra.operations import server\nserver.shell('echo >>ran')")
    project.check(code=3)
    forget_the_flow(right)
    (stalled,) = right.kept_connections()
    try:
        project.run("pyinfra", "@openssh/gpu1", "own.py", "-y")
    finally:
        right.run("nft delete table inet nat_gone", "root")
    wait_until(lambda: stalled not in right.kept_connections(), 120, "the stalled connection to end")
    assert right.run("cat ran; rm ran").stdout == "\n"


def test_a_proxy_that_follows_the_environment_gets_no_stale_connection(project, ssh, right, wrong, hostler_reaches):
    gates = "".join(f"Host via-{host.name}\nHostName {host.address}\n" for host in (right, wrong))
    proxy = "Host gpu1\nProxyCommand ssh -W 127.0.0.1:22 via-$SITE\n"
    ssh.configure(f"StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n{gates}{proxy}")
    for project.env["SITE"] in ("right", "wrong"):
        assert hostler_reaches() == ssh.reaches("gpu1") == project.env["SITE"]


@pytest.mark.long
def test_a_switch_is_followed_through_some_seconds_without_sshd(project, new_host):
    host = new_host()
    project.use(host)
    project.services = {"chat": standin_service(env={"STANDIN_LOADS_UNTIL": "/tmp/go"})}
    running = project.start_apply()
    running.wait_for("loading chat")
    host.run("systemctl stop ssh", "root")
    host.kill_ssh_sessions()
    running.wait_for("reconnect")
    time.sleep(3)
    host.run("systemctl start ssh", "root")
    host.run("podman exec chat touch /tmp/go")
    running.finish(0)


@pytest.mark.long
def test_an_apply_where_sshd_allows_one_command_on_a_connection(project, ssh, new_host):
    host = new_host()
    ssh.configure(f"Host gpu1\nHostName {host.address}\nPort {start_sshd(host, 'MaxSessions=1')}")
    project.apply()
    assert "Paris" in answer(host)


OWN_OPERATIONS = r"""
from io import StringIO
from pyinfra import host
from pyinfra.operations import files, python, server

files.put("blob", "a blob's copy")
files.put(StringIO("for root"), "/root/note", _sudo=True)
files.get("/root/note", "note", _sudo=True)
files.get("a blob's copy", "back")
odd = server.shell(r"printf 'a\377b\n'; echo warning >&2; exit 255", _success_exit_codes=[255])
fed = server.shell("cat", _stdin="fed")
tty = server.shell("test -t 1 && echo terminal", _get_pty=True)
slow = server.shell("sleep 60", _timeout=1, _ignore_errors=True)
python.call(lambda: print("SEEN", ascii([odd.stdout, odd.stderr, fed.stdout, tty.stdout.strip(), slow.did_error()])))
"""


def test_the_connector_by_itself_runs_pyinfras_own_operations(project, ssh, right):
    ssh.configure(f"Host gpu1\nHostName {right.address}")
    (project.folder / "config.py").unlink()
    blob = project.write("blob", bytes(range(256)) * 20_000)
    project.write("own.py", OWN_OPERATIONS)
    logins = right.ssh_logins()
    printed = project.run("pyinfra", "@openssh/gpu1", "own.py", "-y").stdout
    assert r"SEEN ['a\ufffdb', 'warning', 'fed', 'terminal', True]" in printed
    assert (project.folder / "back").read_bytes() == blob.read_bytes()
    assert (project.folder / "note").read_text() == "for root" and right.ssh_logins() == logins + 1


def test_the_agent_is_forwarded_on_request_and_a_disconnect_brings_a_new_login(project, ssh, right):
    ssh.configure(f"Host gpu1\nHostName {right.address}")
    again = "python.call(lambda: (host.disconnect(), host.connect()))"  # As server.reboot does.
    start = "from pyinfra import host\nfrom pyinfra.operations import python, server\n"
    project.write("own.py", f"{start}server.shell('ssh-add -l')\n{again}")
    logins = right.ssh_logins()
    with ssh_agent(ssh.key) as project.env["SSH_AUTH_SOCK"]:
        project.run("pyinfra", "@openssh/gpu1", "own.py", "-y", code=1)
        project.run("pyinfra", "@openssh/gpu1", "own.py", "-y", "--data", "ssh_forward_agent=true")
    assert right.ssh_logins() == logins + 3


def test_connecting_is_retried_on_request(project, ssh, right):
    third_time = f"echo >>{ssh.folder}/tries; [ $(wc -l <{ssh.folder}/tries) -ge 3 ]"
    gate = f"Host gate\nHostName {right.address}\nStrictHostKeyChecking accept-new\n"
    ssh.configure(f"{gate}Host gpu1\nProxyCommand sh -c '{third_time} && exec ssh -W 127.0.0.1:22 gate'")
    assert "no way through its ProxyCommand" in project.check(code=1).stdout
    project.check("--data", "ssh_connect_retries=1", code=3)
