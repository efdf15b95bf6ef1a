"""Which release `hostler rollback` picks or refuses, and which one a failed switch goes back to."""

import pytest

from unit_support import nvidia, plans
from unit_support.stand_in_hosts import Project, service

FAILED, INVALID, DOWN = 1, 2, 4


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    return Project(tmp_path_factory, monkeypatch)


@pytest.fixture
def pair(tmp_path_factory, monkeypatch):
    return Project(tmp_path_factory, monkeypatch, ("alpha", "beta"))


def deploy(project, versions, *words, **keys):
    """Applies each in turn, and returns the first host's releases. A version called `bad` fails."""
    project.host.broken.add("bad")
    releases = {}
    for version in versions.split():
        project.apply(*words, chat=service(version, **keys), code=FAILED if version == "bad" else 0)
        releases[version] = project.host.history()[-1]["release"]
    return releases


def serving(project):
    return " ".join(host.serving.get("chat", "nothing") for host in project.hosts.values())


def rollback(project, *words, code=0):
    project.run("rollback", *words, code=code)
    return serving(project)


def leaves_alone(project, *words, code):
    project.run("rollback", *words, code=code)
    return not any(host.events for host in project.hosts.values())


@pytest.mark.parametrize(
    ("applied", "way_back"),
    [
        ("v1", ""),
        ("v1 v2", "v1"),
        ("v1 v2 v3", "v2 v1"),
        ("v1 v2 v1", "v2"),
        ("v1 v2 v1 v3", "v1 v2"),
        ("v1 bad", ""),
        ("v1 bad v2", "v1"),
        ("v1 v2 bad", "v1"),
    ],
)
def test_each_rollback_goes_one_passed_release_further_until_none_is_left(project, applied, way_back):
    deploy(project, applied)
    assert [rollback(project) for _ in way_back.split()] == way_back.split()
    assert leaves_alone(project, code=FAILED)


def test_the_release_that_was_left_is_rejected_until_it_is_applied_again(project):
    ids = deploy(project, "v1 v2")
    rollback(project)
    record, entry = project.host.record(), project.host.history()[-1]
    assert (record["release"], record["passed"], list(record["rejected"])) == (ids["v1"], [ids["v1"]], [ids["v2"]])
    assert (entry["action"], entry["previous"], entry["outcome"]) == ("rollback", ids["v2"], "committed")
    deploy(project, "v2")
    assert (project.host.record()["rejected"], rollback(project)) == ({}, "v1")


def test_a_rejected_release_is_passed_over_unless_it_is_named(project):
    ids = deploy(project, "v1 v2")
    rollback(project)
    deploy(project, "v3")
    assert [rollback(project), rollback(project, "--to", ids["v2"])] == ["v1", "v2"]


def test_a_restart_or_a_new_setting_is_no_step_to_go_back_over(project):
    deploy(project, "v1 v2")
    project.run("restart")
    deploy(project, "v2", stop_timeout=7)
    assert rollback(project) == "v1"


def test_a_pruned_release_is_passed_over_and_cannot_be_named(project):
    ids = deploy(project, "v1 v2 v3")
    project.host.prune(ids["v2"])
    assert leaves_alone(project, "--to", ids["v2"], code=INVALID)
    assert rollback(project) == "v1"


@pytest.mark.parametrize("length", [12, 7])
def test_a_release_is_named_in_full_or_by_its_start(project, length):
    ids = deploy(project, "v1 v2 v3")
    assert rollback(project, "--to", ids["v1"][:length]) == "v1"


@pytest.mark.parametrize(("name", "code"), [("v2", 0), ("bad", INVALID), ("unknown", INVALID)])
def test_naming_the_current_a_failed_or_an_unknown_release_changes_nothing(project, name, code):
    ids = deploy(project, "v1 bad v2")
    assert leaves_alone(project, "--to", ids.get(name, name), code=code)


def test_a_start_that_fits_two_releases_is_refused(project):
    starts = []
    while len(set(starts)) == len(starts):
        starts += [each[0] for each in deploy(project, f"v{len(starts)}").values()]
    assert leaves_alone(project, "--to", starts[-1], code=INVALID)


@pytest.mark.parametrize("loss", ["image", "tag", "weights", "secret"])
def test_a_release_that_lacks_something_is_refused_and_no_older_one_is_taken(project, monkeypatch, loss):
    monkeypatch.setenv("KEY", "one")
    (weights := project.root / "weights").write_text("weights")
    deploy(project, "v1")
    deploy(project, "v2", api_key={"env": "KEY"}, files={"/weights": {"path": str(weights)}})
    deploy(project, "v3")
    {
        "image": lambda: project.host.remove_image("v2"),
        "tag": lambda: project.host.untag("v2"),
        "weights": weights.unlink,
        "secret": project.host.secrets.clear,
    }[loss]()
    assert leaves_alone(project, code=FAILED)


def test_a_rotated_key_is_kept_to_go_back_to(project, monkeypatch):
    for key in ("one", "two"):
        monkeypatch.setenv("KEY", key)
        deploy(project, "v1", api_key={"env": "KEY"})
    rollback(project)
    assert [each["SecretData"] for each in project.host.secrets.values()] == ["one"]


def test_a_rollback_that_fails_goes_back_to_the_current_release(project):
    ids = deploy(project, "v1 v2")
    project.host.broken.add("v1")
    assert rollback(project, code=FAILED) == "v2"
    assert (project.host.record()["release"], list(project.host.record()["rejected"])) == (ids["v2"], [ids["v1"]])


def test_a_stopped_service_goes_back_and_stays_stopped(project):
    ids = deploy(project, "v1 v2")
    deploy(project, "v2", state="stopped")
    assert (rollback(project), project.host.record()["release"]) == ("nothing", ids["v1"])


def test_a_removal_ends_the_way_back(project):
    deploy(project, "v1")
    project.apply(chat={"state": "absent"})
    deploy(project, "v2")
    assert leaves_alone(project, code=FAILED)


def test_services_go_back_together_unless_one_is_selected(project):
    project.apply(a=service("a1", port=8000), b=service("b1", port=8001))
    project.apply(a=service("a2", port=8001), b=service("b2", port=8000))
    project.apply(a=service("a3", port=8001), b=service("b2", port=8000))
    rollback(project, "--service", "a")
    assert project.host.serving == {"a": "a2", "b": "b2"}
    rollback(project)
    assert project.host.serving == {"a": "a1", "b": "b1"}


@pytest.mark.parametrize(("name", "keys"), [("chat", {}), ("old", {"replaces": ["old.service"]})])
def test_from_the_first_release_it_goes_to_the_unit_that_was_taken_over(project, name, keys):
    project.host.run_own_unit(name, "own")
    deploy(project, "v1 v2", **keys)
    assert rollback(project) == "v1"
    rollback(project)
    assert (project.host.serving, project.host.record()["release"]) == ({name: "own"}, None)


def test_every_host_goes_to_its_own_release_of_the_config_that_is_named(pair):
    ids = deploy(pair, "v1 v2 v3")
    assert ids["v1"] not in pair.hosts["beta"].record()["passed"]
    assert rollback(pair, "--to", ids["v1"]) == "v1 v1"


def test_after_a_halted_rollout_one_step_back_everywhere_is_refused(pair):
    ids = deploy(pair, "v1 v2")
    deploy(pair, "v3", "--limit", "alpha")
    assert leaves_alone(pair, code=INVALID)
    assert (rollback(pair, "--to", ids["v2"]), pair.hosts["beta"].events) == ("v2 v2", [])
    assert rollback(pair) == "v1 v1"


@pytest.mark.parametrize(
    ("switches", "to", "expected"),
    [
        ("a1+b1 a2+b2 a3+b3", None, ["a2", "b2"]),
        ("a1+b1 a2 a3+b3", None, ["a1", "b1"]),
        ("a1+b1 a2+b2 a3+b3 a3+b3", None, ["a2", "b2"]),
        ("a1+b1 a2+b2 a3+b3", "b1", ["a1", "b1"]),
        ("a1+b1 a2 a3+b3", "a2", []),
        ("a3+b3", None, []),
    ],
)
def test_a_group_goes_to_a_switch_that_all_its_nodes_committed(tmp_path, switches, to, expected):
    """`a1+b1` is a switch in which the node a committed the release a1, and b committed b1."""
    group = {"engine": "vllm", "image": {"pull": "docker.io/org/e:1"}, "model": {"path": "/m"}, "nodes": ["a", "b"]}
    site, pasts = plans.Site(tmp_path, {"chat": group}, names="ab", gpus=[nvidia()]), {}
    for node, host in site.hosts.items():
        status, entries = host["services"]["chat"], []
        for number, switch in enumerate(switches.split()):
            own = [each for each in switch.split("+") if each.startswith(node)]
            entries += [{"switch": f"{number}-1", "release": each, "outcome": "committed"} for each in own]
        passed = [entry["release"] for entry in entries]
        status["record"].update(release=passed[-1], passed=passed)
        releases = {each: {**status["release"], "id": each} for each in passed}
        pasts[node] = {"chat": {"entries": entries, "releases": releases, "predecessors": []}}
    assert site.rollback(pasts, to) == expected


@pytest.mark.parametrize(("on_failure", "expected"), [("halt", "v2 v1"), ("revert", "v1 v1")])
def test_hosts_that_had_passed_go_back_with_a_failed_one_only_if_asked(pair, on_failure, expected):
    deploy(pair, "v1")
    (pair.root / "group_data/alpha.yaml").write_text(f"rollout: {{on_failure: {on_failure}}}")
    pair.hosts["beta"].broken.add("v2")
    pair.apply(chat=service("v2"), code=FAILED)
    assert serving(pair) == expected


@pytest.mark.parametrize(("applied", "expected"), [("v1 v2 bad", "v2"), ("v1 v2 bad bad", "v2"), ("bad", "nothing")])
def test_a_failed_switch_goes_back_to_what_ran(project, applied, expected):
    ids = deploy(project, applied)
    record = project.host.record()
    assert (serving(project), project.host.history()[-1]["outcome"]) == (expected, "restored")
    assert (record["release"], list(record["rejected"])) == (ids.get(expected), [ids["bad"]])
    assert ids["bad"] not in record["passed"]


def test_that_is_the_older_release_after_a_rollback(project):
    deploy(project, "v1 v2")
    rollback(project)
    deploy(project, "bad")
    assert serving(project) == "v1"


def test_it_comes_back_though_its_image_has_lost_its_tag(project):
    deploy(project, "v1")
    project.host.untag("v1")
    deploy(project, "bad")
    assert project.host.events[-2:] == ["start chat v1", "prove chat v1"]


def test_a_stopped_service_is_not_started_by_a_failed_switch(project):
    deploy(project, "v1")
    deploy(project, "v1", state="stopped")
    deploy(project, "bad")
    assert (serving(project), project.host.record()["state"]) == ("nothing", "stopped")


@pytest.mark.parametrize("kind", ["unit", "container"])
def test_a_hand_made_server_comes_back_too(project, kind):
    if kind == "unit":
        project.host.run_own_unit("chat", "own")
    else:
        project.host.make_own_container("chat", "own", running=True)
    deploy(project, "bad")
    assert (project.host.events[-2:], project.host.containers) == (["start chat own", "prove chat own"], ["chat"])


def test_all_services_of_a_switch_go_back_and_only_the_culprit_is_rejected(project):
    project.apply(a=service("a1", port=8000), b=service("b1", port=8001))
    project.host.broken.add("b2")
    project.apply(a=service("a2", port=8001), b=service("b2", port=8000), code=FAILED)
    assert project.host.serving == {"a": "a1", "b": "b1"}
    assert [len(project.host.record(name)["rejected"]) for name in "ab"] == [0, 1]


def test_if_what_ran_fails_too_the_service_is_down_and_no_older_release_is_tried(project):
    ids = deploy(project, "v1 v2")
    project.host.broken |= {"v2", "v3"}
    project.apply(chat=service("v3"), code=DOWN)
    assert (project.host.record()["release"], project.host.history()[-1]["outcome"]) == (ids["v2"], "down")
    assert "start chat v1" not in project.host.events


@pytest.mark.parametrize(("ignore", "code", "expected"), [([], FAILED, "v1"), (["no-way-back"], 0, "v2")])
def test_a_server_that_could_not_come_back_is_stopped_only_if_that_is_waived(project, ignore, code, expected):
    (weights := project.root / "weights").write_text("weights")
    deploy(project, "v1", files={"/weights": {"path": str(weights)}})
    weights.unlink()
    project.apply(chat=service("v2", ignore=ignore), code=code)
    assert (serving(project), "stop chat v1" in project.host.events) == (expected, bool(ignore))
