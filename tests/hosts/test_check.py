"""What a check promises besides its findings."""

import socket

import pytest

from driving import standin_service
from lab.standin import weights

# Podman's own bookkeeping is left out.
LISTING = (
    "find /home/op /etc/containers /var/lib/hostler -path '*/share/containers' -prune -o -printf '%p %C@\\n' "
    "| grep -E 'hostler|systemd' | sort"
)


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file() and path.name != "all.yaml"}


def test_a_check_is_one_command_and_changes_nothing(lab, project, new_host):
    host = new_host()
    lab.hub.publish("lab/checked", {"m.gguf": weights.gguf()})
    project.write("note.txt", "uploaded")
    project.env["CHAT_KEY"] = "a-key"
    project.use(host)
    project.services = {
        name: standin_service(
            port=8000 + index,
            model={"hub": "lab/checked"},
            api_key={"env": "CHAT_KEY"},
            files={"/note": {"upload": "note.txt"}},
        )
        for index, name in enumerate(["one", "two", "three"])
    }
    for code in (3, 0):
        before = (
            host.run(LISTING, "root").stdout,
            files_of(project.folder),
            files_of(lab.controller.home),
            len(lab.hub.requests),
        )
        for door, flags in [("hostler", []), ("pyinfra", []), ("pyinfra", ["-y"])]:
            commands = host.ssh_commands()
            result = project.check("--diff", *flags, door=door, code=code)
            assert host.ssh_commands() == commands + 1
            assert (
                ("+ContainerName=three" in result.stdout)
                if code
                else result.stdout == "No drift: 3 services on 1 host.\n"
            )
        assert (
            host.run(LISTING, "root").stdout,
            files_of(project.folder),
            files_of(lab.controller.home),
            len(lab.hub.requests),
        ) == before
        commands = host.ssh_commands()
        project.apply()
    assert host.ssh_commands() == commands + 1

    # A file that cannot be read passes, so no weights were read.
    host.run("chmod 0 .local/share/hostler/files/*/m.gguf")
    project.check()
    assert "Permission denied" in project.check("--deep", code=1).stdout


@pytest.mark.parametrize("door", ["hostler", pytest.param("pyinfra", marks=pytest.mark.long)])
def test_hosts_that_fail_are_named_and_hide_no_others(project, new_host, door):
    hosts = [new_host(name) for name in ("alpha", "beta")]
    with socket.create_server(("127.0.0.1", 0)) as mute:
        hanging = ("mute", {"ssh_port": mute.getsockname()[1]})
        project.write("inventories/lab.py", f"gpu = {[*(host.name for host in hosts), 'closed', hanging]!r}\n")
        project.services = {"chat": standin_service()}
        result = project.check("--json", door=door, code=1, seconds=60)
    states = {name: host["state"] for name, host in result.json["hosts"].items()}
    assert states == {"alpha": "drift", "beta": "drift", "closed": "unreachable", "mute": "unreachable"}
    assert project.check("--limit", "alpha", "--limit", "beta", door=door, code=3).stdout.startswith("alpha, beta\n")
    assert "unreachable" in project.check("--limit", "closed", door=door, code=1).stdout


@pytest.mark.long
def test_a_host_whose_podman_hangs_is_named(project, new_host):
    host = new_host()
    host.write(
        "/usr/local/bin/podman",
        '#!/bin/sh\n[ "$1" = --version ] && exec /usr/bin/podman "$1"\nexec sleep 999\n',
        0o755,
        "root",
    )
    project.use(host)
    project.services = {"chat": standin_service()}
    assert "did not finish within" in project.check(code=1, seconds=60).stdout


@pytest.mark.long
def test_a_login_script_that_prints_is_harmless(project, new_host):
    host = new_host()
    host.write(".bashrc", "printf 'Welcome\\377\\033[2J'\n")
    project.use(host)
    project.services = {"chat": standin_service()}
    project.services["chat"]["env"] = {"STANDIN_LOADS_UNTIL": "/tmp/go"}
    running = project.start_apply()
    running.wait_for("loading chat")
    host.kill_ssh_sessions()
    running.wait_for("reconnect")
    host.run("podman exec chat touch /tmp/go")
    running.finish(0)
    project.check()


@pytest.mark.long
def test_newer_state_is_refused_and_a_moved_store_or_scope_too(project, new_host):
    host = new_host()
    project.use(host)
    project.services = {"chat": standin_service()}
    project.apply()
    for settings, words in [({"store": "~/elsewhere"}, "state: absent"), ({"rootful": True}, "deployed rootless")]:
        project.settings = settings
        assert words in project.apply(code=2).stderr
        assert words in project.hostler("restart", "-y", code=2).stderr
    project.settings = {}
    host.run('sed -i \'s/"format": 1/"format": 99/\' .local/state/hostler/services/chat.json')
    assert "has format 99, and this Hostler reads up to 1. Upgrade Hostler." in project.check(code=1).stdout
