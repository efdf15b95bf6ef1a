"""`hostler try` with its real host-side code, on a stand-in host whose load test is a stand-in too."""

import json
import re
import signal
from pathlib import Path

import pytest

from hostler.run.fleet.fleet import Fleet
from hostler.shared import actions
from unit_support.stand_in_hosts import Project, output, service
from unit_support.sweeps import measurement


class PowerCut(BaseException):
    """Like a kill, it lets no handler of errors run."""


class Bench:
    """A host that runs v1, where each version decodes at ten times its number."""

    def __init__(self, project, monkeypatch):
        self.project, self.host = project, project.host
        # By version, what happens in the middle of its load test.
        self.meanwhile = {}
        with_variant = Fleet.with_variant

        def linked(fleet, host, variant):
            made = with_variant(fleet, host, variant)
            made.hosts[host.name].link.call = host.link.call
            return made

        monkeypatch.setattr(Fleet, "with_variant", linked)
        for host in project.hosts.values():
            monkeypatch.setattr(host.module("agent.measuring.load_test"), "run", self._load_test)
            monkeypatch.setattr(host.module("agent.runtime.podman"), "hidden_by_login", lambda name: None)
            for number in range(2, 5):
                host.load(f"localhost/v{number}:1")
        project.apply(chat=service("v1"))

    def _load_test(self, checks, gpus, workload, progress):
        version = self.host.serving["chat"]
        self.host.events.append(f"measure chat {version}")
        self.meanwhile.get(version, lambda: None)()
        progress("measure", "")
        return {**measurement(10 * int(version[1:])), "load": workload["load"]}

    def run(self, versions, *words, code=0):
        images = ",".join(f"localhost/{each}:1" for each in versions.split())
        return self.project.run("try", "--service", "chat", "--vary", f"image.local={images}", *words, code=code)

    def results(self, versions, *words, code=0):
        text = self.run(versions, "--json", *words, code=code)
        return json.JSONDecoder().raw_decode(text[text.index("{\n") :])[0]

    def did(self, verb):
        return " ".join(event.split()[-1] for event in self.host.events if event.startswith(verb))

    def cut_power_in(self, version, versions, monkeypatch):
        """Nothing that the job would write on its way out reaches the disk."""
        with monkeypatch.context() as cut:

            def strike():
                cut.setattr(self.host.module("agent.state.sweeps"), "save", lambda sweep: None)
                raise PowerCut

            self.meanwhile = {version: strike}
            with pytest.raises(PowerCut):
                self.run(versions)
        self.meanwhile = {}

    def stored(self):
        """All that a boot or a rollback reads."""
        layout, record = self.host.module("agent.state.layout"), self.host.record()
        folders = [layout.QUADLETS, layout.OVERRIDES, f"{layout.DEFAULT_STORE}/releases"]
        files = {path: path.is_file() and path.read_text() for each in folders for path in Path(each).rglob("*/*")}
        return files, Path(layout.unit_file("chat")).read_text(), {**record, "proof": None}


@pytest.fixture
def bench(tmp_path_factory, monkeypatch):
    return Bench(Project(tmp_path_factory, monkeypatch), monkeypatch)


def outcomes(document):
    return [trial["result"] for trial in document["trials"]]


def test_each_trial_is_proved_and_measured_and_none_is_kept(bench):
    before = bench.stored()
    bench.host.broken = {"v3"}

    document = bench.results("v1 v2 v3 v9 v4")

    assert outcomes(document) == ["measured", "measured", "failed", "refused", "measured"]
    assert [each["figures"].get("decode_tokens_per_second") for each in document["trials"]] == [10, 20, None, None, 40]
    assert "It answers wrongly" in document["trials"][2]["error"] and "v9" in document["trials"][3]["error"]
    assert document["winner"]["values"] == {"image.local": "localhost/v4:1"}
    assert document["declared"]["values"] == {"image.local": "localhost/v1:1"}
    assert (bench.did("start"), bench.did("measure")) == ("v2 v3 v4 v1", "v1 v2 v4 v1")
    assert bench.host.serving == {"chat": "v1"} and bench.stored() == before
    assert "No drift" in bench.project.run("apply") and bench.host.events == []


def test_history_has_one_entry_and_the_hook_hears_nothing(bench, monkeypatch):
    monkeypatch.setattr(bench.host.module("agent.runtime.outbox"), "post", lambda *event, **_: pytest.fail(str(event)))
    bench.run("v2 v3")
    first, entry = bench.host.history()
    assert (entry["action"], entry["outcome"], entry["error"]) == ("try", "restored", None)
    assert entry["release"] == first["release"]
    assert entry["reasons"] == ["tried image.local=localhost/v2:1; image.local=localhost/v3:1"]
    assert re.search(r" try +\w{12} +nothing kept\n", output("history"))


def test_the_cost_comes_first_and_refusals_cost_nothing(bench):
    text = bench.run("v9", code=125)
    assert "none: refused" in text and "out of service" not in text and bench.host.events == []

    text = " ".join(bench.run("v1 v2 v3", "--seconds", "60").split())
    assert "v1:1 none: it runs now localhost/v2:1 restart" in text
    assert "out of service for at least 4 min, for 4 measurements of 60 s and 3 starts" in text


def test_a_trial_that_is_what_runs_restarts_nothing(bench):
    assert outcomes(bench.results("v1")) == ["measured"]
    assert bench.did("stop") == "" and bench.did("measure") == "v1"


def test_a_trial_that_dies_or_goes_wrong_under_load_has_failed(bench):
    bench.meanwhile = {"v2": lambda: bench.host.kill("chat"), "v3": lambda: bench.host.broken.add("v3")}
    errors = [trial["error"] for trial in bench.results("v2 v3", code=1)["trials"]]
    assert "did not stand the load. Its container exited" in errors[0]
    assert "did not stand the load. It answers wrongly" in errors[1]
    assert bench.host.serving == {"chat": "v1"}


@pytest.mark.parametrize("when", [1, 2], ids=["before the trials", "after them"])
def test_what_runs_is_back_even_if_its_own_measurement_kills_it(bench, when):
    bench.meanwhile = {"v1": lambda: bench.did("measure").count("v1") == when and bench.host.kill("chat")}
    document = bench.results("v2")
    assert document["declared"]["result"] == ("failed" if when == 1 else "measured")
    assert bench.host.events[-2:] == ["start chat v1", "prove chat v1"]


def test_a_server_that_does_not_come_back_is_exit_4_after_the_results(bench):
    bench.meanwhile = {"v2": lambda: bench.host.broken.add("v1")}
    text = bench.run("v2", code=4)
    assert "20 tokens/s" in text and "did not come back" in text and "services:" not in text


def test_a_sweep_that_was_cut_off_carries_on_with_that_trial_last(bench, monkeypatch):
    before = bench.stored()
    bench.cut_power_in("v3", "v2 v3 v4", monkeypatch)

    assert outcomes(bench.results("v2 v3 v4")) == ["measured"] * 3
    assert bench.did("measure") == "v4 v3 v1"
    assert bench.host.serving == {"chat": "v1"} and bench.stored() == before

    bench.run("v2 v3 v4")
    assert bench.did("measure") == "v1 v2 v3 v4 v1"


def test_a_trial_that_takes_the_host_down_twice_is_not_run_again(bench, monkeypatch):
    for _ in range(2):
        bench.cut_power_in("v3", "v3 v2", monkeypatch)
    document = bench.results("v3 v2")
    assert outcomes(document) == ["failed", "measured"] and "2 times" in document["trials"][0]["error"]
    assert bench.did("measure") == ""


@pytest.mark.parametrize("change", ["load", "release", "trials"])
def test_figures_that_no_longer_compare_are_not_carried_on(bench, monkeypatch, change):
    bench.cut_power_in("v3", "v2 v3", monkeypatch)
    if change == "release":
        bench.project.apply(chat=service("v4"))
    bench.run("v4" if change == "trials" else "v2 v3", *(["--concurrency", "2"] if change == "load" else []))
    assert bench.did("measure") == {"load": "v1 v2 v3 v1", "release": "v4 v2 v3 v4", "trials": "v1 v4 v1"}[change]


def test_a_restore_that_failed_with_nobody_watching_is_reported_by_the_next_run(bench, monkeypatch):
    bench.cut_power_in("v2", "v2", monkeypatch)
    bench.host.remove_image("v1")
    assert "chat is down on alpha" in bench.run("v2", code=4) and bench.did("measure") == ""


def test_a_disk_that_fills_at_the_end_does_not_hide_the_results(bench, monkeypatch):
    def refuse(*_):
        raise OSError("No space left on device")

    bench.meanwhile = {"v2": lambda: monkeypatch.setattr(bench.host.module("agent.store.claims"), "standing", refuse)}
    monkeypatch.setattr(bench.host.module("agent.state.history"), "forget_unneeded", refuse)
    assert outcomes(bench.results("v2 v3")) == ["measured"] * 2


def test_variants_that_differ_only_in_their_checks_are_each_proved(bench):
    assert outcomes(bench.results("v1", "--vary", "smoke.expect=Paris,Lyon,Nice")) == ["measured"] * 3
    assert bench.did("start") == "v1 v1 v1"


def test_a_server_in_a_restart_loop_is_left_to_go_on_with_it(bench, monkeypatch):
    """It is between two starts when the first trial is drawn up, and runs when the second is."""
    composer = bench.host.module("agent.switch.composing").Composer
    change, calls = composer.change, []

    def flickering(self, changes):
        switch = change(self, changes)
        calls.append(switch["action"])
        return {**switch, "stop": [], "quiet": [unit], "waking": [unit]} if calls.count("try") == 1 else switch

    unit = "chat.service"
    monkeypatch.setattr(composer, "change", flickering)
    bench.run("v2 v3")
    assert bench.host.serving == {"chat": "v1"}


def test_ctrl_c_calls_it_off_and_keeps_what_was_measured(bench, monkeypatch):
    handlers = []
    monkeypatch.setattr(signal, "signal", lambda number, handler: handlers.append(handler))

    def press():
        handlers[-1](signal.SIGINT, None)
        job = f"switch-{bench.host.call(actions.READ_SWEEP, None)['sweep']['id']}"
        bench.host.call(actions.SIGNAL_GATE, {"job": job, "signal": "abort"})

    bench.meanwhile = {"v3": press}
    document = bench.results("v2 v3 v4", code=130)
    assert outcomes(document) == ["measured"] and len(document["not_reached"]) == 2
    assert bench.host.serving == {"chat": "v1"}

    bench.meanwhile = {}
    bench.run("v2 v3 v4")
    assert bench.did("measure") == "v3 v4 v1"


def test_a_trials_secret_is_gone_afterwards(bench, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "other-key-value")
    seen = []
    bench.meanwhile = {"v2": lambda: seen.extend(each["SecretData"] for each in bench.host.secrets.values())}
    text = bench.run("v2", "--vary", "secrets.TOKEN={env: OTHER_KEY}")
    assert seen == ["other-key-value"] and bench.host.secrets == {} and "other-key-value" not in text


def test_a_changed_config_is_the_base_of_the_trials_and_what_runs_comes_back(bench):
    config = {"services": {"chat": service("v2", env={"NEW": "1"})}}
    (bench.project.root / "group_data/all.yaml").write_text(json.dumps(config))
    document = bench.results("v3")
    assert document["declared"]["values"] is None and bench.host.serving == {"chat": "v1"}


def test_a_server_that_is_down_has_no_row_and_stays_down(bench):
    bench.host.kill("chat")
    document = bench.results("v1 v2")
    assert outcomes(document) == ["measured"] * 2 and document["declared"] is None and bench.host.serving == {}


def test_one_of_several_hosts_is_taken_and_the_users_commands_run_around_it(tmp_path_factory, monkeypatch):
    bench = Bench(project := Project(tmp_path_factory, monkeypatch, ("alpha", "beta")), monkeypatch)
    ran = []

    def command(words, env, **_):
        ran.append((words[-1], env["HOSTLER_HOST"], env.get("HOSTLER_RESULT"), bench.did("measure")))
        return type("Done", (), {"stdout": b"", "returncode": 0})

    monkeypatch.setattr("subprocess.run", command)
    project.settings = {"rollout": {"before": "out", "after": "in"}}
    project.apply(chat=service("v1", drain=0))
    ran.clear()

    assert "on alpha alone" in bench.run("v2")
    assert ran == [("out", "alpha", None, ""), ("in", "alpha", "restored", "v1 v2 v1")]
    assert project.hosts["beta"].events == []

    project.hosts["beta"].kill("chat")
    assert "is the last replica" in bench.run("v2", code=125) and bench.host.events == []


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--vary", "port=1"], "with --service NAME"),
        (["--service", "chat", "--vary", "port=a,b"], "--vary: services.chat.port"),
        (["--service", "chat", "--vary", "smoke.promt=a"], "Did you mean prompt?"),
        (["--service", "chat", "--vary", "port=1", "--require", "speed=1"], "The figures are"),
        (["--service", "chat", "--vary", "port=1", "--require", "first-token=fast"], "as in 500ms"),
    ],
)
def test_a_mistake_in_the_command_touches_nothing(bench, words, expected):
    assert expected in bench.project.run("try", *words, code=2) and bench.host.events == []


def test_a_service_that_is_meant_to_be_stopped_is_not_started(bench):
    bench.project.apply(chat=service("v1", state="stopped"))
    assert "not declared as running" in bench.run("v2", code=2)
