"""`hostler status`, `logs` and `smoke` on a host."""

import re
import signal

import pytest

from driving import standin_service, wait_until
from driving.project import INVENTORY

KEY = "k3y-0f-the-daily-kind"
LISTENING = "listening on 0.0.0.0:8000"


def states(project, **expected):
    return project.hostler("status", "--json", **expected).json["hosts"]["alpha"]["services"]


def test_a_day_with_a_rootless_service_that_crashes(project, new_host):
    host = new_host()
    project.use(host)
    project.env["CHAT_KEY"] = KEY
    host.write("faults/mode", "")
    project.services = {
        "chat": standin_service(
            api_key={"env": "CHAT_KEY"},
            unit={
                "Container": {"Volume": ["/home/op/faults:/faults:ro"]},
                "Service": {"RestartSec": 1},
                "Unit": {"StartLimitBurst": 4},
            },
        )
    }
    project.apply()
    del project.env["CHAT_KEY"]  # Only the host knows it now.
    project.write(INVENTORY, f"gpu = [('beta', {{'ssh_hostname': '{host.address}', 'ssh_port': 9}}), 'alpha']")

    commands = host.ssh_commands()
    table = project.hostler("status", code=1)
    assert host.ssh_commands() - commands == 1
    assert re.search(r"beta .* unreachable.*\nalpha +chat +running +\d+ s +0 +[\d.]+ MiB( +-){4}\n", table.stdout)
    assert re.search(r"\n  http://127.0.0.1:8000/v1 \(its host only\)  edition \w+  release ", table.stdout)
    assert table.stderr.startswith("beta: ") and "alpha" not in table.stderr
    project.use(host)
    trial = project.hostler("smoke", "--json").json["hosts"]["alpha"]["services"]["chat"]
    assert trial["result"] == "passed" and "Paris" in trial["figures"]["answer"]

    following = project.start("hostler", "logs", INVENTORY, "-f")
    following.wait_for(LISTENING)
    shout = r"printf 'key %s \033]0;title\007 end\n' $API_KEY >/proc/1/fd/1"
    host.run("podman exec -i chat sh", input=shout)
    following.wait_for(r"alpha chat | key [secret] \x1b]0;title\x07 end")
    host.run("podman kill chat")
    wait_until(lambda: following.text.count(LISTENING) == 2, what="the next container's lines")
    following.process.send_signal(signal.SIGINT)
    following.finish(130)
    wait_until(lambda: host.run("pgrep -x journalctl", "root", check=False).returncode, what="journalctl to end")

    host.write("faults/mode", "garbage")
    assert "alpha: chat: " in project.hostler("smoke", code=1).stderr
    host.write("faults/mode", "crash")
    host.run("podman kill chat")
    wait_until(lambda: host.run("systemctl --user is-failed chat", check=False).returncode == 0, what="the start limit")
    crashed = states(project)["chat"]
    assert (crashed["state"], crashed["uptime_seconds"], crashed["memory_bytes"]) == ("failed", None, None)
    assert crashed["restarts"] > 1
    past = project.hostler("logs", "-n", "500").text
    assert "alpha chat | error: cudaMalloc failed" in past and "[secret]" in past
    assert KEY not in past and "\x1b" not in past
    assert len(project.hostler("logs", "-n", "2").stdout.splitlines()) == 2


@pytest.mark.long
def test_rootful_through_sudo_with_a_log_file_and_no_podman_socket(project, new_host):
    host = new_host()
    project.use(host)
    project.settings = {"rootful": True}
    unit = {"Container": {"LogDriver": "k8s-file"}, "Service": {"RestartSec": 1}}
    project.services = {"chat": standin_service(unit=unit)}
    project.apply()
    host.run("systemctl stop podman.socket podman.service", "root")
    project.services["next"] = standin_service(port=8001)

    done = project.hostler("status", "--json")
    found = done.json["hosts"]["alpha"]["services"]
    assert (found["chat"]["state"], found["next"]["state"], done.stderr) == ("running", "not deployed", "")
    assert 1 << 20 < found["chat"]["memory_bytes"] < 100 << 20
    last = project.hostler("logs", "-n", "1", "--service", "chat").text
    assert re.fullmatch(r'alpha chat \| .*"GET /.*\n', last)
    fact = project.run("pyinfra", INVENTORY, "fact", "hostler.facts.Services", "--sudo").text
    assert '"answers": true' in fact and found["chat"]["release"] in fact

    following = project.start("hostler", "logs", INVENTORY, "-f")
    following.wait_for(LISTENING)
    host.run("systemctl restart chat", "root")
    wait_until(lambda: following.text.count(LISTENING) == 2, what="the next container's lines")
    following.kill()
    leftovers = "pgrep -f 'podman.* syste[m] '; pgrep -x journalctl; ls -d /run/hostler-*/podman.sock"
    wait_until(lambda: not host.run(leftovers, "root", check=False).stdout, what="the private API to end")
