"""`hostler bench` and what it keeps, on stand-in hosts. The load test itself is a stand-in here."""

import itertools
import json
import os
import re

import pytest
from click.testing import CliRunner

from hostler.cli import main
from unit_support import plans
from unit_support.stand_in_hosts import Project, service
from unit_support.watchdogs import Scene


class Bench:
    def __init__(self, project, monkeypatch):
        self.project, self.host = project, project.host
        self.speed, self.point, self.meanwhile = 50.0, {}, lambda progress: None
        self._times = itertools.count(1_800_000_000)
        for host in project.hosts.values():
            monkeypatch.setattr(host.module("agent.measuring.load_test"), "run", self._measure)
        self.store = self.host.module("agent.state.measurements")

    def _measure(self, checks, gpus, workload, progress):
        self.meanwhile(progress)
        load = workload["load"]
        point = {
            "prompt_tokens": next(iter(load["prompt_tokens"]), None),
            "concurrency": load["concurrency"][0],
            "requests": 12,
            "errors": 0,
            "first_error": None,
            "figures": {"decode_tokens_per_second": self.speed, "first_token_seconds": 0.25},
            "spread": {"decode_tokens_per_second": [self.speed * 0.98, self.speed * 1.02]},
            **self.point,
        }
        found = {"peak_vram": {"0000:03:00.0": 3 << 30}, "answers": [], "notes": []}
        return {"time": next(self._times), "load": load, "points": [point], **found}

    def run(self, *words, command="bench", code=0):
        with plans.compiling_once():
            result = CliRunner().invoke(main, [command, "hosts.py", *words])
        assert result.exit_code == code and "Unexpected error" not in result.output, result.output
        return result

    def report(self, *words, name="chat", code=0):
        return json.loads(self.run("--json", *words, code=code).stdout)["hosts"]["alpha"]["services"][name]

    def kept(self, name="chat"):
        found = json.loads(self.run("--json", command="history").stdout)["hosts"]["alpha"]["measurements"]
        return [each["release"] for each in found.get(name, [])]


@pytest.fixture
def bench(tmp_path_factory, monkeypatch):
    bench = Bench(Project(tmp_path_factory, monkeypatch), monkeypatch)
    bench.project.apply(chat=service("v1"))
    return bench


def test_the_previous_measurement_of_the_same_work_is_beside_the_new_one(bench):
    first = bench.host.record()["release"]
    assert bench.report()["previous"] is None
    assert bench.report("--output-tokens", "9")["previous"] is None
    bench.project.apply(chat=service("v2"))
    bench.speed = 60
    text = bench.run("--service", "chat").stdout
    assert re.search(r"\n128 +1 +12 +0 +- +60 ±2%\* +- +250 ms .*\n +before +12 +0 +- +50 ±2% ", text), text
    assert f"Before: release {first}" in text and "Peak VRAM: 3.0 GiB on 0000:03:00.0" in text
    bench.speed = 61
    assert "61 ±2% " in bench.run().stdout


def test_results_stay_with_their_releases_through_a_rollback(bench):
    first = bench.report()["measurement"]["release"]
    bench.project.apply(chat=service("v2"))
    second = bench.report()["measurement"]["release"]
    bench.project.run("rollback")
    assert bench.kept() == [first, second] and first == bench.host.record()["release"] != second
    assert re.search(rf"chat: measurements\n.*\n.*{first} +128 +1 +12 .* 50 ±2%", bench.run(command="history").stdout)


def test_they_follow_a_rename_and_its_rollback(bench):
    release = bench.report()["measurement"]["release"]
    bench.project.apply(talk=service("v1", renamed_from="chat"))
    assert (bench.kept("talk"), bench.kept("chat")) == ([release], [])
    assert bench.report(name="talk")["previous"]["release"] == release
    bench.project.run("rollback")
    assert bench.report(name="talk")["measurement"]["release"] == release
    assert len(bench.store.read("chat")) == len(bench.kept("talk")) == 3


def test_they_go_with_the_service(bench):
    bench.report()
    bench.project.apply(chat=service("v1", state="stopped"))
    assert len(bench.kept()) == 1
    bench.project.apply(chat=service("v1", state="absent"))
    assert bench.store.read("chat") == []


@pytest.mark.parametrize(("notes", "left"), [([], 100), (["x" * 100_000], 4)])
def test_the_oldest_make_room(bench, notes, left):
    measurement = {**bench.report()["measurement"], "notes": notes}
    for number in range(left + 3):
        bench.store.keep("chat", f"r{number}", measurement)
    assert [each["release"] for each in bench.store.read("chat")] == [f"r{number + 3}" for number in range(left)]


def test_a_damaged_file_costs_only_the_keeping(bench):
    bench.report()
    with open(bench.host.module("agent.state.ledgers").path_of("measurements/chat"), "w") as file:
        file.write("{")
    assert "could not be kept" in bench.report()["measurement"]["notes"][0]
    assert bench.kept() == []


def test_no_prompt_is_stored_or_printed(bench, tmp_path):
    (tmp_path / "p.jsonl").write_text('{"prompt": "private words"}')
    text = bench.run("--prompts", str(tmp_path / "p.jsonl"), "--json").output
    (kept,) = bench.store.read("chat")
    assert kept["load"]["prompts_digest"] in text and "private" not in text + json.dumps(kept)
    assert os.stat(bench.host.module("agent.state.ledgers").path_of("measurements/chat")).st_mode & 0o777 == 0o600


def test_a_failed_request_or_no_figure_at_all_is_exit_1(bench):
    bench.point = {"errors": 2, "first_error": "It answered 500."}
    assert "A request failed: It answered 500." in bench.run(code=1).stdout
    bench.point = {"requests": 0, "figures": {}, "spread": {}}
    bench.run(code=1)
    assert len(bench.kept()) == 1


def test_what_cannot_be_measured_is_skipped_and_fails_only_alone(bench):
    others = {
        "page": service("v2", port=8001, smoke={"kind": "http"}),
        "idle": service("v3", port=8002, state="stopped"),
    }
    bench.project.apply(chat=service("v1"), **others)
    text = bench.run().stderr
    assert "page is not measured. Its `smoke.kind` is `http`" in text and "idle is not measured. It is stopped." in text
    assert bench.report("--service", "page", name="page", code=1)["result"] == "skipped"


def test_a_server_that_is_down_is_not_measured(bench):
    bench.host.kill("chat")
    report = bench.report(code=1)
    assert report["result"] == "failed" and "does not run. See `hostler status`." in report["reason"]


def test_every_host_is_measured_and_keeps_its_own(tmp_path_factory, monkeypatch):
    bench = Bench(Project(tmp_path_factory, monkeypatch, ("alpha", "beta")), monkeypatch)
    bench.project.apply("--limit", "alpha", chat=service("v1"))
    assert "beta: chat: It is not deployed. Run `hostler apply`." in bench.run(code=1).stderr
    bench.project.apply(chat=service("v1"))
    bench.run()
    assert [len(each.module("agent.state.measurements").read("chat")) for each in bench.project.hosts.values()] == [
        2,
        1,
    ]


def test_figures_across_a_change_of_release_are_not_kept(bench):
    def switch(progress):
        bench.host._containers["chat"]["labels"] = dict.fromkeys(labels, "0123456789ab")

    labels = bench.host._containers["chat"]["labels"]
    bench.meanwhile = switch
    assert "The release changed to 0123456789ab" in bench.report()["measurement"]["notes"][0]
    assert bench.kept() == []


def test_a_restart_or_another_services_switch_is_noted(bench):
    def disturb(progress):
        bench.host.crash("chat")
        with bench.host.module("agent.state.lock").held("ann", "a-job", wait=False):
            progress("measure", "")

    bench.meanwhile = disturb
    first, second = bench.report()["measurement"]["notes"]
    assert "A switch was under way" in first and "restarted meanwhile" in second


def test_a_host_takes_one_measurement_at_a_time(bench):
    with bench.store.under_way():
        assert "Another `hostler bench`" in bench.report(code=1)["reason"]


def test_the_watchdog_waits_for_it_and_then_heals(tmp_path_factory, monkeypatch):
    scene = Scene(tmp_path_factory, monkeypatch)
    scene.deploy()
    scene.wedged_at = 0
    bench = Bench(scene.project, monkeypatch)
    bench.meanwhile = lambda progress: scene.run(600)
    bench.run()
    assert (scene.probes, scene.restarts) == ([], [])
    scene.run(60)
    assert len(scene.restarts) == 1


def test_so_does_a_round_that_had_begun(tmp_path_factory, monkeypatch):
    scene = Scene(tmp_path_factory, monkeypatch)
    scene.deploy(failures=1)
    measuring = scene.host.module("agent.state.measurements").under_way()
    scene.wedged_at, scene.meanwhile = 0, measuring.__enter__
    scene.run(1)
    measuring.__exit__(None, None, None)
    assert (len(scene.probes), scene.restarts) == (1, [])
