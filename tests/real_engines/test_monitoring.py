"""A real Prometheus with the example's config and rules, over real engines, the gateway and the check's file."""

import secrets
import time

import pytest

from driving import wait_until
from driving.clients import clients
from driving.gateways import CLIENT_KEY, gateway
from driving.monitoring import Monitoring, dashboard_queries, metrics_named
from driving.servers import get
from lab.authority import issue_certificates
from lab.engines import VLLM_ARGS, VLLM_ENV

pytestmark = pytest.mark.long
# Longer than it takes a server to count as down, silent or wedged.
BUSY_SECONDS = 70
NOT_OF_LLAMACPP = {"KV cache in use", "First token, 95th percentile"}
OF_WATCHDOGS = {"Watchdogs", "Restarts by the watchdog, so far"}


@pytest.fixture
def host(project, new_host):
    project.use(host := new_host(images=False))
    project.env["CHAT_KEY"] = secrets.token_hex()
    return host


@pytest.fixture
def monitoring(project, tmp_path):
    with Monitoring(tmp_path / "monitoring", project) as made:
        yield made


def llamacpp(lab, host, build="older", **keys):
    image, args = lab.engines.llamacpp_image(host, build), {"threads": 1, "ctx-size": 1024, "parallel": 1}
    return {"engine": "llamacpp", "image": image, "model": lab.models.smollm2_gguf().source, "args": args, **keys}


def up(monitoring, count):
    """Once so many targets are, the labels of each by its service."""
    monitoring.await_data(f"count(up == 1) == {count}")
    return {each.get("service"): each for each in monitoring.query("up")}


def assert_has_its_metrics(monitoring, prefix):
    assert metrics_named(prefix) <= set(monitoring.get("label/__name__/values"))


def test_llamacpp_behind_a_gateway(lab, project, host, monitoring):
    project.services = {
        "chat": llamacpp(lab, host, listen="0.0.0.0", api_key={"env": "CHAT_KEY"}),
        "private": llamacpp(lab, host, port=8001, watchdog={"every": "10m"}),
        "node": {
            "engine": "custom",
            "image": lab.engines.node_exporter_image(host),
            "command": ["prometheus-node-exporter", "--web.listen-address={host}:{port}"],
            "smoke": {"kind": "http", "path": "/metrics"},
            "listen": "0.0.0.0",
            "port": 9100,
        },
    }
    project.settings["gateway"] = gateway(project, host, hold=5)
    project.apply()
    monitoring.check()
    monitoring.start({"CHAT_KEY": project.env["CHAT_KEY"], "gateway": CLIENT_KEY})

    targets = up(monitoring, 4)
    assert targets.keys() == {"chat", "node", "gateway", None}
    wanted = {"host": host.name, "model": "chat", "engine_name": "llamacpp", "instance": f"{host.address}:8000"}
    assert wanted.items() <= targets["chat"].items()
    (replica,) = monitoring.await_data('hostler_gateway_replica_ready{service="chat"} == 1')
    assert (replica["host"], replica["gateway"]) == (host.name, host.name)
    (release,) = monitoring.await_data('hostler_service_release_info{service="chat"}')
    status = project.hostler("status", "--service", "chat").stdout
    assert release["installed"] == release["running"] == release["wanted"] and release["wanted"] in status
    assert not [name for name in monitoring.get("labels") if name.startswith("exported_")]

    with clients(host.address, 4000, count=3, key=CLIENT_KEY, model="chat", max_tokens=50):
        monitoring.await_data("hostler:requests_waiting > 0 and hostler:generated_tokens:rate > 0")
        time.sleep(BUSY_SECONDS)
        monitoring.assert_quiet()
        monitoring.await_panels(but={"Findings", *NOT_OF_LLAMACPP})
        assert_has_its_metrics(monitoring, "llamacpp:")
        assert_has_its_metrics(monitoring, "hostler_gateway_")

    pid = host.run("pgrep -f '^[^ ]*llama-server .*--alias chat'").stdout.strip()
    host.run(f"kill -STOP {pid}", "root")
    monitoring.check(code=3)
    for alert in monitoring.await_alerts("HostlerServerSilent", "HostlerServiceNotAnswering", "HostlerDrift"):
        assert (alert["host"], alert["service"]) == (host.name, "chat")
    assert "HostlerServerDown" not in monitoring.ever_fired()
    assert monitoring.query(dashboard_queries()["Findings"])

    host.run(f"kill -CONT {pid}", "root")
    host.run("systemctl --user stop chat")
    with clients(host.address, 4000, count=3, key=CLIENT_KEY, model="chat", pause=0.1):
        of_gateway = ["HostlerModelUnavailable", "HostlerGatewayHolding", "HostlerGatewayErrors"]
        monitoring.await_alerts("HostlerServerDown", *of_gateway)

    project.apply()
    monitoring.check()
    wait_until(lambda: not monitoring.query("ALERTS"), what="the alerts to end")


@pytest.mark.parametrize("build", ["older", "newer"])
def test_a_router_and_a_gateway_with_tls(lab, project, host, monitoring, tmp_path, build):
    file = {**lab.models.smollm2_gguf().source, "file": "SmolLM2-135M-Instruct-F16.gguf"}
    router = llamacpp(lab, host, build, listen="0.0.0.0", served_name=["used", "unused"], model=None)
    router["args"]["models-dir"] = "/models/all"
    project.services = {"many": {**router, "files": {f"/models/all/{name}.gguf": file for name in ("used", "unused")}}}
    issue_certificates(tmp_path, host.address)
    tls = {"cert": {"file": str(tmp_path / "server.crt")}, "key": {"file": str(tmp_path / "server.key")}}
    project.settings["gateway"] = gateway(project, host, tls=tls)
    project.apply()
    project.check("--data", f"hostler_metrics_file={monitoring.metrics_file}", door="pyinfra")
    monitoring.start({"CHAT_KEY": "unused", "gateway": CLIENT_KEY}, ca=tmp_path / "ca.crt")

    assert up(monitoring, 3)["gateway"]["value"] == 1
    monitoring.await_data('count_over_time(up{model="unused"}[1h]) > 3')
    assert [each["model"] for each in monitoring.await_data("hostler:requests_running")] == ["used"]
    states = {each["id"]: each["status"]["value"] for each in get(host, "/v1/models")["data"]}
    assert states == {"used": "loaded", "unused": "unloaded"}
    assert_has_its_metrics(monitoring, "llamacpp:")
    assert monitoring.query('hostler_service_drift{service="many"} == 0')
    monitoring.assert_quiet()


def test_vllm_whose_engine_wedges_behind_its_http_server(lab, project, host, monitoring):
    project.services["chat"] = {
        "engine": "vllm",
        "image": lab.engines.vllm_image(host),
        "model": lab.models.smollm2().source,
        "args": VLLM_ARGS,
        "env": VLLM_ENV,
        "listen": "0.0.0.0",
        "api_key": {"env": "CHAT_KEY"},
    }
    project.settings["gateway"] = gateway(project, host)
    project.apply(seconds=1200)
    monitoring.check()
    monitoring.start({"CHAT_KEY": "unused", "gateway": CLIENT_KEY})
    assert up(monitoring, 3)["chat"]["job"] == "hostler-servers"

    with clients(host.address, 4000, count=2, key=CLIENT_KEY, model="chat", max_tokens=20):
        time.sleep(BUSY_SECONDS)
        monitoring.assert_quiet()
        monitoring.await_panels(but={"Findings", *OF_WATCHDOGS})
        assert_has_its_metrics(monitoring, "vllm:")
        assert monitoring.query('vllm:num_requests_running{engine="0", engine_name="vllm"}')
        host.run("kill -STOP $(pgrep -f '^VLLM::EngineCore')", "root")
        (alert,) = monitoring.await_alerts("HostlerServerWedged")
        host.run("kill -CONT $(pgrep -f '^VLLM::EngineCore')", "root")
    assert alert["service"] == "chat" and monitoring.ever_fired() == {"HostlerServerWedged"}
