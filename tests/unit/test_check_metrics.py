"""What `check --metrics-file` writes, and how."""

import json
import os
import re
import shutil
import time
from typing import get_args

import pytest

from driving import Project
from driving.monitoring import EXAMPLE, metrics_named
from hostler.errors import Exit, HostlerError, Invalid, Unreachable
from hostler.run.report.metrics_file import MetricsFile
from hostler.shared.types.watchdogs import WatchdogState
from unit_support import checks, plans
from unit_support.checks import CHAT, WATCHDOG, samples, text_of, value


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "the-secret")
    return plans.Site(tmp_path, {"chat": {**CHAT, "api_key": {"env": "KEY"}}, "other": {**CHAT, "port": 8001}}, "ab")


def test_with_no_drift(site):
    text, release = text_of(site._survey()), site.status()["release"]["id"]
    assert abs(value(text, "check_timestamp_seconds") - time.time()) < 600
    assert [value(text, f"check_{name}") for name in ("exit_code", "completed")] == [0, 1]
    assert [value(text, f"host_{name}", host="a") for name in ("reachable", "checked", "drift")] == [1, 1, 0]
    assert [each["value"] for each in samples(text, "service_drift")] == [0] * 4
    assert value(text, "service_release_info", host="a", installed=release, running=release, wanted=release) == 1
    assert value(text, "service_answers", host="a", service="chat") == 1
    assert "watchdog" not in text and "findings" not in text and "the-secret" not in text


def test_drift_is_of_one_service_and_a_note_is_none(site, monkeypatch):
    monkeypatch.delenv("KEY")
    site.services["other"]["env"] = {"NEW": "private"}
    text = text_of(site._survey())
    assert {(each["service"], each["kind"], each["drift"]) for each in samples(text, "findings")} >= {
        ("chat", "secret-unverified", "false"),
        ("other", "config-changed", "true"),
    }
    assert [value(text, "service_drift", host="a", service=name) for name in ("chat", "other")] == [0, 1]
    other = samples(text, "service_release_info")[1]
    assert other["installed"] == other["running"] != other["wanted"] != ""
    assert value(text, "check_exit_code") == 3 and "private" not in text


def test_services_that_come_and_go(site):
    site.services["new"] = {**CHAT, "port": 8002, "image": {"pull": "docker.io/org/engine:2"}}
    site.services["chat"]["state"] = "stopped"
    site.services["gone"] = {"state": "absent"}
    del site.services["other"]
    text = text_of(site._survey())
    assert value(text, "service_release_info", host="a", service="new", installed="", running="", wanted="") == 1
    assert value(text, "service_drift", host="a", service="other") == 1
    assert samples(text, "service_answers") == []
    assert {each["service"] for each in samples(text, "service_release_info")} == {"chat", "new"}


@pytest.mark.parametrize(("error", "reachable"), [(Unreachable("no route"), 0), (HostlerError("no python"), 1)])
def test_nothing_is_claimed_of_a_host_that_was_not_checked(site, error, reachable):
    hosts = site._survey()
    hosts[0].error, hosts[0].latest_plan = error, None
    text = text_of(hosts)
    assert [value(text, f"host_{name}", host="a") for name in ("reachable", "checked")] == [reachable, 0]
    assert text.count('host="a"') == 2 and value(text, "host_drift", host="b") == 0


def test_the_watchdog(site):
    site.status()["watchdog"] = WATCHDOG
    site.status("other")["watchdog"] = {**WATCHDOG, "restarts": 0, "restarted_at": None, "seconds_since_look": None}
    text = text_of(site._survey())
    states = [each for each in samples(text, "watchdog_state") if each["service"] == "chat"]
    assert [each["state"] for each in states if each["value"]] == ["missed"] and len(states) > 1
    assert [value(text, f"watchdog_{name}", service="chat") for name in ("misses", "restarts_total")] == [2, 4]
    assert value(text, "watchdog_last_restart_timestamp_seconds") == WATCHDOG["restarted_at"]
    looked = value(text, "watchdog_last_look_timestamp_seconds")
    assert value(text, "check_timestamp_seconds") - looked == pytest.approx(20)


def test_a_wedged_server_does_not_count_as_answering(site):
    site.status()["watchdog"] = {**WATCHDOG, "misses": WATCHDOG["failures"]}
    text = text_of(site._survey())
    assert [value(text, "service_answers", host="a", service=name) for name in ("chat", "other")] == [0, 1]


def test_a_service_that_is_to_be_renamed_is_found_under_its_old_name(site):
    site.status("other")["watchdog"] = WATCHDOG
    site.services["renamed"] = {**site.services.pop("other"), "renamed_from": "other"}
    text = text_of(site._survey())
    assert value(text, "service_answers", host="a", service="renamed") == 1
    assert value(text, "watchdog_misses", service="renamed") == 2


def test_a_hosts_name_is_escaped(site):
    hosts = site._survey()
    object.__setattr__(hosts[0].declared, "name", name := 'a"\\\n} 1')
    assert value(text_of(hosts), "host_reachable", host=name) == 1


def test_the_example_reads_only_what_is_written(tmp_path):
    written = set(re.findall(r"(?m)^\w+", checks.with_every_metric(tmp_path)))
    assert {name for name in metrics_named("hostler_") if "gateway" not in name} <= written


def test_the_rules_name_only_kinds_and_states_that_exist():
    rules = (EXAMPLE / "rules.yml").read_text()
    assert set(re.findall(r'kind="(.*?)"', rules)) <= plans.every_kind()
    assert set(re.findall(r'state="(.*?)"', rules)) <= set(get_args(WatchdogState))


def test_the_file_is_replaced_whole_and_anybody_can_read_it(site, tmp_path):
    (folder := tmp_path / "textfiles").mkdir()
    (file := folder / "fleet.prom").write_text("old")
    (link := tmp_path / "link.prom").symlink_to(file)
    before = os.umask(0o077)
    try:
        with file.open() as reader:
            assert MetricsFile(str(link)).write(site._survey(), Exit.DRIFT) == Exit.DRIFT
            assert reader.read() == "old"
    finally:
        os.umask(before)
    assert list(folder.iterdir()) == [file] and file.stat().st_mode & 0o777 == 0o644 and link.is_symlink()
    assert 'hostler_check_exit_code{check="fleet"} 3' in file.read_text()


@pytest.mark.parametrize("name", ["", "new/", "missing/a.prom", "pipe", "pipe/a.prom"])
def test_a_bad_path(tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Invalid, match="No host was asked"):
        MetricsFile(f"{tmp_path}/{name}")


def test_a_write_that_fails_is_a_failure(tmp_path, capsys):
    file = MetricsFile(str(tmp_path / "a.prom"))
    (tmp_path / "a.prom").mkdir()
    assert file.write([], Exit.OK) == Exit.FAILED and "was not written" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("door", "option"), [("hostler", "--metrics-file="), ("pyinfra", "--data=hostler_metrics_file=")]
)
def test_the_commands(tmp_path, door, option):
    """Its `ssh` is a stand-in that reaches nothing."""
    project = Project(tmp_path, {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "HOME": str(tmp_path)})
    settings = f'case " $* " in *" -G "*) exec {shutil.which("ssh")} "$@";; esac'
    project.write("bin/ssh", f"#!/bin/sh\n: > {tmp_path}/asked\n{settings}\nexit 255\n").chmod(0o755)
    project.use("alpha")
    project.services, file = {"chat": dict(CHAT)}, tmp_path / "a.prom"
    assert "cannot be written" in project.check(f"{option}no/a.prom", door=door, code=2).stderr
    assert not (tmp_path / "asked").exists()

    assert json.loads(project.check(f"{option}a.prom", "--json", door=door, code=1).stdout)["hosts"]
    assert value(file.read_text(), "host_reachable", host="alpha") == 0

    project.services["chat"]["nonsense"] = 1
    project.check(f"{option}a.prom", door=door, code=2)
    assert [value(file.read_text(), f"check_{name}") for name in ("exit_code", "completed")] == [2, 0]
    assert "alpha" not in file.read_text()
