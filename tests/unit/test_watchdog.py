"""What a watchdog decides, and what it tells of. The host is a stand-in, and no clock runs."""

import os
import random
import time
from itertools import pairwise

import pytest

from hostler.shared import actions
from unit_support import stand_in_hosts
from unit_support.watchdogs import TIMEOUT, URL, Scene


@pytest.fixture
def scene(tmp_path_factory, monkeypatch):
    return Scene(tmp_path_factory, monkeypatch)


@pytest.mark.parametrize(("every", "failures"), [(60, 3), (10, 3), (60, 1), (30, 2), (300, 5)])
def test_a_wedge_at_any_moment_gets_its_misses_and_then_a_restart_in_time(scene, every, failures):
    scene.deploy(every=every, failures=failures)
    chance = random.Random(every + failures)
    for number, scene.clients in enumerate([None, "steadily", "now and then"] * 2, start=1):
        scene.run(11 * every)
        wedged_at = scene.wedged_at = scene.now + chance.uniform(-every, 0)
        scene.probes.clear()
        while len(scene.restarts) < number:
            assert scene.now < wedged_at + 100 * every
            scene.run(1)
        assert len(scene.probes) == failures and all(b - a > every / 3 for a, b in pairwise(scene.probes))
        # The glance at its clients comes before the first probe.
        assert scene.restarts[-1] - wedged_at <= failures * (every + TIMEOUT) + 2.2
    assert scene.events == ["restarted", "recovered"] * 6


@pytest.mark.parametrize(("clients", "probes"), [(None, 10), ("steadily", 0), ("now and then", 1)])
def test_only_an_idle_server_is_asked(scene, clients, probes):
    scene.deploy()
    scene.clients = clients
    scene.run(600)
    assert (len(scene.probes), scene.events, scene.overview["watchdog"]["state"]) == (probes, [], "ok")


@pytest.mark.parametrize("second", [30, 61, 100, 121, 139])
def test_one_answer_to_a_client_between_the_first_miss_and_the_last_saves_it(scene, second):
    scene.deploy()
    scene.wedged_at, scene.answered_at = 0, [scene.now + second]
    scene.run(1)
    assert scene.restarts == [] and scene.overview["state"] == "running"


def test_one_that_sleeps_is_not_woken(scene):
    scene.deploy()
    scene.is_asleep = True
    scene.run(600)
    assert scene.probes == []


def test_nor_is_one_that_is_put_to_sleep_in_a_probe(scene):
    scene.deploy()
    scene.wedged_at, scene.meanwhile = 0, lambda: setattr(scene, "is_asleep", True)
    scene.run(600)
    assert (len(scene.probes), scene.overview["state"]) == (1, "running")


def test_misses_count_only_in_a_row_and_show_at_once(scene):
    scene.deploy()
    states = []

    def answer_each_third():
        states.append(scene.overview["state"])
        scene.wedged_at = 0 if len(scene.probes) % 3 else None

    scene.meanwhile = answer_each_third
    scene.run(500)
    assert scene.restarts == [] and states[:4] == ["running", "wedged", "wedged", "running"]


@pytest.mark.parametrize(("status", "state"), [(401, "blind"), (404, "blind"), (500, "ok")])
def test_a_refusal_is_no_wedge_and_an_error_is(scene, status, state):
    scene.deploy()
    scene.refusal = status
    scene.run(1)
    assert (scene.overview["watchdog"]["state"], len(scene.restarts)) == (state, int(status == 500))


def test_a_load_is_waited_for_up_to_its_limit(scene, monkeypatch):
    scene.deploy()
    podman = scene.host.module("agent.runtime.podman")
    monkeypatch.setattr(podman, "_start_time", lambda state: podman.time.time() - (scene.now - started))
    scene.host.crash("chat")
    started, scene.is_loaded, scene.wedged_at = scene.now, False, 0
    limit = scene.overview["checks"]["load_timeout"]
    scene.run(limit - 60)
    assert scene.restarts == [] and scene.overview["watchdog"]["detail"] == "It is loading."
    scene.run(120)
    assert len(scene.restarts) == 1


def stop_by_hand(scene):
    scene.host.kill("chat")


def begin_a_switch(scene):
    scene.host.module("agent.switch.journal").save({})


def finish_a_switch(scene):
    scene.host.edit_record(lambda record: record.update(generation=record["generation"] + 1))


def turn_it_off(scene):
    scene.host.call(actions.SET_UP_WATCHDOGS, {"settings": {"host": "a", "services": {}, "hook": None}, "url": None})


@pytest.mark.parametrize("deed", [stop_by_hand, begin_a_switch, finish_a_switch, turn_it_off])
def test_what_happens_in_its_last_probe_keeps_it_from_acting(scene, deed):
    scene.deploy()
    scene.wedged_at = 0
    scene.meanwhile = lambda: len(scene.probes) == 3 and deed(scene)
    scene.run(1)
    assert len(scene.probes) == 3 and scene.restarts == [] and "restarted" not in scene.events


@pytest.mark.parametrize("deed", [stop_by_hand, begin_a_switch])
def test_it_does_not_even_ask_then(scene, deed):
    scene.deploy()
    deed(scene)
    scene.run(600)
    assert scene.probes == [] and scene.overview["watchdog"]["state"] == "waiting"


def test_it_backs_off_from_restarts_that_fail_and_says_so_once(scene):
    scene.deploy()
    scene.wedged_at, scene.host.broken = 0, {"v1"}
    scene.run(3 * 3600)
    minutes = [round((b - a) / 60) for a, b in pairwise(scene.restarts)]
    assert minutes == [6, 12, 24, 48, 60]
    assert scene.events == ["restarted", "failing", *["restarted"] * len(minutes)]
    assert (scene.overview["state"], scene.overview["watchdog"]["state"]) == ("wedged", "failing")
    scene.host.broken = set()
    scene.run(120)
    assert scene.events[-2:] == ["restarted", "recovered"] and scene.overview["state"] == "running"


def test_it_backs_off_from_a_server_that_passes_and_wedges_again_and_again(scene):
    scene.deploy()
    scene.wedged_at, scene.is_incurable = 0, True
    scene.run(1800)
    assert scene.events == ["restarted", "recovered"] * 3 + ["failing"]


def test_what_a_stopped_timer_has_left_is_not_believed_for_long(scene):
    scene.deploy()
    scene.wedged_at, scene.host.broken = 0, {"v1"}
    scene.run(1)
    scene.now += 600
    assert scene.overview["state"] == "running"


def test_a_start_that_systemd_refuses_is_told_of(scene):
    scene.deploy()
    scene.wedged_at, scene.meanwhile = 0, lambda: scene.host.untag("v1")
    scene.run(1)
    assert scene.events == ["restarted", "failing"] and scene.overview["state"] == "down"


def test_a_journal_that_a_full_disk_holds_over_does_not_stop_it(scene):
    scene.deploy()
    journal = scene.host.module("agent.switch.journal")
    journal.save({"id": "1"})
    journal.hold_over({"id": "1"}, {"restore_error": None})
    scene.wedged_at = 0
    scene.run(1)
    assert scene.events == ["restarted", "recovered"]


def test_a_server_that_has_passed_is_back_though_another_is_being_switched(scene, monkeypatch):
    scene.deploy()
    servers = scene.host.module("agent.switch.servers")
    monkeypatch.setattr(servers, "start", lambda server, start=servers.start: (start(server), begin_a_switch(scene)))
    scene.wedged_at = 0
    scene.run(1)
    assert scene.events == ["restarted", "recovered"]


def test_a_rename_can_end_an_incident(scene):
    scene.deploy()
    scene.wedged_at, scene.host.broken = 0, {"v1"}
    scene.run(1)
    scene.project.apply(talk=stand_in_hosts.service("v2", renamed_from="chat"))
    assert (scene.events[-1], scene.messages[-1]["service"]) == ("recovered", "talk")


def test_a_switch_ends_the_incident_and_the_pause(scene):
    scene.deploy()
    scene.wedged_at, scene.host.broken = 0, {"v1"}
    scene.run(1)
    assert "wedged" in scene.deploy("v2")
    assert scene.events == ["restarted", "failing", "recovered"] and scene.overview["state"] == "running"
    scene.wedged_at = 0
    scene.run(1)
    assert len(scene.restarts) == 2


def test_a_server_that_comes_back_without_an_ability_is_kept_and_told_of(scene):
    scene.project.apply(chat=stand_in_hosts.service("v1", watchdog=True, smoke={"require": ["tools"]}))
    scene.every, scene.wedged_at, scene.host.abilities = 60, 0, {"v1": {"tools": "lacking"}}
    scene.run(1)
    assert scene.events == ["restarted", "recovered"] and "It is lacking." in scene.messages[1]["text"]


def test_crashes_are_left_to_systemd_and_a_loop_of_them_is_told_of_once(scene, monkeypatch):
    scene.deploy()
    scene.is_loaded = False
    monkeypatch.setattr(scene.host.module("agent.runtime.podman"), "_start_time", lambda state: time.time())
    for _ in range(5):
        scene.host.crash("chat")
        scene.run(1)
    scene.is_loaded = True
    scene.run(1)
    assert scene.events == ["restarted", "failing", "recovered"] and scene.restarts == []


def test_a_restore_is_posted_and_a_good_switch_is_not(scene):
    scene.deploy()
    scene.deploy("v2")
    scene.host.broken = {"v3"}
    scene.deploy("v3", code=1)
    (message,) = scene.messages
    assert (message["event"], message["host"], message["service"]) == ("restored", "alpha", "chat")
    assert message["release"] == scene.host.record()["release"] and "It answers wrongly." in message["text"]
    scene.host.broken = {"v2", "v3"}
    scene.deploy("v3", code=4)
    assert scene.events == ["restored", "failing"] and "its last line" not in str(scene.messages)


def test_on_a_full_disk_it_still_restarts_and_tells_once(scene, monkeypatch):
    scene.deploy()
    disk, state = scene.host.module("shared.disk"), scene.host.module("agent.state.layout").STATE
    write = disk.write
    monkeypatch.setattr(disk, "write", lambda path, *rest: write("/dev/full/x" if state in path else path, *rest))
    scene.wedged_at, scene.host.broken = 0, {"v1"}
    scene.run(300)
    assert scene.events == ["restarted", "failing"]


def test_its_entries_are_in_the_history_and_change_no_record(scene):
    scene.deploy()
    scene.deploy("v2")
    before = scene.host.record()
    scene.wedged_at = 0
    scene.run(1)
    restart, recovery = scene.host.call(actions.READ_HISTORY, ["chat"])["chat"]["incidents"]
    assert (restart["log"], recovery["outcome"]) == (["its last line"], "recovered") and scene.host.record() == before
    scene.project.run("rollback")
    assert scene.host.serving == {"chat": "v1"} and scene.overview["watchdog"]


def test_its_mark_outlasts_the_switch_of_another_service_but_not_of_its_own(scene, monkeypatch):
    rotation = scene.host.module("agent.runtime.rotation")
    monkeypatch.setattr(rotation, "is_asked", lambda: True)
    rotation.keep_out("chat")
    rotation.take_out(["other"])
    rotation.let_in("other")
    assert sorted(os.listdir(rotation._OUT)) == ["chat", "other"]
    rotation.put_back()
    assert os.listdir(rotation._OUT) == ["chat"]
    rotation.take_out(["chat"])
    rotation.put_back()
    assert os.listdir(rotation._OUT) == []


def test_the_old_names_watchdog_stays_until_a_rename_has_passed(scene):
    scene.deploy()
    scene.host.broken = {"v2"}
    renamed = stand_in_hosts.service("v2", watchdog=True, renamed_from="chat")
    scene.project.apply(talk=renamed, code=1)
    assert "hostler-watchdog-chat.timer" in scene.host.timers
    scene.host.broken = set()
    scene.project.apply(talk=renamed)
    assert scene.host.timers == {"hostler-watchdog-talk.timer"}


def test_a_service_that_is_not_selected_keeps_its_watchdog(scene):
    other = stand_in_hosts.service("v1", port=8001)
    scene.project.apply(chat=stand_in_hosts.service("v1", watchdog=True), other=other)
    scene.project.apply("--service", "other", chat=stand_in_hosts.service("v1"), other={**other, "watchdog": True})
    assert scene.host.timers == {"hostler-watchdog-chat.timer", "hostler-watchdog-other.timer"}
    assert scene.host.events == []


def test_the_hooks_url_is_one_podman_secret_that_no_tidying_removes(scene, monkeypatch):
    scene.deploy()
    monkeypatch.setenv("HOOK", f"{URL}-2")
    assert URL not in scene.deploy("v2")
    assert [each["SecretData"] for each in scene.host.secrets.values()] == [f"{URL}-2"]


@pytest.mark.parametrize("value", ["hooks.invalid/x", "ftp://hook.invalid", "https://", "http://a:x/", "http://a/b c"])
def test_a_value_that_is_no_url_is_refused_and_not_shown(scene, monkeypatch, value):
    monkeypatch.setenv("HOOK", value)
    said = scene.deploy(code=2)
    assert "notify: its value is no URL" in said and "invalid" not in said and scene.host.serving == {}


@pytest.mark.parametrize(("other_port", "limit"), [(8001, 0), (8000, None)], ids=["apart", "in one switch"])
def test_a_wedged_server_is_not_drained_but_one_that_stops_with_it_is(scene, monkeypatch, other_port, limit):
    chat = stand_in_hosts.service("v1", watchdog=True)
    scene.project.apply(chat=chat, other=stand_in_hosts.service("o1", port=8001))
    scene.every, scene.wedged_at, scene.host.broken = 60, 0, {"v1"}
    scene.run(1)
    limits, draining = {}, scene.host.module("agent.switch.draining")
    monkeypatch.setattr(
        draining, "clear", lambda switch, *_: limits.update(dict.fromkeys(switch["records"], switch.get("drain")))
    )
    scene.project.apply(
        chat=stand_in_hosts.service("v2", port=8000 + 8001 - other_port),
        other=stand_in_hosts.service("o2", port=other_port),
    )
    assert limits == {"chat": limit, "other": None}
