"""The watchdog, with real llama.cpp that has one slot."""

import time

import pytest

from driving import container_id, wait_until
from driving.clients import clients
from driving.servers import get
from driving.watchdogs import EVERY, FAILURES, WATCHED, await_healing, incidents, row
from lab.engines import LLAMACPP_BUILDS

pytestmark = pytest.mark.long
KEY = "the-engines-own-key"
# Beside other tests, the smoke check's prompt takes it seconds.
SMOKE = {"timeout": 12, "max_tokens": 10}
DETECTION = FAILURES * (EVERY + SMOKE["timeout"])
# Holds the thread that decodes, as a hung GPU would. Those that speak HTTP go on.
HOLD = (
    "import ctypes, os, sys; c = ctypes.CDLL(None); p = int(sys.argv[1]); "
    "c.ptrace(0x4206, p, 0, 0) or c.ptrace(0x4207, p, 0, 0) or [os.waitpid(p, 0x40000000) for _ in range(2)]"
)


def hold(host):
    host.run(f"systemd-run --collect python3 -c '{HOLD}' $(pgrep -x llama-server)", "root")
    assert get(host, "/health") == {"status": "ok"}


def deploy(lab, project, host, build="older", **keys):
    project.use(host)
    project.env["CHAT_KEY"] = KEY
    project.services["chat"] = {
        "engine": "llamacpp",
        "image": lab.engines.llamacpp_image(host, build),
        "model": lab.models.smollm2_gguf().source,
        "args": {"threads": 1, "parallel": 1, "ctx-size": 2048},
        "listen": "0.0.0.0",
        "api_key": {"env": "CHAT_KEY"},
        "smoke": SMOKE,
        **keys,
    }
    project.apply()


@pytest.mark.parametrize("user", ["op", "root"])
def test_saturated_it_is_left_alone_and_frozen_it_is_healed_in_time(lab, project, new_host, hook, user):
    host = new_host(user=user, images=False)
    hook.declare(project)
    deploy(lab, project, host, watchdog=WATCHED["watchdog"])
    before = container_id(host)
    for stream in (False, True):
        with clients(host.address, 8000, count=4, key=KEY, max_tokens=1900, stream=stream):
            time.sleep(5 * DETECTION)
            assert row(project, host)["state"] == "running"
            project.check()
    assert container_id(host) == before and hook.events == []

    def hold_in_mid_answer():
        with clients(host.address, 8000, key=KEY, max_tokens=1900, stream=True):
            time.sleep(2)
            hold(host)

    wedges = {"frozen": lambda: host.run("pkill -STOP -x llama-server", "root"), "held": hold_in_mid_answer}
    for how, wedge in wedges.items():
        detection, restart = await_healing(host, hook, wedge, KEY)
        print(f"{user}, {how}: restarted after {detection:.1f} s of {DETECTION}, answering {restart:.1f} s later")
        assert detection < DETECTION
    assert any("slot" in line for line in incidents(project, host)[-2]["log"])


@pytest.mark.parametrize("build", LLAMACPP_BUILDS)
def test_with_no_watchdog_its_own_counters_give_a_wedge_away(lab, project, new_host, build):
    host = new_host(images=False)
    deploy(lab, project, host, build)
    before = container_id(host)
    with clients(host.address, 8000, key=KEY, max_tokens=1900):
        wait_until(lambda: row(project, host)["requests_running"])
        hold(host)
    assert row(project, host)["state"] == "stalled"
    assert project.kinds(code=3) == {"stalled"}
    project.apply()
    assert container_id(host) != before and row(project, host)["state"] == "running"
