"""The order of a host's switches, and of the stops and starts within one."""

import pytest

from unit_support import amd, plans
from unit_support.stand_in_hosts import Project, service

ABSENT = {"state": "absent"}
LIVE = {"load": "loaded", "active": "active", "enabled": "enabled"}
NEW = {"env": {"NEW": 1}}


def pulled(port, **keys):
    return {"engine": "custom", "command": ["serve"], "image": {"pull": "docker.io/org/engine:1"}, "port": port, **keys}


@pytest.fixture
def site(tmp_path):
    """Runs a, b and c, on the ports 8000 to 8002 and the GPUs 0 to 2. GPU 3 is free."""
    services = {name: pulled(8000 + index, gpus=[index]) for index, name in enumerate("abc")}
    return plans.Site(tmp_path, services, gpus=[amd(index) for index in range(4)])


def switches(site, changes):
    """Such as "a+b c": one switch of a and b, and then one of c."""
    for name, keys in changes.items():
        site.services.setdefault(name, pulled(8003, gpus=[3])).update(keys)
    site.pin()
    return " ".join("+".join(change["service"] for change in group) for group in site.plan().switches())


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        pytest.param({"a": NEW, "c": NEW}, "a c", id="unrelated changes go one by one"),
        pytest.param({"a": {"port": 8001}, "b": {"port": 8000}, "c": NEW}, "a+b c", id="a swap of ports"),
        pytest.param({"a": {"gpus": [2]}, "b": NEW, "c": {"gpus": [0]}}, "b a+c", id="a swap of GPUs"),
        pytest.param({"a": {"port": 8001}, "b": {"port": 8002}, "c": {"port": 9000}}, "a+b+c", id="a chain"),
        pytest.param({"a": ABSENT, "c": ABSENT, "d": {"port": 8000, "gpus": [2]}}, "a+c+d", id="two in the way"),
        pytest.param({"a": ABSENT, "b": ABSENT, "d": {"port": 8001}}, "b+d a", id="one of two in the way"),
        pytest.param({"a": ABSENT, "b": {"state": "stopped"}, "c": NEW}, "c a b", id="stops go last"),
        pytest.param({"a": {"stop_timeout": 7}, "b": NEW}, "b a", id="a mere rewrite goes last"),
        pytest.param({"a": ABSENT, "b": {"smoke": {"prompt": "Hi"}}}, "b a", id="a recheck goes before a stop"),
        pytest.param({"a": {"stop_timeout": 7}, "d": {"gpus": [0]}}, "d a", id="what keeps running frees nothing"),
        pytest.param({"a": NEW, "d": {"gpus": [0]}}, "a+d", id="a new release on a shared GPU"),
    ],
)
def test_services_share_a_switch_only_if_one_needs_what_another_frees(site, changes, expected):
    assert switches(site, changes) == expected


def test_a_mere_restart_frees_nothing(site):
    site.status("a")["answers"] = False
    assert switches(site, {"d": {"gpus": [0]}}) == "a d"


@pytest.mark.parametrize(
    ("unit", "expected"), [(LIVE, "a+d b"), ({**LIVE, "active": "inactive", "enabled": "disabled"}, "a d b")]
)
def test_a_replaced_unit_may_hold_anything_so_every_start_joins_its_switch(site, unit, expected):
    site.host["replaced"]["old.service"] = unit
    assert switches(site, {"a": NEW, "b": ABSENT, "d": {"replaces": ["old.service"]}}) == expected


def test_so_may_a_hand_written_unit_of_the_same_name(site):
    site.status("c").update(record=None, release=None)
    assert switches(site, {"a": NEW}) == "a+c"


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    return Project(tmp_path_factory, monkeypatch)


def steps(text):
    return text.split(", ")


def test_a_new_release_starts_once_the_old_has_stopped(project):
    project.apply(chat=service("v1"))
    project.apply(chat=service("v2"))
    assert project.host.events == steps("stop chat v1, start chat v2, prove chat v2")


@pytest.mark.parametrize(
    ("keys", "expected"), [({"stop_timeout": 7}, []), ({"smoke": {"prompt": "Hi"}}, ["prove chat v1"])]
)
def test_a_change_of_settings_stops_nothing(project, keys, expected):
    project.apply(chat=service("v1"))
    project.apply(chat=service("v1", **keys))
    assert (project.host.events, len(project.host.history())) == (expected, 2)


@pytest.mark.parametrize(
    ("port", "broken", "expected"),
    [
        (8001, False, "start next v2, prove next v2, stop chat v1"),
        (8000, False, "stop chat v1, start next v2, prove next v2"),
        (8001, True, "start next v2, prove next v2, stop next v2"),
        (8000, True, "stop chat v1, start next v2, prove next v2, stop next v2, start chat v1, prove chat v1"),
    ],
)
def test_a_renamed_service_stops_last_unless_it_holds_the_port(project, port, broken, expected):
    project.apply(chat=service("v1"))
    project.host.broken = {"v2"} if broken else set()
    project.apply(chat=ABSENT, next=service("v2", port=port), code=int(broken))
    assert project.host.events == steps(expected)
    assert project.host.serving == ({"chat": "v1"} if broken else {"next": "v2"})


def test_in_one_switch_all_stop_before_any_starts_and_the_first_is_proved_again(project):
    project.apply(a=service("a1", port=8000), b=service("b1", port=8001))
    project.apply(a=service("a2", port=8001), b=service("b2", port=8000))
    expected = "stop a a1, stop b b1, start a a2, prove a a2, start b b2, prove b b2, prove a a2"
    assert project.host.events == steps(expected)


def test_switches_end_at_the_first_that_fails_and_earlier_ones_stand(project):
    def release(number):
        return {name: service(f"{name}{number}", port=8000 + index) for index, name in enumerate("abc")}

    project.apply(**release(1))
    project.host.broken = {"b2"}
    project.apply(**release(2), code=1)
    assert project.host.serving == {"a": "a2", "b": "b1", "c": "c1"}
    assert not [event for event in project.host.events if " c " in event]


@pytest.mark.parametrize(("name", "keys"), [("chat", {}), ("old", {"replaces": ["old.service"]})])
def test_a_hand_written_unit_stops_before_its_successor_starts(project, name, keys):
    project.host.run_own_unit(name, "own")
    project.apply(chat=service("v1", **keys))
    # The first proof is the standard to which a restore would hold it.
    assert project.host.events == steps(f"prove {name} own, stop {name} own, start chat v1, prove chat v1")


@pytest.mark.parametrize("running", [True, False])
def test_a_hand_made_container_is_renamed_before_a_start_would_delete_it(project, running):
    project.host.make_own_container("chat", "own", running)
    project.apply(chat=service("v1"))
    kept, _ = project.host.containers
    assert kept.startswith("chat-before-") and project.host.serving == {"chat": "v1"}


def test_a_port_that_no_stop_frees_is_refused_before_any_switch(project):
    project.apply(a=service("a1", port=8000), b=service("b1", port=8001))
    project.host.run_own_unit("other", "own", port=9000)
    project.apply(a=service("a2", port=8000), b=service("b2", port=9000), code=1)
    assert project.host.events == []


def test_a_host_that_only_stops_a_service_waits_for_the_host_that_starts_it(tmp_path_factory, monkeypatch):
    project = Project(tmp_path_factory, monkeypatch, ("alpha", "beta"))
    project.apply("--limit", "alpha", chat=service("v1"))
    (project.root / "group_data/alpha.yaml").write_text("services: {chat: {state: absent}}")
    project.hosts["beta"].broken = {"v1"}
    project.apply(chat=service("v1"), code=1)
    assert project.host.events == []
    project.hosts["beta"].broken = set()
    project.apply(chat=service("v1"))
    assert [host.serving for host in project.hosts.values()] == [{}, {"chat": "v1"}]
