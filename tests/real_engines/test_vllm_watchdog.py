"""Real vLLM whose engine core hangs, while the process that speaks HTTP goes on."""

import pytest

from driving import wait_until
from driving.clients import clients
from driving.servers import get
from driving.watchdogs import row

pytestmark = pytest.mark.long


def test_its_counters_give_a_wedge_away_and_a_watchdog_heals_it(lab, workbench, hook):
    host, project = workbench.host, workbench.project
    service = workbench.vllm(lab.models.smollm2(), {}, smoke={"timeout": 40, "max_tokens": 10})
    workbench.apply(service)
    with clients(host.address, 8000, model="chat", max_tokens=200, stream=True):
        wait_until(lambda: row(project, host)["requests_running"])
        assert row(project, host)["state"] == "running"
    # A client that has left must not leave a request in its gauges.
    wait_until(lambda: row(project, host)["state"] == "running", 30)

    with clients(host.address, 8000, count=2, model="chat", max_tokens=200, stream=True):
        wait_until(lambda: row(project, host)["requests_running"])
        host.run("pkill -STOP EngineCor", "root")
        assert host.run("curl -sf 127.0.0.1:8000/health", check=False).returncode == 0 and get(host, "/v1/models")
        assert row(project, host)["state"] == "stalled" and project.kinds(code=3) == {"stalled"}
        print(project.hostler("status").stdout)
        host.run("pkill -CONT EngineCor", "root")
        hook.declare(project)
        workbench.apply({**service, "watchdog": {"every": 5, "failures": 2}})
        host.run("pkill -STOP EngineCor", "root")
        wait_until(lambda: row(project, host)["state"] == "wedged")
        print(project.hostler("status").stdout)
        hook.await_events("restarted")
    wait_until(lambda: hook.events == ["restarted", "recovered"], 900)
    assert workbench.chat().ok
    print(*(project.hostler(each).stdout for each in ("status", "check", "history")), hook.messages, sep="\n")
