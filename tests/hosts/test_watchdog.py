"""The watchdog and the hook, with a stand-in engine. tests/real_engines has real llama.cpp."""

import json
import time

import pytest

from driving import answer, container_id, edition, serving, wait_until
from driving.clients import clients
from driving.faults import STATE
from driving.gateways import CLIENT_KEY, declare, gateway
from driving.servers import QUESTION, get
from driving.watchdogs import DETECTION, EVERY, FAILURES, TIMEOUT, WATCHED, await_healing, hang, incidents, row
from lab import released

KEY = "the-engines-own-key"
FAULTS = {"Container": {"Volume": "/srv/faults:/faults:ro"}}


def systemctl(host, words):
    return host.run(f"systemctl {'' if host.user == 'root' else '--user '}{words}").stdout.strip()


def watched(project, host, hook, **keys):
    project.use(host)
    hook.declare(project)
    project.services = {"chat": edition("1", **{**WATCHED, **keys})}
    project.apply()


def notes(host):
    """Read from outside, so that no controller takes part."""
    runtime = "/run" if host.user == "root" else "/run/user/*"
    found = host.run(f"cat {runtime}/hostler/watchdog/notes/chat.json", "root", check=False).stdout
    return json.loads(found)["data"] if found else {"state": None}


def await_state(host, state):
    wait_until(lambda: time.sleep(0.3) or notes(host)["state"] == state, what=f"the watchdog to be {state}")


def test_it_is_turned_on_with_no_restart_heals_a_hang_and_is_turned_off(project, new_host, hook):
    host = new_host()
    project.use(host)
    project.env["CHAT_KEY"] = KEY
    project.services = {"chat": edition("1", smoke=WATCHED["smoke"], api_key={"env": "CHAT_KEY"})}
    project.apply()
    before = container_id(host)
    project.services["chat"]["watchdog"] = {"every": 1}
    hook.declare(project)
    assert "watchdog-changed" in project.apply(door="pyinfra").text
    assert container_id(host) == before

    host.run(f"podman exec chat sh -c 'echo last words, with {KEY} >/proc/1/fd/1'")
    await_healing(host, hook, lambda: hang(host), KEY)
    assert hook.messages[0]["text"].startswith("alpha: chat is being restarted by its watchdog.")
    restart, recovery = incidents(project, host)
    assert "last words, with [secret]" in restart["log"] and "Paris" in recovery["figures"]["answer"]
    assert project.kinds() == {"watchdog-restarted"}
    traces = f"grep -rlF {hook.token} /home/op /run/user; journalctl | grep -F {hook.token}; true"
    assert host.run(traces, "root").stdout == ""

    project.services["chat"]["watchdog"], project.settings = False, {}
    project.apply()
    left = host.run(f"find .config {STATE['op']} -name '*watchdog*'; podman secret ls -n | grep notify; true")
    assert left.stdout == "" and "watchdog" not in systemctl(host, "list-timers --all")


@pytest.mark.long
@pytest.mark.parametrize("user", ["op", "root"])
def test_a_hang_behind_a_healthy_health_page_is_healed_in_time_also_after_a_reboot(project, new_host, hook, user):
    host = new_host(user=user)
    watched(project, host, hook)

    def wedge():
        hang(host)
        assert get(host, "/health") == {"status": "ok"}

    for is_rebooted in (False, True):
        if is_rebooted:
            host.reboot()
        await_state(host, "ok")
        detection, restart = await_healing(host, hook, wedge)
        print(f"{user}: restarted after {detection:.1f} s of at most {DETECTION}, answering {restart:.1f} s later")
        assert detection < DETECTION
    assert row(project, host)["watchdog"]["restarts"] == 2


@pytest.mark.long
@pytest.mark.parametrize("user", ["op", "root"])
def test_a_saturated_server_is_neither_restarted_nor_asked(project, new_host, hook, user):
    host = new_host(user=user)
    watched(project, host, hook, listen="0.0.0.0", env={"STANDIN_SLOTS": 1, "STANDIN_TOKEN_SECONDS": 0.1})
    before = container_id(host)

    def answered():
        return host.run("podman logs chat 2>&1 | grep -c 'POST /v1/chat'").stdout

    with clients(host.address, 8000, stream=True, max_tokens=7000):
        time.sleep(2 * EVERY)
        at_first = answered()
        time.sleep(5 * DETECTION)
    systemctl(host, "stop hostler-watchdog-chat.timer")
    time.sleep(TIMEOUT)  # A request that had queued would be answered now.
    assert int(answered()) <= int(at_first) + 1
    assert project.kinds(code=3) == {"watchdog-damaged"}
    project.apply()
    # With no stream and no counters, an answer's end is the only sign, and it is rarer than `smoke.timeout`.
    with clients(host.address, 8000, count=8, max_tokens=int(1.5 * TIMEOUT / 0.1)):
        time.sleep(5 * DETECTION)
    assert container_id(host) == before and hook.events == []


@pytest.mark.long
def test_it_backs_off_and_keeps_the_server_out_of_the_gateway_until_it_passes(project, new_host, hook):
    host = new_host()
    host.write("/srv/faults/mode", "", user="root")
    declare(project, host, gateway=gateway(project, host))
    watched(project, host, hook, unit=FAULTS)

    def through_gateway():
        options = f"--oauth2-bearer {CLIENT_KEY} --json '{json.dumps({**QUESTION, 'model': 'chat'})}'"
        return host.run(f"curl -so /dev/null -w '%{{http_code}}' {options} 127.0.0.1:4000/v1/chat/completions").stdout

    assert through_gateway() == "200"
    host.write("/srv/faults/mode", "hang", user="root")
    hook.await_events("restarted", "failing")
    assert "A restart did not help." in hook.messages[1]["text"]
    assert row(project, host)["state"] == "wedged" and "wedged" in project.kinds(code=3)
    assert "keeps failing" in project.hostler("status").stdout

    # One token would do for a probe. What has failed its proof has to pass all of it.
    host.write("/srv/faults/mode", "wrong-answer", user="root")
    hook.await_events("restarted", "failing", "restarted")
    assert hook.messages[2]["time"] - hook.messages[1]["time"] > 2 * EVERY * FAILURES - 1
    await_state(host, "failing")
    project.apply("--service", "gateway", "--data", "gateway.hold=1s")
    assert through_gateway() == "503" and answer(host)

    host.write("/srv/faults/mode", "", user="root")
    hook.await_events("restarted", "failing", "restarted", "recovered")
    wait_until(lambda: through_gateway() == "200")
    assert [each["outcome"] for each in incidents(project, host)] == hook.events


@pytest.mark.long
def test_it_leaves_a_load_a_switch_and_a_stop_alone(project, new_host, hook):
    host, quick = new_host(), {"watchdog": {"every": 1, "failures": 1}}
    watched(project, host, hook, **quick, env={"STANDIN_LOAD_SECONDS": 15})
    project.services["chat"]["env"]["EDITION"] = "2"
    project.apply()
    systemctl(host, "restart chat")
    await_state(host, "waiting")
    await_state(host, "ok")

    hang(host)
    systemctl(host, "stop chat")
    time.sleep(3 * TIMEOUT)
    assert container_id(host) == ""
    project.services["chat"]["state"] = "stopped"
    project.apply()
    host.reboot()
    await_state(host, "waiting")
    assert container_id(host) == "" and hook.events == [] and project.kinds() == set()


@pytest.mark.long
def test_an_apply_takes_over_from_a_restart_and_a_killed_round_is_finished(project, new_host, hook):
    host = new_host()
    watched(project, host, hook, env={"STANDIN_LOAD_SECONDS": 1})
    host.run("podman pause chat")
    # Its stop hangs, so that the round can be killed before the start.
    host.write(
        "/usr/local/bin/systemctl",
        '#!/bin/sh\n/usr/bin/systemctl "$@" || exit\n[ "$2" = stop ] && rm /tmp/once 2>/dev/null && kill -9 $PPID\n:\n',
        0o755,
        "root",
    )
    host.run("touch /tmp/once")
    hook.await_events("restarted", "recovered")
    assert serving(host) == "1" and host.run("ls /tmp/once", check=False).returncode

    project.services["chat"]["env"]["STANDIN_LOAD_SECONDS"] = 60
    project.apply()
    hang(host)
    hook.await_events("restarted", "recovered", "restarted")
    assert row(project, host)["state"] == "restarting"
    project.services["chat"]["env"] = {"EDITION": "2"}
    project.apply()
    hook.await_events("restarted", "recovered", "restarted", "recovered")
    assert "after the apply" in hook.messages[-1]["text"]
    await_state(host, "ok")
    assert serving(host) == "2" and len(hook.events) == 4


@pytest.mark.long
def test_the_hook_hears_of_a_restore_and_of_crashes_once_even_if_it_was_down(project, new_host, hook):
    host = new_host(user="root")
    host.write("/srv/faults/mode", "", user="root")
    watched(project, host, hook, unit=FAULTS, watchdog={"every": 1})
    good, hook.status = project.services["chat"], 503
    project.services["chat"] = edition("2", "crash", **WATCHED)
    assert "Restored and answering" in project.apply(code=1).text
    project.services["chat"] = good
    project.apply()
    assert project.kinds() == {"notify-failing"} and hook.events == []
    hook.status = 200
    hook.await_events("restored")
    assert "Its container exited" in hook.messages[0]["text"] and project.kinds() == set()

    host.run("podman kill chat")
    hook.await_events("restored", "restarted", "recovered")
    host.write("/srv/faults/mode", "crash", user="root")
    wait_until(lambda: int(systemctl(host, "show -P NRestarts chat")) >= 4)
    host.write("/srv/faults/mode", "", user="root")
    hook.await_events("restored", "restarted", "recovered", "restarted", "failing", "recovered")


@pytest.mark.long
def test_a_watchdog_follows_a_rename_and_its_rollback(project, new_host, hook):
    host = new_host()
    watched(project, host, hook)
    project.services = {"talk": {**project.services["chat"], "renamed_from": "chat"}}
    project.apply()
    assert "watchdog-chat" not in systemctl(host, "list-timers --all") and project.kinds() == set()
    project.hostler("rollback", "-y")
    await_healing(host, hook, lambda: hang(host))
    assert len(incidents(project, host, "talk")) == 2


@pytest.mark.long
@pytest.mark.parametrize("commit", released.RELEASED)
def test_it_heals_a_server_that_a_released_hostler_started(project, new_host, hook, commit):
    host, today = new_host(), project.env
    project.use(host)
    project.services = {"chat": edition("1", smoke=WATCHED["smoke"])}
    project.env = {**today, "PYTHONPATH": str(released.installed(commit))}
    project.apply()
    before, project.env = container_id(host), today
    watched(project, host, hook)
    assert container_id(host) == before
    await_healing(host, hook, lambda: hang(host))
    assert project.kinds() == {"upgrade-waiting", "watchdog-restarted"}
