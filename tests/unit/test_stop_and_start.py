"""`stop`, `start` and `swap`, and what other commands and the host's timer make of them."""

import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from hostler.errors import HostlerError
from hostler.shared import actions
from unit_support.stand_in_hosts import Project, service

CHAT, CODER = service("v1"), service("c1", state="stopped")
STOP, START = ("stop", "--service", "chat"), ("start", "--service", "chat")
SWAP, SWAP_BACK = ("swap", "--stop", "chat", "--start", "coder"), ("swap", "--stop", "coder", "--start", "chat")


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    """chat runs, and coder is declared stopped on the same port."""
    project = Project(tmp_path_factory, monkeypatch)
    monkeypatch.setenv("HOOK", "https://hook.invalid/1")
    project.settings["notify"] = {"env": "HOOK"}
    project.apply(chat=CHAT, coder=CODER)
    return project


@pytest.fixture
def host(project):
    return project.host


@pytest.fixture
def timer_fires(host, monkeypatch):
    def fire(after):
        clock = SimpleNamespace(time=lambda: time.time() + after)
        monkeypatch.setattr(host.module("agent.switch.resuming"), "time", clock)
        host.events.clear()
        host.call(actions.RESUME, "resume")

    return fire


def timer_files(host):
    layout = host.module("agent.state.layout")
    return [*Path(layout.UNITS).rglob("hostler-resume*"), *Path(layout.STATE).glob("resume.py")]


def events(host):
    outbox, documents = host.module("agent.runtime.outbox"), host.module("shared.documents")
    return [documents.load(f"{outbox.FOLDER}/{name}")["event"] for name in outbox.waiting()]


def test_a_stop_outlasts_applies_and_restarts_until_a_start_proves_the_server(project, host):
    project.run(*STOP)
    assert host.record()["state"] == "stopped" and "stopped already" in project.run(*STOP)
    assert "[Install]" not in Path(host.module("agent.state.layout").unit_file("chat")).read_text()
    for command in ("apply", "restart"):
        assert "chat: left as it is: stopped by" in project.run(command) and not host.serving
    project.run(*START)
    assert host.events == ["start chat v1", "prove chat v1"] and "interim" not in host.record()
    assert [each["action"] for each in host.history()] == ["apply", "stop", "start"]
    assert "runs already" in project.run(*START) and "No drift" in project.run("apply")


def test_they_read_no_secret(project, host, monkeypatch):
    monkeypatch.setenv("KEY", "one")
    project.apply(chat=service("v1", secrets={"KEY": {"env": "KEY"}}))
    (file := project.root / "group_data/all.yaml").write_text(
        file.read_text().replace('{"env": "KEY"}', '{"command": ["pass", "key"]}')
    )
    project.run(*STOP)  # Any program fails the test.
    project.run(*START)
    assert host.serving == {"chat": "v1"}


def test_a_start_that_fails_leaves_the_stop_as_it_was(project, host):
    project.run(*STOP, "--for", "1h")
    before, host.broken = host.record()["interim"], {"v1"}
    assert "It was stopped again" in project.run(*START, code=1)
    assert not host.serving and host.record()["interim"] == before and host.timers


def test_a_start_starts_what_was_stopped_by_hand(project, host):
    host.kill("chat")
    project.run("start")
    assert host.serving == {"chat": "v1"}


def test_a_change_waits_for_a_server_to_go_back_to(project, host, timer_fires):
    project.run(*STOP, "--for", "1h")
    host.broken = {"v2"}
    assert "the change waits" in project.apply(chat=service("v2"), coder=CODER) and not host.events
    timer_fires(3601)
    assert host.serving == {"chat": "v1"}
    assert "Restored and answering" in project.run("apply", code=1)


def test_resume_starts_it_with_the_change(project, host):
    project.run(*STOP, "--for", "1h")
    host.broken = {"v1"}
    project.apply(chat=service("v2"), coder=CODER)
    assert "`hostler apply --resume` starts it with that" in project.run(*START, code=1)
    project.run("apply", "--resume")
    assert host.serving == {"chat": "v2"} and not timer_files(host)


def test_an_apply_mends_the_files_of_the_release_that_it_has(project, host):
    project.run(*STOP, "--for", "1h")
    before = host.record()
    (unit := Path(host.module("agent.state.layout").unit_file("chat"))).unlink()
    project.apply(chat=service("v2"), coder=CODER)
    assert "localhost/v2" not in unit.read_text() and not host.serving
    assert (host.record()["release"], host.record()["interim"]) == (before["release"], before["interim"])


def test_the_timer_starts_it_only_once_the_latest_deadline_has_come(project, host, timer_fires):
    project.run(*STOP, "--for", "1h")
    project.run(*STOP, "--for", "2h")
    timer_fires(3700)
    assert not host.serving and host.timers == {"hostler-resume.timer"}
    timer_fires(7300)
    assert host.events == ["start chat v1", "prove chat v1"] and host.history()[-1]["action"] == "resume"
    assert not (timer_files(host) or host.timers or events(host)) and "No drift" in project.run("apply")


@pytest.mark.parametrize("ending", [STOP, START, {"state": "absent"}, {**CHAT, "state": "stopped"}])
def test_no_timer_is_left(project, host, ending):
    project.run(*STOP, "--for", "1h")
    assert len(timer_files(host)) == 4
    project.apply(chat=ending, coder=CODER) if isinstance(ending, dict) else project.run(*ending)
    assert not (timer_files(host) or host.timers) and ("interim" in host.record()) == (ending == STOP)


def test_a_timed_start_that_fails_is_told_and_is_drift(project, host, timer_fires):
    project.run(*STOP, "--for", "1h")
    host.broken = {"v1"}
    timer_fires(3601)
    assert not (host.serving or timer_files(host)) and events(host) == ["failing"]
    host.broken = set()
    assert " [resume-failed]\n" in project.run("apply")
    assert host.serving == {"chat": "v1"} and events(host) == ["failing", "recovered"]


def test_a_timed_start_that_is_refused_is_tried_again(project, host, timer_fires):
    project.run(*STOP, "--for", "1h")
    host.run_own_unit("experiment", "e1")
    for _ in range(2):
        with pytest.raises(HostlerError, match="chat cannot start yet"):
            timer_fires(3601)
    assert events(host) == ["failing"] and "port 8000" in host.record()["interim"]["error"]
    host.kill("experiment")
    timer_fires(3601)
    assert host.serving == {"chat": "v1"} and events(host) == ["failing", "recovered"]


def test_a_rollback_changes_what_the_timer_starts(project, host, timer_fires):
    project.apply(chat=service("v2"), coder=CODER)
    second = host.record()["release"]
    project.run(*STOP, "--for", "1h")
    assert "left as it is" in project.run("rollback", "--service", "chat") and not host.serving
    assert "no timer may start it" in project.run("rollback", "--service", "chat", "--to", second, code=1)
    timer_fires(3601)
    assert host.serving == {"chat": "v1"}


def test_a_rollback_does_not_start_a_hand_written_unit_on_a_freed_gpu(tmp_path_factory, monkeypatch):
    project = Project(tmp_path_factory, monkeypatch)
    project.host.run_own_unit("chat", "old")
    project.apply(chat=CHAT)
    project.run("stop")
    assert "hostler start --service chat" in project.run("rollback", code=2) and not project.host.serving


def test_a_rename_waits_too(project, host):
    project.run(*STOP, "--for", "1h")
    assert "takes the place of chat" in project.apply(talk={**CHAT, "renamed_from": "chat"}, coder=CODER)
    assert not host.serving
    assert "`hostler apply` brings that in" in project.run("start", "--service", "talk")
    assert host.serving == {"chat": "v1"} and not timer_files(host)
    project.run("apply")
    assert host.serving == {"talk": "v1"}


def test_a_swap_is_one_switch_that_an_apply_keeps_and_swapping_back_ends(project, host):
    project.run(*SWAP)
    assert host.events == ["stop chat v1", "start coder c1", "prove coder c1"]
    assert host.history()[-1]["switch"] == host.history("coder")[-1]["switch"]
    assert "No drift" in project.run("apply") and "Nothing was changed" in project.run(*SWAP)
    project.apply(chat=CHAT, coder=service("c2", state="stopped"))
    assert host.serving == {"coder": "c2"}
    assert "hostler swap --stop coder --start chat" in project.run(*START, code=2)
    project.run(*SWAP_BACK)
    assert host.serving == {"chat": "v1"} and "note: " not in project.run("apply")


def test_a_swap_that_fails_brings_the_first_back(project, host):
    host.broken = {"c1"}
    assert "Restored and answering: chat" in project.run(*SWAP, "--for", "1h", code=1)
    assert host.serving == {"chat": "v1"} and "interim" not in host.record() and not timer_files(host)


def test_a_swap_that_fails_from_the_controller_is_taken_back(project, host, monkeypatch):
    def refuse(*_):
        raise HostlerError("No answer.")

    monkeypatch.setattr("hostler.remote.http.check_server", refuse)
    project.run(*SWAP, "--for", "1h", code=1)
    assert host.serving == {"chat": "v1"} and not timer_files(host)


def test_the_timer_swaps_back_also_after_a_further_swap(project, host, timer_fires):
    project.apply(chat=CHAT, coder=CODER, third=service("t1", state="stopped"))
    project.run(*SWAP, "--for", "1h")
    project.run("swap", "--stop", "coder", "--start", "third")
    timer_fires(3601)
    assert host.events == ["stop third t1", "start chat v1", "prove chat v1"]
    assert not any("interim" in host.record(name) for name in ("chat", "coder", "third"))


def test_a_swap_back_that_fails_keeps_the_second_until_an_apply(project, host, timer_fires):
    project.run(*SWAP, "--for", "1h")
    host.broken = {"v1"}
    timer_fires(3601)
    assert host.serving == {"coder": "c1"}
    project.apply(chat=service("v2"), coder=CODER)
    assert host.serving == {"chat": "v2"}


def test_a_config_that_follows_a_swap_restarts_nothing(project, host):
    project.run(*SWAP, "--for", "1h")
    project.apply(chat={**CHAT, "state": "stopped"}, coder=service("c1"))
    assert not (host.events or timer_files(host)) and "note: " not in project.run("apply")


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ((*STOP, "--for", "soon"), 2, "must be a time"),
        ((*STOP, "--for", "0"), 2, "between a second and a year"),
        (("stop", "--service", "coder", "--for", "1h"), 2, "Leave out --for"),
        (("stop", "--service", "chta"), 2, "chat"),
        (("start", "--service", "coder"), 1, "cannot listen on"),
        (("swap", "--stop", "chat", "--start", "chat"), 2, "hostler restart"),
        ((*SWAP, "--service", "chat"), 2, "Leave out --service"),
    ],
)
def test_bad_input_changes_nothing(project, host, words, code, message):
    assert message in project.run(*words, code=code) and not host.events


def test_every_replica_behind_a_proxy_stops_with_the_hooks_around_it(tmp_path_factory, monkeypatch):
    project, hooks = Project(tmp_path_factory, monkeypatch, names=("alpha", "beta")), []

    def run(argv, env, **how):
        hooks.append(f"{argv[-1]} {env['HOSTLER_HOST']} {env['HOSTLER_SERVICES']}")
        return SimpleNamespace(returncode=0, stdout=b"")

    monkeypatch.setattr("hostler.run.rollout.hooks.subprocess.run", run)
    project.settings["rollout"] = {"before": "out", "after": "in"}
    project.apply(chat=service("v1", drain=0))
    hooks.clear()
    project.run(*STOP)
    assert hooks == ["out alpha chat", "in alpha chat", "out beta chat", "in beta chat"]
    project.run(*START, "--limit", "beta")
    project.apply(chat=service("v2", drain=0))
    assert [each.serving for each in project.hosts.values()] == [{}, {"chat": "v2"}]


@pytest.mark.parametrize("selected", ["chat", "coder"])
def test_an_apply_does_not_end_half_a_swap(project, host, selected):
    project.run(*SWAP)
    assert "both change together" in project.run("apply", "--resume", "--service", selected, code=1)
    assert host.serving == {"coder": "c1"}


def test_a_swap_for_a_time_needs_a_service_that_the_timer_would_stop(project, host):
    project.apply(chat=CHAT, coder=service("c1", port=8001))
    project.run("stop", "--service", "coder")
    assert "timer would not stop it" in project.run(*SWAP, "--for", "1h", code=2) and not host.events


def test_a_timed_start_that_takes_the_host_down_twice_is_given_up(project, host, timer_fires, monkeypatch):
    project.run(*STOP, "--for", "1h")
    with monkeypatch.context() as cut:
        cut.setattr(host.module("agent.switch.proving").Trial, "prove", mock.Mock(side_effect=KeyboardInterrupt))
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                timer_fires(3601)
    timer_fires(3601)
    assert "start chat v1" not in host.events and not (host.serving or timer_files(host))
    assert "cut off 2 times" in host.record()["interim"]["error"]


def test_a_timed_start_that_cannot_be_finished_is_finished_by_the_next_try(project, host, timer_fires, monkeypatch):
    project.run(*STOP, "--for", "1h")
    with monkeypatch.context() as full:
        full.setattr(host.module("agent.switch.commit"), "_hand_over", mock.Mock(side_effect=OSError("No space")))
        with pytest.raises(HostlerError, match="cannot be finished yet"):
            timer_fires(3601)
    timer_fires(3601)
    assert host.serving == {"chat": "v1"} and host.module("agent.switch.journal").unfinished() is None


def test_a_swap_back_that_fails_at_boot_starts_the_second_though_it_had_not_started_yet(project, host, timer_fires):
    project.run(*SWAP, "--for", "1h")
    host.kill("coder")
    host.broken = {"v1"}
    timer_fires(3601)
    assert host.serving == {"coder": "c1"}
