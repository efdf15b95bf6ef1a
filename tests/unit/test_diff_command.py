"""`hostler diff`, and the words and editions in `history` and the summary, on stand-in hosts."""

import json
import re

import pytest

from hostler.cli.scope import Scope
from hostler.errors import Unreachable
from hostler.shared import actions
from hostler.views import status, status_table
from unit_support import write
from unit_support.stand_in_hosts import Project, output, service

FAILED, INVALID = 1, 2


@pytest.fixture
def pair(tmp_path_factory, monkeypatch):
    """Their stores differ, and so do the names of their releases."""
    return Project(tmp_path_factory, monkeypatch, ("alpha", "beta"))


def chunks(project, *sizes, **keys):
    for size in sizes:
        project.apply(chat=service("v1", args={"chunk": size}, **keys))
    return [entry["release"] for entry in project.host.history()]


def said(*words):
    """Less the editions."""
    return re.sub(r"edition \w{12}", "E", output("diff", "--service", "chat", *words)).splitlines()


def test_it_compares_with_the_config_with_what_is_installed_or_two_releases(pair):
    first, second, third = chunks(pair, 256, 512, 1024)
    assert said() == ["alpha, beta", "  chat: no difference, E"]
    write(pair.root, {"group_data/all.yaml": json.dumps({"services": {"chat": service("v1", args={"chunk": 64})}})})
    assert said() == ["alpha, beta", "  chat: E (installed) -> E (config)", "    args.chunk: 1024 -> 64"]
    assert said(first[:5]) == ["alpha, beta", "  chat: E (named) -> E (installed)", "    args.chunk: 256 -> 1024"]
    assert said(second, first) == ["alpha, beta", "  chat: E (first) -> E (second)", "    args.chunk: 512 -> 256"]
    assert said(pair.host.history()[0]["edition"]) == said(first)
    assert {"      -    --chunk 256 \\", "      +    --chunk 1024 \\"} <= set(said(first, "--units"))
    found = json.loads(output("diff", "--json", first))["hosts"]["alpha"]["services"]["chat"]
    assert (found["old"]["release"], found["new"]["release"]) == (first, third) and "--chunk 256" in found["diff"]
    change = {"key": "args.chunk", "old": "256", "new": "1024", "words": "args.chunk: 256 -> 1024", "cause": "config"}
    assert found["changes"] == [change]
    assert len(pair.host.history()) == 3 and pair.host.serving == {"chat": "v1"}


def test_hosts_with_another_answer_stand_apart(pair, monkeypatch):
    chunks(pair, 256)
    pair.apply("--limit", "alpha", chat=service("v1", args={"chunk": 512}))
    assert said()[::2] == ["alpha", "beta", "    args.chunk: 256 -> 512"]
    second = pair.host.history()[-1]["release"]
    assert said(second)[-2:] == [
        "  chat: nothing to compare",
        f"    It has no release {second}, and none of the same edition.",
    ]

    def unreachable(*_, **how):
        raise Unreachable("No route.")

    monkeypatch.setattr(pair.host, "call", unreachable)
    assert "alpha: No route." in output("diff", second, code=FAILED)
    assert "args.chunk: 256 -> 512" in output("diff", code=FAILED)


def test_a_release_that_cannot_be_compared_is_explained_and_history_keeps_its_words(pair):
    _, second, _ = chunks(pair, 256, 512, 1024)
    pair.host.prune(second)
    refusal = output("diff", "--limit", "alpha", second, code=INVALID)
    assert "has been pruned" in refusal and "args.chunk: 256 -> 512" in refusal
    assert "No selected host has a release ffffff of chat" in output("diff", "ffffff", code=INVALID)
    assert "is no release" in output("diff", "v1", code=INVALID)
    assert "3 are given" in output("diff", "a", "b", "c", code=INVALID)
    rows = output("history", "--limit", "alpha")
    assert re.search(rf"{second} .*\n  by .*, edition \w{{12}}:\s+args.chunk: 256 -> 512\n", rows)
    pair.apply(chat=service("v1"), talk=service("v1", port=8001))
    assert "Name it with --service: chat, talk" in output("diff", second, code=INVALID)


def test_it_needs_no_secret_runs_no_secrets_command_and_shows_none(pair, monkeypatch):
    for value in ("first-value", "second-value"):
        monkeypatch.setenv("KEY", value)
        first, *_ = chunks(pair, 1, secrets={"OWN": {"env": "KEY"}}, env={"COPY": value})
    monkeypatch.delenv("KEY")
    assert said(first, "--limit", "alpha")[2:] == [
        "    env.COPY: changed in a part that is hidden",
        "    secrets.OWN has a new value",
    ]
    assert "-value" not in output("diff", first, "--json") + output("diff", first, "--units") + output("history")
    chat = service("v1", args={"chunk": 1}, secrets={"OWN": {"command": "pass show"}}, env={"COPY": "second-value"})
    write(pair.root, {"group_data/all.yaml": json.dumps({"services": {"chat": chat}})})
    assert said()[1] == "  chat: no difference, E" and "OWN was not compared: it comes from a command" in said()[2]


def test_a_rollback_a_failure_and_a_revert_say_what_they_changed(pair):
    first, second = chunks(pair, 256, 512)
    assert f"alpha\n  roll back chat\n    back from {second} to {first}: args.chunk: 512 -> 256\n" in pair.run(
        "rollback"
    )
    pair.hosts["beta"].broken.add("v2")
    pair.settings = {"rollout": {"on_failure": "revert"}}
    pair.apply(chat=service("v2", args={"chunk": 256}), code=FAILED)
    change = "config-changed: image.local: localhost/v1:1 -> localhost/v2:1"
    assert pair.host.history()[-1]["reasons"][0].endswith(f"({change})")
    rows = " ".join(output("history", "--limit", "beta").split())
    assert f"{change.removeprefix('config-changed: ')} chat failed. It answers wrongly." in rows
    failed = pair.hosts["beta"].history()[-1]["release"]
    assert "failed, and was not kept" in output("diff", "--limit", "beta", failed, code=INVALID)


def test_hosts_with_one_config_show_one_edition(pair):
    summary = json.loads(output_of_apply(pair))["hosts"]
    alpha, beta = (summary[name]["services"]["chat"] for name in pair.hosts)
    assert alpha["release"] != beta["release"] and alpha["edition"] == beta["edition"]
    entries = json.loads(output("history", "--json"))["hosts"]
    assert {host["services"]["chat"][0]["edition"] for host in entries.values()} == {alpha["edition"]}
    chunks(pair, 1)
    assert len(re.findall(rf"chat +{alpha['edition']} +\w{{12}} +rolled back", pair.run("rollback"))) == 2


def test_a_config_that_was_reworded_between_two_hosts_deploys_is_one_edition_in_status(pair):
    def shown():
        fleet = Scope("hosts.py", (), (), (), ()).session().fleet
        found = {
            name: status.HostStatus({"chat": status.row_of(host.call(actions.READ_OVERVIEW, [])["chat"])})
            for name, host in pair.hosts.items()
        }
        status.renew_editions(fleet, found)
        assert all(
            f"edition {each.services['chat'].edition}" in str(status_table.lines(found, 100)) for each in found.values()
        )
        return {host["services"]["chat"]["edition"] for host in status.document(found)["hosts"].values()}

    pair.apply("--limit", "alpha", chat=service("v1"))
    pair.apply(chat=service("v1", port=8000))
    assert len({host.history()[-1]["edition"] for host in pair.hosts.values()}) == 2 and len(shown()) == 1
    pair.apply("--limit", "beta", chat=service("v1", port=8001))
    assert len(shown()) == 2


def output_of_apply(project):
    printed = project.apply("--json", chat=service("v1"))
    return printed[printed.index('{\n  "hosts"') :]


def test_it_follows_a_rename(pair):
    pair.apply(talk=service("v1", args={"chunk": 1}))
    first = pair.host.history("talk")[0]["release"]
    pair.apply(chat=service("v1", args={"chunk": 2}, renamed_from="talk"))
    assert said(first)[2:] == ["    args.chunk: 1 -> 2", "    name: talk -> chat"]
