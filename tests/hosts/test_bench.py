"""`hostler bench` on lab hosts, with the stand-in engine and stand-in GPUs."""

import json
import time

import pytest

from driving import container_id, standin_service, wait_until
from driving.project import INVENTORY
from driving.watchdogs import hang, row
from lab.oldest_python import python_overlay

pytestmark = pytest.mark.long

KEY = "the-key-of-chat"
VRAM_COUNTER = "/sys/class/drm/renderD128/device/mem_info_vram_used"


def paced(seconds, **keys):
    return standin_service(env={"STANDIN_TOKEN_SECONDS": str(seconds), "STANDIN_METRICS": "1"}, **keys)


def measurement(document, host, name="chat"):
    return document["hosts"][host.name]["services"][name]["measurement"]


def open_requests(host):
    return len(host.run("ss -Htn state established dport = 8000", "root").stdout.splitlines())


def start_bench(project, *words):
    running = project.start("hostler", "bench", INVENTORY, "--prompt-tokens=32", *words)
    running.wait_for("measuring chat")
    return running


def test_hosts_are_measured_side_by_side_and_their_services_in_turn(project, new_host):
    hosts = [new_host("alpha", overlay=python_overlay()), new_host("beta", user="root")]
    project.use(*hosts)
    project.env["CHAT_KEY"] = KEY
    project.services = {"chat": paced(0.02, api_key={"env": "CHAT_KEY"}), "other": paced(0.02, port=8001)}
    project.apply()
    project.write("p.jsonl", '{"prompt": "private words"}\n')

    result = project.hostler("bench", "--json", "--seconds=10", "--prompts=p.jsonl", "--concurrency=2")
    began = {
        (host.name, name): measurement(result.json, host, name)["time"] for host in hosts for name in project.services
    }
    assert abs(began["alpha", "chat"] - began["beta", "chat"]) < 10 <= began["alpha", "other"] - began["alpha", "chat"]
    for host in hosts:
        found = measurement(result.json, host)
        (point,) = found["points"]
        assert len(point["spread"]) == 7 and 10 < point["figures"]["decode_tokens_per_second"] < 55
        assert found["notes"] == [] and found["answers"] == ["This is a stand-in engine."] * 3
        assert project.hostler("history", "--json").json["hosts"][host.name]["measurements"]["chat"] == [found]
        traces = host.run(
            "journalctl --no-pager; grep -rI '' /var/lib/hostler/state /home/op/.local/state", "root", False
        )
        assert "prompts_digest" in traces.stdout
        assert "private words" not in traces.stdout + result.text and KEY not in result.text


def test_it_has_the_peak_vram_and_notices_another_client(project, new_host):
    host = new_host(gpus="frank")
    project.use(host)
    project.services = {"chat": paced(0.02)}
    project.apply()
    running = start_bench(project, "--seconds=15", "--concurrency=1")
    host.run(f"echo {5 << 30} >{VRAM_COUNTER}; sleep 2; echo {1 << 30} >{VRAM_COUNTER}", "root")
    request = {"messages": [{"content": "Hi"}], "stream": True, "ignore_eos": True, "max_tokens": 150}
    host.run(f"curl -s --json '{json.dumps(request)}' http://127.0.0.1:8000/v1/chat/completions")
    text = running.finish(code=0)
    assert "Peak VRAM: 5.0 GiB on" in text and "Other clients used the server" in text


def test_at_one_token_a_second_it_keeps_its_time_and_a_killed_controller_leaves_no_load(project, new_host):
    host = new_host()
    project.use(host)
    project.services = {"chat": paced(1)}
    project.apply()
    found = measurement(project.hostler("bench", "--json", "--seconds=15").json, host)
    assert time.time() - found["time"] < 15 + 5
    assert found["points"][0]["figures"]["decode_tokens_per_second"] == pytest.approx(1, rel=0.2)

    running = start_bench(project, "--seconds=300", "--concurrency=3", "--output-tokens=1000")
    wait_until(lambda: open_requests(host) == 3, what="the load")
    running.kill()
    wait_until(lambda: not open_requests(host), 15, "the load to end")
    project.hostler("bench", "--seconds=10")


def test_a_watchdog_leaves_a_silent_server_alone_until_the_time_is_up(project, new_host):
    host = new_host()
    project.use(host)
    project.services = {"chat": paced(0.02, watchdog={"every": 5, "failures": 1}, smoke={"timeout": 5})}
    project.apply()
    before = container_id(host)
    running = start_bench(project, "--seconds=40", "--concurrency=1")
    hang(host)
    wait_until(lambda: "is measuring" in row(project, host)["watchdog"]["detail"], what="the watchdog to wait")
    text = running.finish()
    assert "no token came" in text and "restarted meanwhile" not in text
    wait_until(lambda: container_id(host) not in (before, ""), what="the restart")
