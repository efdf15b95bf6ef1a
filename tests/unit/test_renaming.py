"""`renamed_from` on hosts: the real commands and the real host-side code, with stand-ins for podman and systemd."""

import json
import re
from unittest import mock

import pytest

from hostler.pins.lockfile import Lockfile
from hostler.run.fleet.overviews import overviews
from hostler.run.prepare import node_links
from hostler.shared import actions
from unit_support import nvidia, plans, projects, snapshots, write
from unit_support.stand_in_hosts import Project, output, service

FAILED, INVALID, DRIFT = 1, 2, 3
ABSENT = {"state": "absent"}
KEY = {"env": "KEY"}


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("KEY", "one")
    return Project(tmp_path_factory, monkeypatch)


@pytest.fixture
def pair(tmp_path_factory, monkeypatch):
    return Project(tmp_path_factory, monkeypatch, ("alpha", "beta"))


def declare(project, **services):
    write(project.root, {"group_data/all.yaml": json.dumps({"services": services})})


def findings(code=DRIFT, words=()):
    found = json.loads(output("check", "--json", *words, code=code))["hosts"]["alpha"]["findings"]
    return {each["kind"]: each["detail"] for each in found}


def history(*words, host="alpha"):
    services = json.loads(output("history", "--json", *words))["hosts"][host]["services"]
    return {
        name: [f"{each['action']} {each['service']} {each['outcome']}" for each in entries]
        for name, entries in services.items()
    }


def renamed(version, old="old", **keys):
    return service(version, renamed_from=old, **keys)


def rollback(project, *words, code=0):
    project.run("rollback", *words, code=code)
    return project.host.serving


def deploy_and_rename(project, **keys):
    """Returns the releases of v1, of v2, and of v2 under the new name."""
    project.apply(old=service("v1", **keys))
    project.apply(old=service("v2", **keys))
    project.apply(new=renamed("v2", **keys))
    return project.host.record("new")["passed"]


@pytest.mark.parametrize("port", [8000, 8001])
@pytest.mark.parametrize("besides", [{}, {"old": ABSENT}], ids=["undeclared", "absent"])
def test_a_rename_is_one_switch(project, port, besides):
    project.apply(old=service("v1"))
    project.apply(**besides, new=renamed("v1", port=port))
    assert project.host.events == ["stop old v1", "start new v1", "prove new v1"]
    assert project.host.record("old")["undo"] == project.host.record("new")["undo"]
    assert findings(0) == {}


def test_a_failure_restores_the_old_name_and_is_in_its_history(project):
    project.apply(old=service("v1"))
    project.host.broken.add("bad")
    project.apply(new=renamed("bad"), code=FAILED)
    assert project.host.serving == {"old": "v1"}
    assert "failed before" in findings()["brings-back"]
    attempts = ["apply old committed", "apply new restored"]
    assert history() == history("--service", "new") == {"new": attempts}
    project.apply(new=renamed("v2"))
    assert history() == {"new": [*attempts, "apply new committed"]}
    assert rollback(project) == {"old": "v1"}


def test_the_key_can_stay_or_go(project):
    deploy_and_rename(project)
    record = project.host.record("new")
    for declared in (renamed("v2"), service("v2")):
        project.apply(new=declared)
        assert (project.host.events, project.host.record("new"), findings(0)) == ([], record, {})
        entries = ["apply old committed", "apply old committed", "apply new committed"]
        assert history() == history("--service", "new") == {"new": entries}
    assert re.findall(r"alpha +(\w+) +apply", output("history")) == ["old", "old", "new"]


@pytest.mark.parametrize("declared", [renamed("v2"), service("v2")], ids=["with the key", "without it"])
def test_rollbacks_go_back_through_the_rename_and_an_apply_returns(project, declared):
    deploy_and_rename(project, api_key=KEY)
    declared = {**declared, "api_key": KEY}
    declare(project, new=declared)
    assert rollback(project) == {"old": "v2"}
    assert project.host.events == ["stop new v2", "start old v2", "prove old v2"]
    assert "was rolled back" in findings()["brings-back"]
    (host,) = project._session(mock.Mock(limit=(), services=())).hosts
    assert list(overviews(host, is_narrowed=True)) == list(overviews(host, is_narrowed=False)) == ["old"]
    assert project.host.call(actions.FIND_PRESENT_NAMES, ["new"]) == ["old"]
    assert rollback(project, "--service", "new") == {"old": "v1"}
    assert history("--service", "new")["new"][2:] == ["apply new committed", *["rollback old committed"] * 2]
    rollback(project, code=FAILED)
    project.run("restart")
    assert project.host.events == ["stop old v1", "start old v1", "prove old v1"]
    project.apply(new=declared)
    assert (project.host.serving, findings(0), len(history()["new"])) == ({"new": "v2"}, {}, 7)


def test_stopping_what_a_rollback_brought_back_keeps_the_rename_waiting(project):
    deploy_and_rename(project)
    declare(project, new=service("v2"))
    rollback(project)
    project.apply(new=service("v2", state="stopped", backend="rocm"))
    assert (project.host.serving, findings(0)) == ({}, {})
    project.apply(new=service("v2"))
    assert (project.host.serving, list(history())) == ({"new": "v2"}, ["new"])


def test_to_names_a_release_of_either_name(project):
    first, _, last = deploy_and_rename(project)
    assert rollback(project, "--to", first[:8]) == {"old": "v1"}
    assert rollback(project, "--to", last) == {"new": "v2"}
    assert findings(0) == {}


def test_a_failed_rollback_restores_the_new_name(project):
    first, *_ = deploy_and_rename(project)
    project.host.broken.add("v1")
    assert rollback(project, "--to", first, code=FAILED) == {"new": "v2"}
    assert (findings(0), history()["new"][-1]) == ({}, "rollback old restored")


def test_after_a_rollback_the_old_config_has_no_drift(project):
    deploy_and_rename(project)
    rollback(project)
    declare(project, old=service("v2"))
    assert findings(0) == {}


def test_secrets_stay_for_the_way_back_and_go_with_the_service(project):
    project.apply(old=service("v1", api_key=KEY))
    project.apply(new=renamed("v1", api_key=KEY))
    assert sorted(name.split(".")[1] for name in project.host.secrets) == ["new", "old"]
    project.apply(new={**ABSENT, "renamed_from": "old"})
    assert (project.host.serving, project.host.secrets) == ({}, {})


@pytest.mark.parametrize("words", [(), ("--service", "new")])
def test_prune_counts_the_releases_of_both_names(project, words):
    first, second, _ = deploy_and_rename(project, api_key=KEY)

    def listed(keep):
        text = output("prune", "--dry", "--keep", str(keep), *words)
        assert "shared" not in text
        return sorted(re.findall(r"alpha +(?:release|secret|image) +(old/\w+|hostler\.old|\S+/v\d)", text))

    assert listed(2) == []
    assert listed(1) == ["localhost/hostler/v1", f"old/{first}"]
    assert listed(0) == ["hostler.old", "localhost/hostler/v1", *sorted([f"old/{first}", f"old/{second}"])]


def test_a_fleet_is_renamed_host_by_host(pair):
    alpha, beta = pair.hosts.values()
    pair.apply(old=service("v0"))
    pair.apply(old=service("v1"))
    before = alpha.record("old")["release"]
    pair.apply("--limit", "alpha", new=renamed("v1"))
    assert (alpha.serving, beta.serving) == ({"new": "v1"}, {"old": "v1"})
    assert history("--service", "new", host="beta") == {"new": ["apply old committed"] * 2}
    # One step back everywhere would take beta too far.
    assert "beta is on the release that alpha would go back to" in output("rollback", "-y", code=INVALID)
    pair.run("rollback", "--to", before)
    assert (alpha.serving, beta.events) == ({"old": "v1"}, [])
    pair.apply(new=renamed("v1"))
    assert alpha.serving == beta.serving == {"new": "v1"}
    pair.run("rollback", "--to", before)
    assert alpha.serving == beta.serving == {"old": "v1"}


def test_a_rollout_that_is_reverted_gives_back_the_name_and_the_history(pair):
    alpha, beta = pair.hosts.values()
    pair.apply(old=service("v1"))
    pair.apply(old=service("v2"))
    for host in (alpha, beta):
        host.load("localhost/v3:1")
    beta.broken.add("v3")
    config = {"rollout": {"on_failure": "revert"}, "services": {"new": renamed("v3")}}
    write(pair.root, {"group_data/all.yaml": json.dumps(config)})
    pair.run("apply", code=FAILED)
    assert alpha.serving == beta.serving == {"old": "v2"}
    assert history()["new"][2:] == ["apply new committed", "revert old committed"]
    pair.run("rollback")
    assert alpha.serving == beta.serving == {"old": "v1"}


def test_a_host_that_never_had_the_old_name_just_installs(project):
    project.apply(new=renamed("v1"))
    assert (project.host.serving, project.host.record("old"), findings(0)) == ({"new": "v1"}, None, {})
    assert history("--service", "new") == {"new": ["apply new committed"]}


def test_a_host_that_has_both_names_keeps_both(project):
    project.apply(old=service("v1"), new=service("v2", port=8001))
    project.apply(new=renamed("v2", port=8001))
    assert (project.host.events, list(findings())) == ([], ["undeclared"])


def test_a_chain_of_renames_keeps_all_of_it(project):
    project.apply(a=service("v1"))
    project.apply(b=renamed("v2", "a"))
    project.apply(c=renamed("v3", "b"))
    assert history() == {"c": [f"apply {name} committed" for name in "abc"]}
    assert [rollback(project), rollback(project)] == [{"b": "v2"}, {"a": "v1"}]
    project.apply(c=renamed("v3", "b"))
    assert (project.host.serving, rollback(project)) == ({"c": "v3"}, {"a": "v1"})


def test_a_host_that_missed_a_rename_follows_the_chain(project):
    project.apply(a=service("v1"))
    project.apply(b={**ABSENT, "renamed_from": "a"}, c=renamed("v1", "b"))
    assert project.host.events == ["stop a v1", "start c v1", "prove c v1"]
    assert (findings(0), rollback(project)) == ({}, {"a": "v1"})


def test_renaming_back(project):
    project.apply(old=service("v1"))
    project.apply(new=renamed("v2"))
    project.apply(old=renamed("v3", "new"))
    assert history() == {"old": [f"apply {name} committed" for name in ("old", "new", "old")]}
    assert [rollback(project), rollback(project)] == [{"new": "v2"}, {"old": "v1"}]


@pytest.mark.parametrize(("before", "events"), [("running", ["stop old v2"]), ("stopped", [])])
def test_a_stopped_service_is_renamed_without_a_start(project, before, events):
    project.apply(old=service("v1"))
    project.apply(old=service("v2", state=before))
    project.apply(new=renamed("v2", state="stopped"))
    assert (project.host.events, project.host.record("old")["release"], findings(0)) == (events, None, {})
    project.apply(new=renamed("v2"))
    assert rollback(project) == {"old": "v2" if before == "running" else "v1"}


def test_absent_under_the_new_name_removes_the_old_one(project):
    project.apply(old=service("v1"))
    project.apply(new={**ABSENT, "renamed_from": "old"})
    assert (project.host.serving, findings(0)) == ({}, {})


def test_service_selects_a_rename_by_its_new_name(project):
    project.apply(old=service("v1"), other=service("v1", port=8001))
    services = {"new": renamed("v1"), "other": service("v2", port=8001)}
    declare(project, **services)
    assert "It is now called new." in output("apply", "-y", "--service", "old", code=INVALID)
    project.apply("--service", "old", old=ABSENT, **services)
    assert project.host.events == []
    assert "Add `--service new`" in findings(words=["--service", "old"])["undeclared"]
    project.apply("--service", "new", old=ABSENT, **services)
    assert project.host.serving == {"new": "v1", "other": "v1"}


def test_the_old_name_can_be_used_again_and_is_not_rolled_back_over(project):
    deploy_and_rename(project)
    project.apply(new=service("v2"), old=service("v7", port=8001))
    assert {name: len(entries) for name, entries in history().items()} == {"new": 3, "old": 1}
    assert "which another service of alpha has now" in output("rollback", "-y", "--service", "new", code=INVALID)
    others = project.host.record("new")["passed"][0]
    assert "No selected host has a release" in output(
        "rollback", "-y", "--service", "old", "--to", others, code=INVALID
    )
    assert output("prune", "--dry") == "Nothing to prune.\n"
    assert project.host.serving == {"new": "v2", "old": "v7"}


@pytest.mark.parametrize("is_pruned", [False, True])
def test_the_way_back_reaches_the_unit_that_the_old_name_took_over(project, is_pruned):
    project.host.run_own_unit("old", "own")
    project.apply(old=service("v1"))
    project.apply(new=renamed("v2"))
    if is_pruned:
        project.host.prune(project.host.record("new")["passed"][0], "old")
    else:
        assert rollback(project) == {"old": "v1"}
    assert rollback(project) == {"old": "own"}
    assert project.host.record("new")["release"] is None
    assert len(history("--service", "new")["new"]) == (3 if is_pruned else 4)


def test_a_neighbour_that_takes_the_old_port_joins_the_switch(project):
    project.apply(old=service("v1"))
    project.host.broken.add("bad")
    project.apply(new=renamed("v1", port=8001), other=service("bad"), code=FAILED)
    assert project.host.serving == {"old": "v1"}
    project.apply(other=service("v2"), new=renamed("v1", port=8001))
    assert project.host.serving == {"other": "v2", "new": "v1"}


def test_a_commit_that_is_done_twice_moves_the_history_once(project, monkeypatch):
    project.apply(old=service("v1"))
    with monkeypatch.context() as patched:
        journal = project.host.module("agent.switch.journal")
        patched.setattr(journal, "end", lambda end=journal.end: _fail_while(journal.unfinished(), end))
        project.apply(new=renamed("v1"), code=FAILED)
    project.apply(new=renamed("v1"))
    assert history() == {"new": ["apply old committed", "apply new committed"]}
    assert rollback(project) == {"old": "v1"}


def _fail_while(is_unfinished, end):
    if is_unfinished:
        raise OSError(30, "Read-only file system")
    end()


def test_the_plan_says_what_else_changes(project, monkeypatch):
    named = {"command": ["serve", "{name}"], "api_key": KEY}
    project.apply(old=service("v1", **named))
    declare(project, new=renamed("v1", **named))
    found = findings()
    assert list(found) == ["renamed", "served-name-changes"]
    assert "clients that ask for old may fail" in found["served-name-changes"]
    assert "  rename old to new: stop, start\n" in output("check", code=DRIFT)
    declare(project, new=renamed("v1", **named, served_name="old"))
    assert list(findings()) == ["renamed"]
    monkeypatch.setenv("KEY", "two")
    assert list(findings()) == ["renamed", "secret-changed"]
    monkeypatch.setenv("KEY", "one")
    declare(project, new=renamed("v1", **named, env={"MORE": "1"}))
    changed = re.findall(r"(?m)^ +[-+](?![-+]{2})(.+)", output("check", "--diff", code=DRIFT))
    assert changed and all("MORE" in line for line in changed)


GPU_SERVICE = {"engine": "vllm", "image": {"pull": "docker.io/org/engine:1"}, "model": {"path": "/m"}}


def site_to_rename(root, keys, **how):
    site = plans.Site(root, {"old": keys}, **how)
    site.services = {"new": {**keys, "renamed_from": "old"}}
    return site


def test_the_nodes_of_a_group_are_renamed_together(tmp_path):
    site = site_to_rename(tmp_path, {**GPU_SERVICE, "nodes": ["a", "b"]}, names="ab", gpus=[nvidia()])
    for host in site._survey():
        ((leaving, coming),) = host.plan.switches()
        assert (leaving["service"], leaving["state"], coming["renamed_from"]) == ("old", "absent", "old")
        assert coming["restart"] and coming["release"]["checks"]["node"]["hosts"] == ["a", "b"]
        assert plans.kinds(host.plan) == {"renamed", "served-name-changes"}
        assert host.nodes_of("old") == host.nodes_of("new") == ["a", "b"]


def test_the_old_servers_memory_counts_as_free(tmp_path):
    site = site_to_rename(tmp_path, GPU_SERVICE, gpus=[nvidia()])
    (gpu,) = site.host["gpus"]
    site.status("old")["record"]["proof"]["vram"] = {gpu["pci"]: gpu["vram"]}
    assert plans.work(site.plan()) == {"restart", "write"}


def test_a_lost_gpu_is_noticed_under_the_new_name(tmp_path):
    site = site_to_rename(tmp_path, {**GPU_SERVICE, "engine": "custom", "command": ["serve"]}, gpus=[nvidia()])
    site.host["gpus"] = []
    assert plans.kinds(site.plan()) == {"cannot-run"}
    site.services["new"]["state"] = "stopped"
    ((change,),) = site.plan().switches()
    assert (change["service"], change["state"], change["release"]) == ("old", "stopped", site.status("old")["release"])


def test_a_pin_that_differs_between_the_names_is_pointed_out(tmp_path):
    site = site_to_rename(tmp_path, {**GPU_SERVICE, "model": {"hub": "org/model"}}, gpus=[nvidia()])
    assert "lock --update" not in site.plan().findings[0].detail
    lockfile = Lockfile(tmp_path)
    lockfile.hand_over("old", "new")
    lockfile.save()
    site.pin("9" * 40)
    assert re.search("pin for model is not the one that old runs.*--update new", site.plan().findings[0].detail)


def test_a_rename_shows_the_upgrade_that_it_brings_in(tmp_path):
    with mock.patch("hostler.plan.upgrades.DIALECT", 1):
        site = site_to_rename(tmp_path, {**GPU_SERVICE, "served_name": "old"}, gpus=[nvidia()])
    assert plans.kinds(site.plan()) == {"renamed", "config-changed"}


def test_a_running_group_is_not_asked_for_the_ports_that_it_holds(tmp_path, monkeypatch):
    site = site_to_rename(tmp_path, {**GPU_SERVICE, "nodes": ["a", "b"]}, names="ab", gpus=[nvidia()])
    hosts = {host.name: host for host in site._survey()}
    monkeypatch.setattr(node_links, "_unreached", unreached := mock.Mock(return_value=[]))
    node_links.try_all(mock.Mock(hosts=hosts), hosts["a"])
    unreached.assert_called_once_with(list(hosts.values()), mock.ANY, True)


def test_a_rename_does_not_move_a_service_to_another_store_scope_or_account(tmp_path):
    site = site_to_rename(tmp_path, GPU_SERVICE, gpus=[nvidia()])
    site.status("old")["record"]["store"] = "/elsewhere"
    assert "store-changed" in plans.kinds(site.plan())
    for facts, kind in (
        ({"other_scope": "/old.container"}, "scope-changed"),
        ({"other_account": "llm"}, "other-account"),
    ):
        site.host["services"]["old"] = snapshots.service_status(**facts)
        assert (kind in plans.kinds(site.plan()), plans.work(site.plan())) == (True, {"invalid"})


@pytest.mark.parametrize(
    ("services", "complaint"),
    [
        ({"a": "renamed_from: a"}, "services.a.renamed_from: is the service's own name"),
        ({"a": "port: 1", "b": "renamed_from: a"}, "services.b.renamed_from: a is still declared"),
        ({"a": "state: stopped", "b": "renamed_from: a"}, "services.b.renamed_from: a is still declared"),
        ({"b": "renamed_from: a", "c": "renamed_from: a, port: 1"}, "services.c.renamed_from: b is renamed from a too"),
        ({"a": "state: absent, renamed_from: b", "b": "renamed_from: a"}, "a is in turn renamed from b"),
    ],
)
def test_a_rename_that_cannot_be_meant_is_refused(tmp_path, services, complaint):
    assert any(complaint in each for each in projects.complaints(tmp_path, plans.local_yaml(**services)))
