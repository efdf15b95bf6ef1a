"""Six hosts, in waves."""

import urllib.request

import pytest

from driving import container_id, standin, standin_service
from driving.watching import sampling


def edition(name, **env):
    return standin_service(listen="0.0.0.0", env={"EDITION": name, **env})


def editions(hosts):
    return [standin(host)["env"]["EDITION"] for host in hosts]


def watching(hosts):
    """Gathers the sets of hosts that were down at the same time."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def is_down(host):
        try:
            direct.open(f"http://{host.address}:8000/v1/models", timeout=1).close()
        except OSError as error:  # A server that is down refuses; a slow one is only on a busy machine.
            return not isinstance(getattr(error, "reason", error), TimeoutError)
        return False

    def look():
        # Asked twice, so that one host that comes up and another that goes down do not count as both down.
        down = [host for host in hosts if is_down(host)]
        yield frozenset(host.name for host in down if is_down(host))

    return sampling(look, 0.1)


@pytest.fixture
def fleet(project, new_host):
    def make(size):
        hosts = [new_host(f"h{number}", user="op" if number % 2 else "root") for number in range(1, size + 1)]
        project.use(*hosts)
        project.settings = {"rollout": {"canary": 0, "batch": "100%"}}
        project.services = {"chat": edition("old")}
        project.apply()
        return hosts

    return make


def test_a_bad_release_reaches_only_the_canary_and_a_good_one_a_batch_at_a_time(project, fleet):
    hosts = fleet(6)
    before = [container_id(host) for host in hosts]
    project.settings = {"rollout": {"canary": 1, "batch": "34%"}}
    project.services = {"chat": edition("bad", STANDIN_FAULT="garbage")}

    failed = project.apply(door="pyinfra", code=1)

    assert [container_id(host) == was for host, was in zip(hosts, before, strict=True)] == [False, *[True] * 5]
    assert editions(hosts) == ["old"] * 6 and failed.stdout.count("not tried") == 5

    project.services = {"chat": edition("new", STANDIN_LOAD_SECONDS=2)}
    with watching(hosts) as seen:
        project.apply(door="pyinfra")

    waves = [{"h1"}, {"h2", "h3"}, {"h4", "h5"}, {"h6"}]
    assert set().union(*seen) == {host.name for host in hosts}
    assert all(any(down <= wave for wave in waves) for down in seen)
    assert editions(hosts) == ["new"] * 6


@pytest.mark.long
def test_halt_revert_and_carrying_on(project, fleet):
    hosts = fleet(3)
    project.services = {"chat": edition("new")}
    project.write("group_data/h3.yaml", "services: {chat: {env: {STANDIN_FAULT: crash}}}")
    project.settings = {"rollout": {"batch": 1, "on_failure": "revert"}}
    # h2 is only healed, and a revert must not stop it again.
    held = project.write("group_data/h2.yaml", "services: {chat: {env: {EDITION: old}}}")
    hosts[1].run("systemctl stop chat")
    assert project.apply(code=1).stdout.count("reverted") == 1
    held.unlink()
    assert editions(hosts) == ["old"] * 3

    project.settings = {"rollout": {"batch": 1}}
    project.apply(code=1)
    assert editions(hosts) == ["new", "new", "old"]

    assert "h3 is on" in project.hostler("rollback", "-y", code=2).stderr

    first = project.hostler("history", "--json").json["hosts"]["h1"]["services"]["chat"][0]["release"]
    project.hostler("rollback", "--to", first, "-y")
    assert editions(hosts) == ["old"] * 3
    project.apply(code=1)

    before = container_id(hosts[0])
    (project.folder / "group_data/h3.yaml").unlink()
    assert "Wave" not in project.apply().stderr
    assert editions(hosts) == ["new"] * 3 and container_id(hosts[0]) == before


@pytest.mark.parametrize("door", ["hostler", "pyinfra"])
@pytest.mark.long
def test_a_host_that_is_not_ready_stops_the_rollout_before_any_switch(project, fleet, door):
    hosts = fleet(2)
    project.services = {"chat": edition("new")}
    project.write("group_data/h2.yaml", "services: {chat: {unit: {Container: {NoSuchKey: 1}}}}")
    assert "--exclude h2" in project.apply(door=door, code=1).stderr
    hosts[1].power_cut()
    assert "--exclude h2" in project.apply(door=door, code=1).stderr
    assert editions(hosts[:1]) == ["old"]
    project.apply("--exclude", "h2", door=door)
    assert editions(hosts[:1]) == ["new"]
