"""Busy is not dead: a stand-in with one slot, and clients whose requests outlast `smoke.timeout`."""

import pytest

from driving import container_id, standin_service
from driving.clients import clients

TIMEOUT = 3
TOKEN_SECONDS = 0.05
NETWORKS = [
    pytest.param("op", {}, id="rootless"),
    pytest.param("root", {}, id="rootful", marks=pytest.mark.long),
    pytest.param("op", {"network": "host"}, id="host-network", marks=pytest.mark.long),
]


def lasting(seconds):
    return int(seconds / TOKEN_SECONDS)


def deploy(project, host, smoke=None, env=None, **keys):
    """Returns the service's variables."""
    host.write("/srv/faults/mode", "", user="root")
    env = {"STANDIN_SLOTS": 1, "STANDIN_TOKEN_SECONDS": TOKEN_SECONDS, **(env or {})}
    unit = {"Container": {"Volume": "/srv/faults:/faults:ro"}}
    smoke = {"timeout": TIMEOUT, **(smoke or {})}
    project.use(host)
    project.services = {"chat": standin_service(listen="0.0.0.0", env=env, unit=unit, smoke=smoke, **keys)}
    project.apply()
    return env


@pytest.mark.parametrize(("user", "keys"), NETWORKS)
def test_a_deep_apply_leaves_a_busy_server_and_restarts_a_wedged_one(project, new_host, user, keys):
    host = new_host(user=user)
    deploy(project, host, **keys)
    before = container_id(host)
    with clients(host.address, 8000, stream=True, max_tokens=6000):
        text = project.apply("--deep").text
        assert "busy: chat is serving others" in text and "did not get to the smoke check" in text
        assert container_id(host) == before
        host.write("/srv/faults/mode", "wedge", user="root")
        with clients(host.address, 8000, path="/health", keep_alive=True, pause=0.1):
            assert project.kinds("--deep", code=3) == {"smoke-failed"}


@pytest.mark.long
def test_switches_among_clients_that_do_not_stream(project, new_host):
    host = new_host()
    env = deploy(project, host, env={"STANDIN_METRICS": 1})
    with clients(host.address, 8000, max_tokens=lasting(2 * TIMEOUT)):
        env["EDITION"] = "good"
        done = project.apply()
        assert "busy: chat is serving others" in done.text and "Paris" in done.stdout
        env["EDITION"] = "bad"
        project.services["chat"]["smoke"]["expect"] = "Lyon"
        failed = project.apply(code=1).stderr
        assert "does not contain 'Lyon'" in failed and "Restored and answering" in failed


@pytest.mark.long
def test_a_release_that_never_gets_to_the_probe_is_kept_and_said_to_be_unchecked(project, new_host):
    host = new_host()
    env = deploy(project, host, env={"STANDIN_TOKEN_SECONDS": 0.1})
    with clients(host.address, 8000, count=2, stream=True, max_tokens=6000):
        env["EDITION"] = "new"
        text = project.apply().text
        assert "with its answer unchecked" in text and "from the controller: It is serving other clients" in text
        assert "busy" in project.hostler("smoke").stdout
    assert "passed" in project.hostler("smoke").stdout


@pytest.mark.long
def test_a_speed_floor_is_judged_only_on_a_server_that_is_alone(project, new_host):
    host = new_host()
    env = deploy(project, host, env={"STANDIN_SLOTS": 4})
    env["EDITION"] = "new"
    project.services["chat"]["smoke"]["min_tokens_per_second"] = 1000
    with clients(host.address, 8000, path="/health", keep_alive=True, pause=0.1):
        assert "under the floor" in project.apply(code=1).stderr
        with clients(host.address, 8000, stream=True, max_tokens=6000):
            assert "its speed was not judged" in project.apply().text


@pytest.mark.long
def test_a_port_that_is_silent_because_everything_queues(project, new_host):
    host = new_host()
    deploy(project, host, smoke={"timeout": 15}, env={"STANDIN_QUEUES_EVERYTHING": 1})
    before = container_id(host)
    with clients(host.address, 8000, stream=True, max_tokens=lasting(15)):
        project.check()
        assert "running" in project.hostler("status").stdout
    # With no counters and no stream, only a finished answer shows. A finding that restarts nothing comes with it.
    host.run("chmod 600 .config/containers/systemd/chat.container")
    with clients(host.address, 8000, count=8, max_tokens=lasting(10)):
        project.apply()
    assert container_id(host) == before
