"""The example's rules under promtool, on made-up series with a sample each minute."""

import json
import re
from typing import NamedTuple

import pytest
import yaml

from driving.monitoring import EXAMPLE, metrics_named, promtool
from lab.real_engines import sglang, vllm
from unit_support import checks

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("lab")]
MINUTES = 60
ON, OFF, RISING = "1x60", "0x60", "0+100x60"
CHAT = 'host="a", service="chat", model="chat"'
SERVER = f'job="hostler-servers", {CHAT}'
REPLICA = f'gateway="g", {CHAT}'
OTHER_REPLICA = REPLICA.replace('"a"', '"b"')
SERVICE = 'host="a", service="chat"'
CHECKED = "hostler_check_timestamp_seconds"
RANKS = [f'{CHAT}, tp_rank="{rank}"' for rank in "01"]


class Case(NamedTuple):
    """`fires` has every alert that does so within the hour, less "Hostler"."""

    fires: str
    series: dict[str, str | None]


def scraped(engine, up, seconds, more=""):
    labels = f'{SERVER}, engine_name="{engine}"{more}'
    return {f"up{{{labels}}}": up, f"scrape_duration_seconds{{{labels}}}": seconds}


def of(labels, prefix="", **values):
    return {f"{prefix}{name}{{{labels}}}": value for name, value in values.items()}


def vllm_at(running, steps, cache="0.5x60"):
    return of(
        CHAT, "vllm:", num_requests_running=running, iteration_tokens_total_count=steps, kv_cache_usage_perc=cache
    )


def answered(status, values, model="chat"):
    return of(f'gateway="g", model="{model}", status="{status}"', hostler_gateway_requests_total=values)


def finding(kind, values=ON, drift="true", place=SERVICE):
    return of(f'{place}, kind="{kind}", drift="{drift}"', hostler_findings=values)


def watchdog(state):
    return of(f'{SERVICE}, state="{state}"', hostler_watchdog_state=ON)


CASES = {
    "stopped on request": Case(
        "",
        {
            **scraped("vllm", OFF, OFF),
            **of(REPLICA, hostler_gateway_replica_ready=OFF),
            **finding("stopped-on-request", drift="false"),
        },
    ),
    "refused": Case("ServerDown", scraped("llamacpp", OFF, OFF)),
    "vllm times out": Case("ServerDown", scraped("vllm", OFF, "25x60")),
    "a short restart": Case("", scraped("vllm", "1x9 0x3 1x50", OFF)),
    "a router's unloaded model": Case("", scraped("llamacpp", OFF, OFF, ', on_demand="true"')),
    "llama.cpp times out": Case("ServerSilent", scraped("llamacpp", OFF, "25x60")),
    "llama.cpp in long batches": Case(
        "",
        {
            **scraped("llamacpp", "0x6 1 " * 8, "25x60"),
            **of(CHAT, "llamacpp:", n_decode_total=" ".join(f"stale _x6 {step}" for step in range(8))),
            **of(REPLICA, hostler_gateway_replica_requests=ON),
        },
    ),
    "llama.cpp answers every other scrape": Case(
        "",
        {
            **of(CHAT, "llamacpp:", n_decode_total=" ".join(f"{step} stale _" for step in range(20))),
            **of(REPLICA, hostler_gateway_replica_requests=ON),
        },
    ),
    "llama.cpp wedged": Case("ServerWedged", of(CHAT, "llamacpp:", requests_processing=ON, n_decode_total="9x60")),
    "llama.cpp in one long answer": Case(
        "", of(CHAT, "llamacpp:", requests_processing=ON, n_decode_total=RISING, tokens_predicted_total="9x60")
    ),
    "vllm wedged": Case("ServerWedged", vllm_at(ON, "9x60")),
    "vllm wedged at once": Case("ServerWedged", vllm_at(OFF, OFF) | of(REPLICA, hostler_gateway_replica_requests=ON)),
    "vllm idle": Case("", vllm_at(OFF, "9x60") | of(REPLICA, hostler_gateway_replica_requests=OFF)),
    "vllm reads a long prompt": Case("", vllm_at(ON, "9x60", "0+0.01x60")),
    "sglang wedged": Case("ServerWedged", of(RANKS[0], "sglang:", num_running_reqs=ON, realtime_tokens_total="9x60")),
    "sglang in one long answer": Case(
        "", of(RANKS[0], "sglang:", num_running_reqs=ON, realtime_tokens_total=RISING, generation_tokens_total=ON)
    ),
    "llama.cpp's queue grows": Case("QueueGrowing", of(CHAT, "llamacpp:", requests_deferred="0+2x60")),
    "vllm's queue grows": Case("QueueGrowing", of(CHAT, "vllm:", num_requests_waiting="0+2x60")),
    "sglang's queue grows": Case("QueueGrowing", of(RANKS[0], "sglang:", num_queue_reqs="0+2x60")),
    "a batch job begins": Case("", of(CHAT, "vllm:", num_requests_waiting="0x20 500x40")),
    "a queue swings": Case("", of(CHAT, "vllm:", num_requests_waiting="0 40 90 20 " * 15)),
    "vllm preempts": Case("KvCacheFull", of(CHAT, "vllm:", kv_cache_usage_perc=ON, num_preemptions_total=RISING)),
    "sglang retracts": Case(
        "KvCacheFull", of(RANKS[0], "sglang:", token_usage=ON, num_retracted_requests_total=RISING)
    ),
    "a cache is well used": Case("", of(CHAT, "vllm:", kv_cache_usage_perc=ON, num_preemptions_total="0x20 3x40")),
    "exporter down": Case("ExporterDown", of('job="hostler-exporters"', up=OFF)),
    "somebody else's target down": Case("", of('job="node"', up=OFF)),
    "gateway down": Case("GatewayDown", of('job="hostler-gateways"', up=OFF)),
    "no replica": Case("ModelUnavailable", of(REPLICA, hostler_gateway_replica_ready="1x30 0x30")),
    "one of two replicas": Case(
        "ReplicaOut",
        of(REPLICA, hostler_gateway_replica_ready=OFF) | of(OTHER_REPLICA, hostler_gateway_replica_ready=ON),
    ),
    "a rollout": Case(
        "",
        of(REPLICA, hostler_gateway_replica_ready="0x20 1x40")
        | of(OTHER_REPLICA, hostler_gateway_replica_ready="1x21 0x20 1x20")
        | finding("switch-running", "1x45 stale", place='host="a"')
        | finding("config-changed", "1x45 stale")
        | of(SERVICE, hostler_service_answers="0x30 1x30"),
    ),
    "holding": Case("GatewayHolding", of('gateway="g"', hostler_gateway_held_requests=ON)),
    "errors": Case("GatewayErrors", answered(200, RISING) | answered(503, "0+10x60") | answered(200, "0+999x60", "-")),
    "one burst of errors": Case("", answered(200, RISING) | answered(503, "0x20 300x40")),
    "clients' mistakes": Case("", answered(200, RISING) | answered(400, RISING)),
    "stale": Case("CheckStale", {CHECKED: OFF}),
    "missing": Case("CheckMissing", {CHECKED: None}),
    "invalid": Case("CheckFailing", {"hostler_check_completed": OFF}),
    "unreachable": Case("HostUnreachable", of('host="a"', hostler_host_reachable=OFF, hostler_host_checked=OFF)),
    "unreachable once": Case("", of('host="a"', hostler_host_reachable="1x9 0x14 1x40")),
    "error": Case("HostNotChecked", of('host="a"', hostler_host_reachable=ON, hostler_host_checked=OFF)),
    "drift": Case("Drift", finding("unit-edited")),
    "a note": Case("", finding("busy", drift="false")),
    "no answer": Case("ServiceNotAnswering", of(SERVICE, hostler_service_answers=OFF)),
    "restarted": Case("WatchdogRestarted", of(SERVICE, hostler_watchdog_last_restart_timestamp_seconds=OFF)),
    "restarted long ago": Case("", of(SERVICE, hostler_watchdog_last_restart_timestamp_seconds="-9000x60")),
    "watchdog failing": Case("WatchdogFailing", watchdog("failing")),
    "watchdog blind": Case("WatchdogBlind", watchdog("blind")),
    "hook failing": Case("HookFailing", finding("notify-failing", drift="false", place='host="a"')),
    "watchdog waiting": Case("", watchdog("waiting")),
}


def assert_gives(folder, series, query, samples):
    inputs = [{"series": name, "values": values.strip()} for name, values in series.items() if values]
    expected = [{"expr": query, "eval_time": f"{MINUTES}m", "exp_samples": samples}]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": expected}
    (folder / "test.yml").write_text(json.dumps({"rule_files": [str(EXAMPLE / "rules.yml")], "tests": [test]}))
    promtool("test", "rules", folder / "test.yml")


@pytest.mark.parametrize("name", CASES)
def test_what_fires(tmp_path, name):
    fires, series = CASES[name]
    query = 'group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[2h]))'
    samples = [{"labels": f'{{alertname="Hostler{each}"}}', "value": 1} for each in fires.split()]
    assert_gives(tmp_path, {CHECKED: "0+60x60", **series}, query, samples)


def test_every_alert_has_a_case_and_is_in_the_manual():
    groups = yaml.safe_load((EXAMPLE / "rules.yml").read_text())["groups"]
    alerts = {rule["alert"].removeprefix("Hostler") for group in groups for rule in group["rules"] if "alert" in rule}
    assert alerts == {name for case in CASES.values() for name in case.fires.split()}
    manual = (EXAMPLE / "../../docs/monitoring.md").read_text()
    assert [name for name in alerts if f"`{name}`" not in manual] == []


def test_sglangs_ranks_and_priorities_are_counted_once(tmp_path):
    places = [*RANKS, f'{RANKS[0]}, priority="5"']
    series = {f'sglang:num_running_reqs{{{place}, dp_rank="{rank}"}}': "3x60" for place in places for rank in "01"}
    assert_gives(tmp_path, series, "sum(hostler:requests_running)", [{"labels": "{}", "value": 6}])


def test_sglangs_source_has_the_metrics():
    source = (sglang.root() / vllm.SITE / "sglang/srt/observability/metrics_collector.py").read_text()
    declared = set(re.findall(r'name="(sglang:\w+)"', source))
    assert {name.removesuffix("_bucket") for name in metrics_named("sglang:")} <= declared


def test_promtool_finds_no_fault(tmp_path):
    promtool("check", "config", "--syntax-only", EXAMPLE / "prometheus.yml")
    promtool("check", "rules", "--lint-fatal", EXAMPLE / "rules.yml")
    promtool("check", "metrics", input=checks.with_every_metric(tmp_path))
