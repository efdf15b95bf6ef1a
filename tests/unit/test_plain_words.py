"""What people read of plans, steps and results, beside what programs get of the same runs. The hosts are stand-ins."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import get_args

import pytest
from click.testing import CliRunner

from hostler.cli import main
from hostler.console import steps, terminal
from hostler.errors import HostlerError
from hostler.run.apply import Apply
from hostler.run.report import headlines
from hostler.shared.sizes import GIB, MIB
from hostler.shared.types.progress import Step
from unit_support import plans, snapshots, write
from unit_support.stand_in_hosts import Project, output, service

DRIFT = 3
POPEN = subprocess.Popen


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    return Project(tmp_path_factory, monkeypatch)


def declare(project, **services):
    write(project.root, {"group_data/all.yaml": json.dumps({**project.settings, "services": services})})
    for host in project.hosts.values():
        for each in services.values():
            if "image" in each:
                host.load(each["image"]["local"])


def table(text):
    """The rows under the header that has RESULT, by their titles."""
    header, *lines = text[re.search(r"(?m)^.*\bRESULT\b", text).start() :].splitlines()
    titles = {each.group(): each.start() for each in re.finditer(r"\S+(?: \S+)*", header)}
    ends = [*list(titles.values())[1:], None]
    rows = (line for line in lines if re.match(r"(alpha|beta)  |\d{4}-", line))
    return [{title: row[at:end].strip() for (title, at), end in zip(titles.items(), ends, strict=True)} for row in rows]


def unit_file(project):
    return Path(project.host.module("agent.state.layout").unit_file("chat"))


def running(project):
    project.apply(chat=service("v1"))


def killed(project):
    running(project)
    project.host.kill("chat")


def edited(project):
    running(project)
    unit_file(project).write_text(unit_file(project).read_text() + "Nice=5\n")


def stopped(project):
    project.apply(chat=service("v1", state="stopped"))


def own_unit(name):
    return lambda project: project.host.run_own_unit(name, "own")


def nothing(project):
    pass


V1, V2 = service("v1"), service("v2")
# What the host has, the config, the headline, and the result: in the table, in the JSON, and in `history`.
CHANGES = [
    (nothing, {"chat": V1}, "install chat: start", "installed", "switched", "installed"),
    (
        nothing,
        {"chat": {**V1, "state": "stopped"}},
        "install chat: leave it stopped",
        "installed, stopped",
        "stopped",
        "installed",
    ),
    (
        own_unit("chat"),
        {"chat": V1},
        "install chat: take over from the existing chat.service, start",
        "installed",
        "switched",
        "installed",
    ),
    (
        own_unit("old"),
        {"chat": {**V1, "replaces": ["old"]}},
        "install chat: take over from old.service, start",
        "installed",
        "switched",
        "installed",
    ),
    (running, {"chat": V2}, "restart chat", "restarted", "switched", "updated"),
    (killed, {"chat": V1}, "start chat", "started", "switched", "updated"),
    (stopped, {"chat": V1}, "start chat", "started", "switched", "started"),
    (edited, {"chat": V1}, "update chat without a restart", "updated, no restart", "updated in place", "updated"),
    (running, {"chat": {**V1, "state": "stopped"}}, "stop chat", "stopped", "stopped", "stopped"),
    (
        stopped,
        {"chat": {**V2, "state": "stopped"}},
        "update chat, which stays stopped",
        "stopped",
        "stopped",
        "updated",
    ),
    (running, {"chat": {"state": "absent"}}, "remove chat", "removed", "absent", "removed"),
    (
        running,
        {"talk": {**V1, "renamed_from": "chat"}},
        "rename chat to talk: stop, start",
        "restarted",
        "switched",
        "renamed",
    ),
]


@pytest.mark.parametrize(
    ("scene", "config", "headline", "word", "value", "past"), CHANGES, ids=[each[2] for each in CHANGES]
)
def test_people_get_plain_verbs_and_programs_the_values_that_were_released(
    tmp_path_factory, monkeypatch, scene, config, headline, word, value, past
):
    def apply(*words):
        scene(project := Project(tmp_path_factory, monkeypatch))
        declare(project, **config)
        return project.run("apply", *words)

    said, (name,) = apply(), config
    assert said.startswith(f"alpha\n  {headline}\n") and table(said)[0]["RESULT"] == word
    assert table(output("history"))[-1]["RESULT"] == past
    assert json.loads(output("history", "--json"))["hosts"]["alpha"]["services"][name][-1]["outcome"] == "committed"
    printed = apply("--json")
    document, _ = json.JSONDecoder().raw_decode(printed[printed.index('{\n  "hosts"') :])
    assert document["hosts"]["alpha"]["services"][name]["result"] == value


def test_a_failure_in_words_in_json_and_for_a_hook(tmp_path_factory, monkeypatch):
    pair = Project(tmp_path_factory, monkeypatch, names=("alpha", "beta"))
    monkeypatch.setattr("subprocess.Popen", POPEN)
    pair.settings = {"rollout": {"after": 'echo "$HOSTLER_RESULT" >>results'}}
    assert list(table(pair.apply(chat=V1))[0])[:3] == ["HOST", "SERVICE", "RESULT"]
    pair.host.broken.add("v2")
    rows = table(pair.apply(chat=V2, code=1))
    assert [row["RESULT"] for row in rows] == ["failed, restored", "not tried"]
    assert list(rows[0]) == ["HOST", "SERVICE", "EDITION", "RELEASE", "RESULT"]
    assert re.findall(r'"result": "(.*)"', pair.run("apply", "--json", code=1)) == ["failed, restored", "not reached"]
    assert (pair.root / "results").read_text().split() == ["switched", "switched", "restored", "restored"]
    assert table(output("history", "--limit", "alpha"))[-1]["RESULT"] == "failed"
    assert pair.host.history()[-1]["outcome"] == "restored"


def test_a_first_plan_keeps_its_files_for_diff_and_json_has_them_anyway(project):
    declare(project, chat=V1)
    assert output("check", code=DRIFT).splitlines() == [
        "alpha",
        "  install chat: start",
        "1 host differs from the config.",
        "To make these changes, run `hostler apply`. To see the files that change, add `--diff`.",
    ]
    (found,) = json.loads(output("check", "--json", code=DRIFT))["hosts"]["alpha"]["findings"]
    assert "+ContainerName=chat" in found.pop("diff")
    detail = "the host does not have it"
    assert found == {"service": "chat", "kind": "not-installed", "detail": detail, "cause": "config", "drift": True}
    assert "+ContainerName=chat" in output("check", "--diff", code=DRIFT)
    assert "+ContainerName=chat" in project.run("prepare", "--diff")
    said = project.run("apply", "--diff")
    assert "+ContainerName=chat" in said and "\n  on alpha, install chat: start\n" in said and "\nNext:  " in said
    assert "Next:" not in project.apply(chat=V2)


def test_a_hand_edit_shows_its_diff_and_a_long_one_only_its_start(project):
    edited(project)
    said = output("check", code=DRIFT)
    assert "chat.container was edited [unit-edited]\n" in said and "      -Nice=5\n" in said and "--diff" not in said
    unit_file(project).write_text(unit_file(project).read_text() + "".join(f"# {each}\n" for each in range(30)))
    said = output("check", code=DRIFT)
    assert "      -# 13\n      ... and 16 more lines, which `--diff` shows\n" in said
    assert "      -# 29\n" in output("check", "--diff", code=DRIFT)


def test_a_reason_names_its_key_and_json_keeps_its_detail(project):
    running(project)
    declare(project, chat={**V1, "state": "stopped", "watchdog": True})
    assert output("check", code=DRIFT).splitlines()[1:4] == [
        "  stop chat",
        "    state: running -> stopped [state-changed]",
        "    watchdog: off -> every 60 s with 3 failures [watchdog-changed]",
    ]
    findings = json.loads(output("check", "--json", code=DRIFT))["hosts"]["alpha"]["findings"]
    details = ["off -> every 60 s with 3 failures; nothing restarts", "running -> stopped"]
    assert [each["detail"] for each in findings] == details


def test_a_check_offers_no_apply_that_would_be_refused_or_do_nothing(project):
    running(project)
    declare(project, other={**V1, "state": "absent"})
    said = output("check", code=DRIFT)
    assert re.search(r"\n  chat\n    left to you: it is not declared .* \[undeclared]\n", said)
    assert "hostler apply" not in said
    declare(project, chat={**V2, "model": {"path": "/no/such/model"}})
    said = output("check", code=DRIFT)
    assert re.search(r"\n    blocked: /no/such/model does not exist.* \[path-missing]\n", said)
    assert "hostler apply" not in said
    declare(project, chat=V2)
    assert "run `hostler apply` with the same options." in output("check", "--limit", "alpha", code=DRIFT)


def test_the_question_says_when_a_server_goes_down(project, monkeypatch):
    monkeypatch.setattr(Apply, "_asks", property(lambda _: True, lambda *_: None), raising=False)
    monkeypatch.setattr(terminal, "confirm", terminal.say)
    assert "\n1 host differs from the config.\nApply?\n" in project.apply(chat=V1)
    declare(project, chat=V2)
    assert "config.\nPrepare? No server is stopped or started.\n" in project.run("prepare")
    assert "the previous one comes back.\nApply?\n" in project.run("apply")


def test_the_other_commands_lead_with_their_verb_too(project):
    running(project)
    project.apply(chat=V2)
    for words, plan, result in [
        (["restart"], "restart chat\n", "restarted"),
        (["rollback"], "roll back chat\n    back from ", "rolled back"),
        (["stop", "--service", "chat"], "stop chat\n", "stopped"),
        (["start"], "start chat\n", "started"),
    ]:
        said = project.run(*words)
        assert said.startswith(f"alpha\n  {plan}") and "on request" not in said
        assert table(said)[0]["RESULT"] == table(output("history"))[-1]["RESULT"] == result


@pytest.mark.parametrize(
    ("size", "words"), [(int(258.4 * MIB), "258 MiB"), (8 * MIB, "8.0 MiB"), (int(1.5 * GIB), "1.5 GiB")]
)
def test_a_first_plan_says_what_it_builds_and_downloads(tmp_path, size, words):
    chat = {"engine": "custom", "command": ["serve"], "image": {"git": "https://git.invalid/e"}}
    site = plans.Site(tmp_path, {"chat": {**chat, "model": {"hub": "org/model"}}})
    site.host.update(services={"chat": snapshots.service_status()}, images={}, trees={})
    plan = site.plan().services["chat"]
    plan.supplies.downloads = dict.fromkeys(plan.supplies.downloads, size)
    assert headlines.of(plan) == f"install chat: build, download {words}, start"
    plan.replaces, plan.supplies.image = ["docker:vllm"], "copy"
    steps = f"copy the image from Docker, download {words}, take over from the Docker container vllm, start"
    assert headlines.of(plan) == f"install chat: {steps}"


def test_every_step_has_its_words():
    assert set(steps.LEADS) == set(get_args(Step))
    said = [steps.in_words(*each) for each in [("stop", "chat"), ("wait", ""), ("release", "waiting for memory")]]
    assert said == ["stopping chat", "waiting", "waiting for memory"]
    assert steps.in_words("restore", "load: chat: 3 s") == "going back: loading chat: 3 s"
    assert steps.in_words("restore", "chat failed. Why: none.") == "going back: chat failed. Why: none."


def test_a_long_log_goes_before_its_error_and_a_short_one_after(capsys):
    terminal.complain(HostlerError("It failed.\nIt is back.", ["a"]), "gpu1")
    assert capsys.readouterr().err == "gpu1: It failed.\nIt is back.\n  | a\n"
    terminal.complain(HostlerError("It failed.\nIt is back.", ["a"] * 11), "gpu1")
    log = "  | a\n" * 11
    assert capsys.readouterr().err == f"The end of the log on gpu1:\n{log}gpu1: It failed.\nIt is back.\n"


def test_a_change_that_nobody_watched_is_retold_plainly(tmp_path):
    site = plans.Site(tmp_path, {"chat": {**V1, "image": {"pull": "docker.io/org/engine:1"}}})
    outcome = {"services": {"chat": "1"}, "restored": [], "result": "committed", "who": "ops", "error": None}
    site.host["unreported"] = [outcome]
    (found,) = site.plan().findings
    assert found.words == "an earlier change of chat to 1 by ops passed, and is in effect."
    assert found.detail == "an earlier switch of chat to 1 by ops passed and was committed."


def test_help_cuts_no_command_short():
    listing = CliRunner().invoke(main, ["--help"], terminal_width=78).output.partition("Commands:\n")[2].splitlines()
    assert len(listing) == len(main.commands) and [line for line in listing if line.endswith("...")] == []


def test_a_terminal_gets_sentences_broken_between_words(monkeypatch):
    monkeypatch.setattr(terminal, "is_live", lambda stream: True)
    monkeypatch.setattr(os, "get_terminal_size", lambda descriptor: os.terminal_size((20, 5)))
    with open(os.devnull, "w") as stream:
        folded = terminal.folded("  it is to run on the `CPU or GPU` [gpu-choice]\nshort  line", stream)
    assert folded == "  it is to run on\n    the `CPU or GPU`\n    [gpu-choice]\nshort  line"


def test_a_source_that_is_not_pinned_yet_hides_no_other_change(project):
    project.apply(chat=service("v1"))
    declare(project, chat={**service("v1", env={"A": "1"}), "model": {"hub": "org/model"}})
    said = output("check", code=DRIFT)
    assert "env.A: (unset) -> 1" in said and "only if the content differs" not in said
