"""`rollout.before` and `after`, and the waves of hosts behind a proxy. The hosts are stand-ins."""

import json
import subprocess

import pytest

from unit_support import write
from unit_support.stand_in_hosts import Project, service

NOTE = 'echo "$HOSTLER_HOST $HOSTLER_SERVICES ${HOSTLER_RESULT-out}" >>notes'
POPEN = subprocess.Popen


def chat(version, **keys):
    return service(version, drain=0, **keys)


class Fleet(Project):
    def roll(self, **rollout):
        for name in self.hosts:
            write(
                self.root,
                {f"group_data/{name}.yaml": json.dumps({"rollout": {"before": NOTE, "after": NOTE, **rollout}})},
            )

    def notes(self):
        """Since the last call."""
        path = self.root / "notes"
        lines = path.read_text().splitlines() if path.exists() else []
        path.unlink(missing_ok=True)
        return lines

    def versions(self):
        return " ".join(host.serving.get("chat", "-") for host in self.hosts.values())


@pytest.fixture
def fleet(tmp_path_factory, monkeypatch):
    made = Fleet(tmp_path_factory, monkeypatch, names="abc")
    refusing = subprocess.Popen
    monkeypatch.setattr("subprocess.Popen", lambda argv, **how: (POPEN if argv[0] == "sh" else refusing)(argv, **how))
    made.apply(chat=chat("v1"))
    made.roll()
    return made


def test_they_run_around_each_switch_that_takes_a_server_down(fleet):
    around = [f"{host} chat {word}" for host in "abc" for word in ("out", "switched")]
    fleet.apply(chat=chat("v2"))
    assert fleet.notes() == around
    for command in ("restart", "rollback"):
        fleet.run(command)
        assert fleet.notes() == around
    fleet.apply(chat=chat("v1", load_timeout=5))
    assert fleet.notes() == []
    fleet.apply(chat=chat("v1", state="stopped"))
    assert fleet.notes() == around


def test_after_hears_of_a_restore_and_both_run_around_a_revert(fleet):
    fleet.roll(on_failure="revert")
    fleet.hosts["b"].broken.add("v2")
    fleet.apply(chat=chat("v2"), code=1)
    assert fleet.notes() == [
        "a chat out",
        "a chat switched",
        "b chat out",
        "b chat restored",
        "a chat out",
        "a chat restored",
    ]
    assert fleet.versions() == "v1 v1 v1"


def test_a_failed_before_leaves_its_host_untouched(fleet):
    fleet.roll(before='[ "$HOSTLER_HOST" != b ] || { echo no such backend, TOKEN=abc; exit 7; }')
    text = fleet.apply(chat=chat("v2"), code=1)
    assert "b: `rollout.before` ended with exit code 7. The host was not touched.\n  | no such backend" in text
    assert "abc" not in text
    assert (fleet.versions(), fleet.hosts["b"].events, fleet.notes()) == ("v2 v1 v1", [], ["a chat switched"])


def test_a_failed_after_stops_the_rollout(fleet):
    fleet.roll(after="false")
    assert "Your proxy may still have the host out." in fleet.apply(chat=chat("v2"), code=1)
    assert fleet.versions() == "v2 v1 v1"


def test_no_wave_takes_every_replica(fleet):
    fleet.roll(canary=0, batch="100%")
    fleet.apply(chat=chat("v2"))
    assert fleet.notes()[-2:] == ["c chat out", "c chat switched"]


def test_replicas_that_are_down_go_first(fleet):
    for name in "bc":
        fleet.hosts[name].kill("chat")
    fleet.apply(chat=chat("v2"))
    assert [line[0] for line in fleet.notes()[::2]] == ["b", "c", "a"]


@pytest.mark.parametrize(("ignore", "code", "versions"), [([], 1, "v2 - -"), (["last-replica"], 0, "v1 - -")])
def test_the_last_replica_is_not_taken_while_the_others_are_down(fleet, ignore, code, versions):
    first = fleet.host.record()["release"]
    fleet.apply("--limit", "a", chat=chat("v2", ignore=ignore))
    for name in "bc":
        fleet.hosts[name].kill("chat")
    text = fleet.run("rollback", "--to", first, code=code)
    assert ("Down: chat on b, chat on c." in text, fleet.versions()) == (bool(code), versions)
