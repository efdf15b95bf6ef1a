"""Real HAProxy on lab hosts, in front of stand-in engines, with clients that stream throughout."""

import json
import ssl
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from driving import container_id, edition, serving, wait_until
from driving.gateways import CLIENT_KEY, declare, gateway, replica
from driving.streams import Streams, from_standin
from lab.authority import issue_certificates
from lab.real_engines import haproxy


def results(done):
    hosts = done.json["hosts"]
    return {f"{host} {name}": each["result"] for host in hosts for name, each in hosts[host]["services"].items()}


@pytest.fixture
def pair(lab, project):
    """A rootless host with a replica and the gateway, and a rootful one with a replica."""
    front, back = lab.host("front"), lab.host("back", user="root")
    try:
        project.use(front, back)
        project.env["CHAT_KEY"] = "the-engines-first-key"
        project.services = {"chat": replica("1", api_key={"env": "CHAT_KEY"})}
        declare(project, front, gateway=gateway(project, front))
        yield front, back
    finally:
        front.remove()
        back.remove()


def streams(host, count=4, **how):
    return Streams(from_standin(host.address, key=CLIENT_KEY, **how), count)


def test_no_client_notices_a_new_release_with_a_new_key_or_one_that_fails(project, pair):
    front, back = pair
    invitation = project.apply().stderr.split("\n\n")[-1].splitlines()
    assert invitation[:2] == [f"URL:   http://{front.address}:4000/v1", "Model: chat"]
    assert "stand-in engine" in back.run(f"ALICE_KEY={CLIENT_KEY}; {invitation[2]}").stdout
    haproxy_container = container_id(front, "gateway")

    with streams(front) as clients:
        project.env["CHAT_KEY"] = "the-engines-second-key"
        project.settings = {"rollout": {"canary": 0, "batch": "100%"}}
        done = project.apply("--json")
        assert results(done) == {"front gateway": "reloaded", "front chat": "switched", "back chat": "switched"}
        assert "Now front, so that each model keeps a replica." in done.stderr
        project.services["chat"] = replica("2", "wrong-answer", api_key={"env": "CHAT_KEY"})
        assert "Restored and answering" in project.apply(code=1).text
        clients.await_more()
    clients.assert_unharmed()

    project.services["chat"] = replica("1", api_key={"env": "CHAT_KEY"})
    assert project.kinds() == set()
    assert container_id(front, "gateway") == haproxy_container
    log = project.hostler("logs", "--service", "gateway", "-n", "1000").text
    assert all(f"key=alice model=chat replica={host.name}/chat" in log for host in pair)
    on_disk = f"grep -rlF -e {CLIENT_KEY} /home/op /run/user; grep -rlF the-engines /home/op/.local/*/hostler; true"
    assert front.run(on_disk, "root").stdout == "" and CLIENT_KEY not in log


@pytest.mark.long
def test_a_stop_on_request_drains_and_is_no_fault_of_the_gateways(project, pair):
    front, _ = pair
    project.apply()
    with streams(front) as clients:
        for command in ("stop", "start"):
            project.hostler(command, "--service", "chat", "--limit", "back", "-y")
            project.check()
            clients.await_more()
    clients.assert_unharmed()
    project.hostler("stop", "-y")
    assert project.kinds() == {"stopped-on-request"} and "URL:" not in project.apply().stderr
    # Its image has no program but sh and HAProxy.
    assert project.hostler("shell", "--service", "gateway", "--", "sh", "-c", "echo ${PATH:+set}").stdout == "set\n"


@pytest.mark.long
def test_nor_a_restart_a_rollback_a_new_port_or_a_stop(project, pair):
    front, back = pair
    project.apply(door="pyinfra")
    haproxy_container = container_id(front, "gateway")
    with streams(front) as clients:
        project.env["CHAT_KEY"] = "the-engines-second-key"
        project.services["chat"] = replica("2", port=8001, api_key={"env": "CHAT_KEY"})
        project.apply(door="pyinfra")
        project.hostler("restart", "-y")
        project.hostler("rollback", "-y")
        assert serving(back, key="the-engines-first-key") == "1"
        project.services = {"talk": replica("3", api_key={"env": "CHAT_KEY"}, renamed_from="chat", served_name="chat")}
        assert "The gateway on front does not know talk" in project.apply("--service", "talk", code=1).text
        project.apply()
        declare(project, back, services={"talk": {"state": "stopped"}})
        project.apply()
        assert serving(back) is None
        clients.await_more()
    clients.assert_unharmed()
    assert container_id(front, "gateway") == haproxy_container
    assert project.kinds() == set()
    assert project.hostler("status", "--json").json["hosts"]["front"]["services"]["gateway"]["state"] == "running"
    for command in ("smoke", "doctor", "show", "history"):
        assert "gateway" in project.hostler(command).stdout


@pytest.mark.long
def test_the_last_replica_is_not_taken_while_another_is_down(project, pair):
    front, back = pair
    project.apply()
    back.run("systemctl stop chat")
    wait_until(lambda: "replica-unreached" in project.kinds(code=3), what="the gateway to notice")
    with streams(front) as clients:
        before = container_id(front)
        project.services["chat"] = replica("2", api_key={"env": "CHAT_KEY"})
        text = project.apply("--limit", "front", code=1).text
        assert "chat is the last replica of chat that is up" in text and "Down: chat on back." in text
        assert container_id(front) == before
        assert "Wave 1 of 2: back" in project.apply().text
    clients.assert_unharmed()


@pytest.mark.long
def test_what_the_gateway_cannot_reach_is_an_error_with_the_fix(project, pair):
    front, back = pair
    text = project.apply("--limit", "front", code=1).text
    assert f"cannot use chat on back. Nothing answers at {back.address} port 4019." in text
    rules = "add table inet lab\nadd chain inet lab in { type filter hook prerouting priority -300; }\n"
    back.run("nft -f -", input=f"{rules}add rule inet lab in ip saddr {front.address} tcp dport 8000 drop\n")
    assert "chat passed, and the gateway on front cannot use it. Its port" in project.apply(code=1).text
    assert project.kinds(code=3) == {"replica-unreached"}
    back.run("nft delete table inet lab")
    project.apply()

    with streams(front) as clients:
        # A key that the gateway is not told of, and an address that leads nowhere, are both taken back.
        project.env["CHAT_KEY"] = "unknown-to-the-gateway"
        assert "It takes no key that the gateway has." in project.apply("--limit", "back", code=1).text
        assert serving(back, key="the-engines-first-key") == "1"
        project.env["CHAT_KEY"] = "the-engines-first-key"
        declare(project, back, address="127.0.0.9")
        text = project.apply(code=1).text
        assert "It does not reach chat on back, as it did before." in text and "Restored and answering" in text
    clients.assert_unharmed()

    # A key is revoked while a host is down.
    declare(project, back)
    back.power_cut()
    project.env["ALICE_KEY"] = "another"
    assert results(project.apply("--exclude", "back", "--json", code=1))["front gateway"] == "reloaded"
    assert from_standin(front.address, key=CLIENT_KEY, sentences=1)(0) == "failed with 401"
    assert from_standin(front.address, key="another", sentences=1)(0) == "whole"


@pytest.mark.long
@pytest.mark.parametrize("user", ["op", "root"])
def test_beside_a_lone_engine_on_loopback_with_tls(lab, project, new_host, tmp_path, user):
    host = new_host(user=user)
    project.use(host)
    project.services = {"chat": replica("1", listen="127.0.0.1")}
    project.apply()
    engine = container_id(host)

    project.settings = {"gateway": {**gateway(project, host), "keys": {}}}
    assert "Whoever can reach port 4000 can use every model." in project.check(code=3).text
    project.settings = {"gateway": gateway(project, host)}
    project.apply()
    assert container_id(host) == engine
    assert "127.0.0.1:4019" in host.run("ss -ltn").stdout
    with streams(host) as clients:
        project.services = {"chat": replica("2", listen="127.0.0.1", env={"STANDIN_LOAD_SECONDS": "3"})}
        project.apply()
    clients.assert_unharmed()
    assert clients.slowest > 6

    def certified_by(folder):
        folder.mkdir()
        issue_certificates(folder, host.address)
        tls = {"cert": {"file": str(folder / "server.crt")}, "key": {"file": str(folder / "server.key")}}
        project.settings["gateway"]["tls"] = tls
        return ssl.create_default_context(cafile=folder / "ca.crt")

    def models(context):
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )
        request = urllib.request.Request(f"https://{host.address}:4000/v1/models", headers={"x-api-key": CLIENT_KEY})
        with opener.open(request, timeout=30) as response:
            return [each["id"] for each in json.load(response)["data"]]

    first = certified_by(tmp_path / "first")
    assert f"URL:   https://{host.address}:4000/v1" in project.apply().text
    assert models(first) == ["chat"]
    haproxy_container, second = container_id(host, "gateway"), certified_by(tmp_path / "second")
    key, project.settings["gateway"]["tls"]["key"] = (
        project.settings["gateway"]["tls"]["key"],
        {"file": str(tmp_path / "first/server.key")},
    )
    text = project.apply(code=1).text
    assert "HAProxy refuses the gateway's config" in text and "No server was stopped" in text
    assert models(first) == ["chat"]
    project.settings["gateway"]["tls"]["key"] = key
    assert "  reload gateway\n" in project.apply().text
    assert (models(second), container_id(host, "gateway")) == (["chat"], haproxy_container)

    project.hostler("prune", "-y", "--data", "keep_releases=0")
    project.hostler("restart", "-y", "--service", "gateway")
    host.reboot()
    wait_until(lambda: project.check(code=None).returncode == 0, what="the boot")
    assert models(second) == ["chat"]

    scope = "" if user == "root" else "--user"
    host.run(f"systemctl {scope} stop hostler-rotation.socket gateway")
    assert project.kinds(code=3) == {"rotation-socket", "stopped"}
    project.settings["gateway"]["image"] = haproxy.add_image(host, "localhost/lab/haproxy:newer", haproxy.NEWER)
    project.apply()
    assert models(second) == ["chat"]


@pytest.mark.long
def test_a_new_image_waits_for_a_stream_from_before_a_reload(project, new_host):
    host = new_host()
    project.use(host)
    project.services, project.settings = {"chat": replica("1")}, {"gateway": gateway(project, host)}
    project.apply()
    newer = haproxy.add_image(host, "localhost/lab/haproxy:newer", haproxy.NEWER)
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(from_standin(host.address, key=CLIENT_KEY, sentences=130), 0)
        project.hostler("restart", "-y", "--service", "gateway")
        project.settings["gateway"]["image"] = newer
        assert "draining gateway: 1 in flight" in project.apply().text
        assert stream.result() == "whole"
    assert project.kinds() == set()


def test_a_gateway_is_pulled_pinned_and_removed_without_a_trace(lab, project, new_host):
    host = new_host(user="root")
    project.use(host)
    image = lab.registry.push_layer("library/haproxy:3", haproxy.archive())
    project.services, project.settings = {"chat": edition("1")}, {"gateway": {"image": {"pull": image}}}
    assert "URL:   http://127.0.0.1:4000/v1 (from alpha itself)" in project.apply().text
    assert lab.registry.digest(image) in (project.folder / "hostler.lock").read_text()
    engine = container_id(host)

    project.settings["gateway"]["state"] = "absent"
    project.hostler("prepare", "-y")
    assert ":4019 " in host.run("ss -ltn").stdout
    assert "URL:   http://127.0.0.1:8000/v1" in project.apply().text
    files = "find /etc/systemd /etc/containers /run/hostler -name '*gateway*' -o -name 'hostler-rot*'"
    assert host.run(f"ss -ltn | grep ':40[01][09] '; podman secret ls -q; {files}").stdout == ""
    assert (container_id(host), serving(host)) == (engine, "1")


@pytest.mark.long
def test_with_a_proxy_of_ones_own_the_commands_run_around_the_same_drain(project, new_host):
    host = new_host()
    project.use(host)
    project.services = {"chat": replica("1")}
    project.apply()
    note = 'echo "$HOSTLER_HOST $HOSTLER_SERVICES ${HOSTLER_RESULT-out}" >>notes'
    project.settings = {"rollout": {"before": note, "after": note}}
    project.services = {"chat": replica("2")}
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(from_standin(host.address, 8000, sentences=60), 0)
        assert "draining chat: 1 in flight" in project.apply().text
        assert stream.result() == "whole"

        project.services = {"chat": replica("3", drain=1)}
        stream = pool.submit(from_standin(host.address, 8000, sentences=1000), 0)
        assert "1 still in flight after 1 s" in project.apply().text
        assert stream.result() == "cut"
    assert (project.folder / "notes").read_text() == "alpha chat out\nalpha chat switched\n" * 2
