"""The figures of `status`, against a known load on real llama.cpp and vLLM."""

import json
import time
from statistics import mean

import pytest

from driving import wait_until
from driving.gateways import CLIENT_KEY, declare, gateway
from driving.known_load import KnownLoad
from driving.project import INVENTORY
from lab.engines import LLAMACPP_BUILDS, VLLM_ARGS, VLLM_ENV

pytestmark = pytest.mark.long
BOTH_MODES = pytest.mark.parametrize("user", ["op", "root"], ids=["rootless", "rootful"])
KEY = "the-key-of-the-known-load"
FIGURES = ("requests_running", "requests_waiting", "tokens_per_second", "kv_cache_share")


def deploy(project, host, service, **settings):
    project.use(host)
    project.env["CHAT_KEY"] = KEY
    project.settings = settings
    project.services = {"chat": {"listen": "0.0.0.0", "api_key": {"env": "CHAT_KEY"}, **service}}
    project.apply(seconds=1800)


def llamacpp(lab, host, build, **args):
    image, model = lab.engines.llamacpp_image(host, build), lab.models.smollm2_gguf().source
    args = {"threads": 1, "parallel": 2, "ctx-size": 8192, **args}
    return {"engine": "llamacpp", "image": image, "model": model, "args": args}


def rows(project):
    return project.hostler("status", "--json").json["hosts"]["alpha"]["services"]


def figures(row):
    return tuple(row[name] for name in FIGURES)


def assert_one_status_agrees(project, host, load, running, waiting):
    # A client is between two requests now and then, and a starved engine may be too slow with its gauges.
    for _ in range(3):
        commands, began = host.ssh_commands(), time.time()
        row = rows(project)["chat"]
        counted = load.rates(began, time.time())
        assert host.ssh_commands() - commands == 1
        if figures(row)[:2] == (running, waiting) and row["tokens_per_second"]:
            break
    print(f"\nstatus: {figures(row)}; the clients counted {min(counted):.1f} to {max(counted):.1f} tokens/s")
    assert figures(row)[:2] == (running, waiting)
    assert 0.85 * min(counted) - 1 <= row["tokens_per_second"] <= 1.15 * max(counted) + 1
    return row


def assert_a_watch_agrees(project, load, samples=12):
    watching = project.start("hostler", "status", INVENTORY, "--watch", "--json")
    wait_until(lambda: watching.text.count("\n") > samples + 2, what="the samples")
    watching.kill()
    lines = [json.loads(line) for line in watching.text.splitlines()[2 : samples + 2]]
    rates = [line["hosts"]["alpha"]["services"]["chat"]["tokens_per_second"] for line in lines]
    shown = mean(rate for rate in rates if rate is not None)
    # A line has the rate of two seconds, which ended up to two seconds before it was printed.
    counted = [load.rate(lines[0]["time"] - 2 - lag, lines[-1]["time"] - lag) for lag in (0, 1, 2)]
    print(f"--watch: {shown:.1f} tokens/s, of {rates}; the clients counted {mean(counted):.1f}")
    assert 0.8 * min(counted) - 0.2 <= shown <= 1.2 * max(counted) + 0.2


@BOTH_MODES
@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
def test_llamacpp(lab, project, new_host, user, build):
    host = new_host(user=user, images=False)
    deploy(project, host, llamacpp(lab, host, build), rootful=user == "root")
    idle = rows(project)["chat"]
    assert figures(idle) == (0, 0, 0, None)
    assert idle["url"] == project.hostler("endpoints").json["models"]["chat"][0]["url"]
    with KnownLoad(host.address, 5, 3000, KEY) as load:
        assert_one_status_agrees(project, host, load, running=2, waiting=3)
    wait_until(lambda: figures(rows(project)["chat"]) == (0, 0, 0, None), what="the clients to be gone")
    # Requests so short that many end between two samples.
    with KnownLoad(host.address, 3, 12, KEY) as load:
        assert_a_watch_agrees(project, load)


@BOTH_MODES
def test_vllm(lab, project, new_host, user):
    host = new_host(user=user, images=False)
    args = {**VLLM_ARGS, "max-num-seqs": 2, "max-model-len": 2048}
    service = {"engine": "vllm", "image": lab.engines.vllm_image(host), "model": lab.models.smollm2().source}
    deploy(project, host, {**service, "args": args, "env": VLLM_ENV}, rootful=user == "root")
    assert figures(rows(project)["chat"]) == (0, 0, 0, 0)
    metrics = host.run("curl -s localhost:8000/metrics").stdout
    block, blocks = (int(metrics.partition(f',{name}="')[2].split('"')[0]) for name in ("block_size", "num_gpu_blocks"))
    began = time.time()
    with KnownLoad(host.address, 5, 2000, KEY) as load:
        row = assert_one_status_agrees(project, host, load, running=2, waiting=3)
        made = load.rate(began, now := time.time()) * (now - began)
        print(f"KV: {row['kv_cache_share'] * blocks:.1f} of {blocks} blocks of {block}, after {made:.0f} tokens")
        # Each of the two has at least a block, and at most one more than its tokens fill.
        assert 2 <= round(row["kv_cache_share"] * blocks) <= made / block + 3
        assert_a_watch_agrees(project, load)
    wait_until(lambda: figures(rows(project)["chat"]) == (0, 0, 0, 0), what="the clients to be gone")


def test_llamacpp_without_metrics_behind_a_gateway(lab, project, new_host):
    host = new_host(images=False)
    declare(project, host, gateway=gateway(project, host))
    deploy(project, host, llamacpp(lab, host, "older", metrics=False))
    assert figures(rows(project)["chat"]) == (0, None, 0, None)
    with KnownLoad(host.address, 5, 3000, CLIENT_KEY, port=4000) as load:
        assert_one_status_agrees(project, host, load, running=2, waiting=None)
        front = rows(project)["gateway"]
    assert figures(front) == (5, 0, None, None)
    assert front["url"] == project.hostler("endpoints").json["gateways"][0]["url"]


@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
def test_a_sleeping_llamacpp_is_not_woken_and_a_router_loads_nothing(lab, project, new_host, build):
    host, model = new_host(images=False), lab.models.smollm2_gguf()
    url = f"{lab.hub.url}/{model.repo}/resolve/{model.revision}/{model.file}"
    host.run(f"curl -sSfL --create-dirs -o models/smol.gguf {url} && ln models/smol.gguf models/spare.gguf")
    deploy(project, host, llamacpp(lab, host, build, **{"sleep-idle-seconds": 3}))
    project.services["router"] = {
        "engine": "custom",
        "image": project.services["chat"]["image"],
        "command": [
            "/app/llama-server",
            "--models-dir",
            "/models",
            "--host",
            "{host}",
            "--port",
            "{port}",
            "--metrics",
        ],
        "env": {"HOME": "/tmp", "LLAMA_ARG_CTX_SIZE": 4096, "LLAMA_ARG_THREADS": 1, "LLAMA_ARG_N_PARALLEL": 1},
        "unit": {"Container": {"Volume": "%h/models:/models:ro"}},
        "served_name": "smol",
        "listen": "0.0.0.0",
        "port": 8001,
    }
    project.apply()

    def ask(port, path):
        return json.loads(host.run(f"curl -s -H 'Authorization: Bearer {KEY}' localhost:{port}{path}").stdout)

    def loaded():
        return [each["id"] for each in ask(8001, "/models")["data"] if each["status"]["value"] != "unloaded"]

    wait_until(lambda: ask(8000, "/props")["is_sleeping"], what="its sleep")
    wakes = "journalctl --user -u chat | grep -c 'exiting sleeping state' || true"
    before = host.run(wakes).stdout
    with KnownLoad(host.address, 3, 3000, port=8001, model="smol"):
        found = rows(project)
    assert (found["chat"]["state"], found["chat"]["asleep"], found["chat"]["requests_running"]) == (
        "running",
        True,
        None,
    )
    assert ask(8000, "/props")["is_sleeping"] and host.run(wakes).stdout == before
    assert figures(found["router"])[:2] == (1, 2) and found["router"]["tokens_per_second"] > 0
    assert loaded() == ["smol"]
