"""`stop`, `start`, `swap` and `shell`, on real systemd and podman."""

import re
import subprocess
import time

import pytest

from driving import edition, serving, wait_until
from driving.project import BIN
from driving.terminals import Terminal

SWAP = ("swap", "--stop", "chat", "--start", "coder", "-y")
ODD = 'it\'s "$HOME" `x` \\ é\nsecond line'


def hostler(project, *words, **expected):
    return project.run("hostler", *words, **expected)


def timers(host):
    scope = "" if host.user == "root" else "--user"
    return host.run(f"systemctl {scope} list-units --all --plain --no-legend 'hostler-resume*'").stdout


def test_a_swap_that_fails_restores_and_a_stop_frees_the_port(project, new_host):
    project.use(host := new_host())
    project.services = {"chat": edition("first"), "coder": edition("second", "crash", state="stopped")}
    project.apply()
    assert "Restored and answering: chat" in hostler(project, *SWAP, code=1).stderr and serving(host) == "first"
    hostler(project, "stop", "--service", "chat", "--for", "1h", "-y")
    assert serving(host) is None and re.search(r"note: .* \[stopped-on-request]", project.check().stdout)
    hostler(project, "start", "-y")
    assert serving(host) == "first" and not timers(host)
    assert (
        hostler(project, "shell", "--service", "chat", "--", "sh", "-c", "echo $EDITION; exit 7", code=7).stdout
        == "first\n"
    )


@pytest.mark.long
@pytest.mark.parametrize("user", ["op", "root"])
def test_a_stop_survives_a_reboot_and_ends_by_itself(project, new_host, hook, user):
    project.use(host := new_host(user=user))
    hook.declare(project)
    project.services = {"chat": edition("first", watchdog=True), "coder": edition("second", state="stopped")}
    project.apply()

    hostler(project, *SWAP, "--for", "1h")
    host.reboot()
    wait_until(lambda: serving(host) == "second", 60)
    project.check(door="pyinfra")
    assert "chat: left as it is: stopped by" in project.apply(door="pyinfra").stderr
    assert "It is stopped by" in hostler(project, "status").stdout
    hostler(project, "smoke")

    # The deadline passes while another switch holds the lock.
    hostler(project, "stop", "--service", "chat", "--for", "15s", "-y")
    state = "/var/lib/hostler/state" if user == "root" else ".local/state/hostler"
    host.run(f"flock {state}/switch.lock sh -c 'sleep 20; podman container exists coder'")
    wait_until(lambda: serving(host) == "first" and not timers(host), 60)
    assert project.kinds() <= {"unreported-switch"}

    # It passes while the host is off.
    hostler(project, "stop", "--service", "chat", "--for", "8s", "-y")
    host.power_cut()
    time.sleep(9)
    host.boot()
    wait_until(lambda: serving(host) == "first" and not timers(host), 60)

    hostler(project, "stop", "--service", "chat", "-y")
    host.run("podman run -d --name mine -p 127.0.0.1:8000:8000 --entrypoint sleep localhost/standin:1 600")
    hostler(project, "stop", "--service", "chat", "--for", "2s", "-y")
    wait_until(lambda: hook.events, 60)
    assert "resume-failed" in project.kinds(code=3)
    host.run("podman rm -f -t 0 mine")
    wait_until(lambda: serving(host) == "first" and hook.events == ["failing", "recovered"], 60)


@pytest.mark.long
@pytest.mark.parametrize("settings", [{}, {"rootful": True}, {"run_as": "op"}], ids=str)
def test_a_shell_has_the_servers_variables(project, new_host, settings):
    project.use(host := new_host(user="root" if "run_as" in settings else "op"))
    owner = "root" if "rootful" in settings else "op"
    if owner != host.user:
        image = f"{'sudo -iu op' if owner == 'op' else 'sudo'} podman load"
        host.run(f"podman save localhost/standin:1 | {image}")
    project.env["TOKEN"], project.settings = ODD, settings
    as_other_user = {"Container": {"User": "1234"}}
    project.services = {
        "chat": edition("first", env={"ODD": ODD}, secrets={"TOKEN": {"env": "TOKEN"}}, unit=as_other_user)
    }
    project.apply()
    del project.env["TOKEN"]
    argv = [BIN / "hostler", "shell", "--"]

    def shell(*words, stdin=b""):
        done = subprocess.run([*argv, *words], cwd=project.folder, env=project.env, input=stdin, capture_output=True)
        return done.returncode, done.stdout, done.stderr

    script = 'printf "%s|" "$ODD" "$TOKEN" "$@"; echo oops >&2; exit 3'
    assert shell("sh", "-c", script, "sh", ODD, "", "--") == (3, f"{ODD}|{ODD}|{ODD}||--|".encode(), b"oops\n")
    assert shell("cat", stdin=(data := bytes(range(256)) * 20_000)) == (0, data, b"")
    assert shell(stdin=b"echo $EDITION\n") == (0, b"first\n", b"")
    assert shell("no-such-program")[0] == 127

    with Terminal(argv, project.folder, project.env) as terminal:
        terminal.answer("$ ", "test -t 0 && echo on-$EDITION\n")
        terminal.read_until_quiet(lambda text: "on-first" in text)
        terminal.resize(91, 33)
        terminal.type("sleep 2; echo $LINES $COLUMNS\n")
        # One process, as a Ctrl-C between two commands may stop neither.
        terminal.answer("33 91", "(echo at-$((1 + 1)); exec sleep 500)\n")
        terminal.answer("at-2", "\x03")
        terminal.type("exit 5\n")
        terminal.finish(5)
        assert terminal.echoes

    def sleeps():
        return host.run("pgrep -xf 'sleep 777'", "root", check=False).stdout

    running = project.start("hostler", "shell", "--", "sh", "-c", "echo began; sleep 777")
    running.wait_for("began")
    wait_until(sleeps)
    assert "second line" not in host.run("cat /proc/[0-9]*/cmdline", "root", check=False).stdout
    running.kill()
    wait_until(lambda: not sleeps(), 30)

    hostler(project, "stop", "-y")
    assert "Start it with `hostler start --service chat`" in hostler(project, "shell", code=1).stderr
