"""One service on several hosts. The engine is a stand-in; tests/real_engines has real vLLM."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from driving import answer, container_id, standin, standin_service, wait_until
from driving.gateways import CLIENT_KEY, declare, gateway
from driving.streams import Streams, from_standin
from driving.watchdogs import DETECTION, WATCHED, await_healing, hang, row
from lab.standin import weights


def flag(engine, name):
    return engine["argv"][engine["argv"].index(name) + 1]


def edition(host):
    """The head's or a worker's, which has no port to ask."""
    found = host.run("podman exec chat grep -o 'EDITION-[a-z]*' /hostler/entrypoint.sh", check=False)
    return found.stdout.strip().removeprefix("EDITION-")


@pytest.fixture
def group(lab, project, new_host):
    head, worker = new_host("head"), new_host("worker", user="root")
    repo = lab.git.repo("lab/nodes")
    repo.commit(lab.standin.source("vllm"))
    lab.hub.publish("lab/nodes", weights.checkpoint())
    project.use(head, worker)
    project.services = {
        "chat": {
            "engine": "vllm",
            "image": {"git": repo.url},
            "model": {"hub": "lab/nodes"},
            "nodes": ["head", "worker"],
            "env": {"EDITION": "old"},
            "load_timeout": 180,
        }
    }
    project.apply(door="pyinfra")
    return head, worker


def assert_serving(group, name):
    wait_until(lambda: answer(group[0]), what="the head to answer")
    assert [edition(host) for host in group] == [name, name]


@pytest.mark.long
def test_a_group_stops_and_starts_as_one(project, group):
    assert "leaves out worker" in project.hostler("stop", "--limit", "head", "-y", code=2).stderr
    project.hostler("stop", "-y")
    assert not any(map(container_id, group)) and project.kinds() == {"stopped-on-request"}
    project.hostler("start", "-y")
    assert_serving(group, "old")
    project.hostler("stop", "--for", "10s", "-y")
    assert_serving(group, "old")
    wait_until(lambda: project.kinds(code=None) <= {"unreported-switch"}, 60)


def test_a_group_changes_as_one(project, new_host, group):
    head, worker = group
    engine = standin(head)
    sizes = [flag(engine, name) for name in ("--nnodes", "--node-rank", "--master-addr", "--pipeline-parallel-size")]
    assert sizes == ["2", "0", head.address, "2"] and "--headless" not in engine["argv"]
    assert (engine["env"]["VLLM_HOST_IP"], engine["env"]["GLOO_SOCKET_IFNAME"]) == (head.address, "eth0")
    assert (
        f"--node-rank 1 --master-addr {head.address} --master-port 29501 --headless"
        in worker.run("ps -eww -o args").stdout
    )
    project.check()
    assert "leaves out worker" in project.apply("--limit", "head", code=2).stderr

    for culprit, fault in [("worker", "crash"), ("head", "garbage")]:
        project.services["chat"]["env"] = {"EDITION": "bad", "STANDIN_LOAD_SECONDS": 600 if culprit == "worker" else 0}
        layer = project.write(
            f"group_data/{culprit}.yaml",
            f"services: {{chat: {{env: {{STANDIN_FAULT: {fault}, STANDIN_LOAD_SECONDS: 0}}}}}}",
        )
        assert f"which failed on {culprit}." in project.apply(code=1).stderr
        assert answer(head)
        assert_serving(group, "old")
        layer.unlink()

    project.use(head, worker, new_host("single"))
    project.write("group_data/single.yaml", f"services: {{other: {standin_service()!r}}}")
    project.services["chat"]["env"] = {"EDITION": "new"}
    assert "Wave 1 of 2: head+worker" in project.apply().stderr
    assert_serving(group, "new")
    project.hostler("rollback", "--service", "chat", "-y")
    assert_serving(group, "old")

    project.services["chat"]["env"] = {"EDITION": "old"}
    worker.run("systemctl stop chat")
    findings = project.check("--json", code=3).json["hosts"]
    assert [each["kind"] for each in findings["worker"]["findings"]] == ["stopped"]
    project.apply()
    project.check()


@pytest.mark.long
def test_the_views_show_a_group_as_one_service_and_name_the_node_at_fault(project, group):
    def chat(command, code=0):
        hosts = project.hostler(command, "--json", code=code).json["hosts"]
        return {name: host["services"]["chat"] for name, host in hosts.items()}

    assert chat("status")["head"]["node"]["group"] == "running"
    assert {name: each["result"] for name, each in chat("smoke").items()} == {"head": "passed", "worker": "worker"}
    assert len({entries[-1]["switch"].partition("-")[0] for entries in chat("history").values()}) == 1
    assert {line.split()[0] for line in project.hostler("logs").stdout.splitlines()} == {"head", "worker"}

    group[1].run("systemctl stop chat")
    node = chat("status")["head"]["node"]
    assert (node["group"], node["not_running"]["worker"]) == ("broken", "down")
    assert "Its state is `down`" in chat("smoke", code=1)["worker"]["error"]


@pytest.mark.long
def test_a_group_serves_again_by_itself(project, group):
    head, worker = group
    before = container_id(head)
    worker.run("podman kill chat")
    wait_until(lambda: container_id(head) not in ("", before), what="the head to start again")
    assert_serving(group, "old")

    before = container_id(worker)
    head.power_cut()
    head.boot()
    wait_until(lambda: answer(head) and container_id(worker) not in ("", before), what="the group to form again")
    # The worker has ended twice: by the kill, and with its head.
    assert project.kinds(code=3) - {"crashed"} == {"crashing"}


@pytest.mark.long
def test_nodes_that_hear_nothing_restore_themselves(project, group):
    project.services["chat"] |= {"env": {"EDITION": "new", "STANDIN_LOAD_SECONDS": 3}, "load_timeout": 25}
    running = project.start_apply()
    running.wait_for("[head] load")
    running.wait_for("[worker] start")
    running.kill()

    wait_until(lambda: [edition(host) for host in group] == ["old", "old"], what="both nodes to go back")
    assert_serving(group, "old")
    assert "was silent for 25 s" in project.apply().text
    assert_serving(group, "new")


@pytest.mark.long
def test_mixed_releases_are_reported_and_repaired(project, group):
    head, _ = group
    project.services["chat"] |= {"env": {"EDITION": "new", "STANDIN_LOAD_SECONDS": 3}, "load_timeout": 25}
    running = project.start_apply()
    running.wait_for("[head] load")
    running.wait_for("[worker] start")
    running.kill()
    # What a controller leaves that dies between telling one node and the other.
    head.run("touch $(ls -dt .local/state/hostler/jobs/switch-* | head -1)/told-gate-commit")
    wait_until(lambda: [edition(host) for host in group] == ["new", "old"], what="the nodes to differ")

    wait_until(lambda: "switch-unfinished" not in project.kinds(code=3))
    assert "group-mixed" in project.kinds(code=3)
    project.apply()
    assert_serving(group, "new")
    project.check()


@pytest.mark.long
def test_nodes_that_cannot_reach_each_other_are_refused(project, group):
    head, worker = group
    before = container_id(head)
    worker.block(head.address)
    project.services["chat"]["env"] = {"EDITION": "new"}
    refused = project.apply(code=1).stderr
    assert f"worker cannot reach head at {head.address}" in refused and "[group-reach]" in refused
    assert container_id(head) == before


@pytest.mark.long
def test_behind_a_gateway_no_node_stops_while_the_head_answers(project, group):
    _, worker = group
    project.services["chat"] |= {"listen": "0.0.0.0", "env": {"EDITION": "old", "STANDIN_TOKEN_SECONDS": "0.05"}}
    declare(project, worker, gateway=gateway(project, worker))
    project.apply()
    with Streams(from_standin(worker.address, key=CLIENT_KEY), 2) as clients:
        project.services["chat"]["env"]["EDITION"] = "new"
        project.apply()
    clients.assert_unharmed()

    project.services["chat"]["state"] = "stopped"
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(from_standin(worker.address, key=CLIENT_KEY, sentences=80), 0)
        assert "draining chat: 1 in flight" in project.apply().text
        assert stream.result() == "whole"

    # Hosts that were nodes, and that the config no longer joins, wait for nobody.
    project.services["chat"]["state"] = "running"
    project.apply()
    project.services["chat"] = {"state": "absent", "drain": 5}
    project.apply(seconds=120)


@pytest.mark.long
def test_a_watchdog_restarts_a_group_as_one(project, hook, group):
    head, worker = group
    hook.declare(project)
    project.services["chat"].update(WATCHED)
    project.apply()

    def assert_all_restarted(before):
        wait_until(lambda: answer(head), what="the head to answer")
        assert not {container_id(host) for host in group} & {"", *before}

    before = [container_id(host) for host in group]
    await_healing(head, hook, lambda: hang(head))
    assert_all_restarted(before)
    assert {each["host"] for each in hook.messages} == {"head"}

    # Its own link to the head is frozen with it, so only its host can end it.
    before = [container_id(host) for host in group]
    worker.run("podman pause chat")
    wait_until(lambda: ("worker", "restarted") in [(each["host"], each["event"]) for each in hook.messages])
    wait_until(lambda: container_id(head) != before[0], what="the head to follow")
    assert_all_restarted(before)

    # A head that waits for a node is not wedged, however long that takes.
    project.services["chat"]["load_timeout"] = 20
    project.apply()
    worker.run("systemctl stop chat")
    wait_until(lambda: row(project, head)["watchdog"]["detail"] == "It waits for its other nodes.")
    wait_until(lambda: hook.events[-1] == "failing")
    waiting = container_id(head)
    time.sleep(DETECTION)
    worker.run("systemctl start chat")
    wait_until(lambda: hook.events[-1] == "recovered")
    assert container_id(head) == waiting and answer(head)
