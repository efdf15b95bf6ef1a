"""Real llama.cpp with one slot, and clients whose requests outlast `smoke.timeout`."""

import pytest

from driving import container_id
from driving.clients import clients

pytestmark = pytest.mark.long
TIMEOUT = 6


@pytest.fixture(scope="module")
def deployed(lab, deploy):
    deployed = deploy("llamacpp", lab.engines.llamacpp_repo, lab.models.smollm2_gguf(), parallel=1, threads=1)
    deployed.project.services["chat"]["smoke"] = {"timeout": TIMEOUT, "max_tokens": 10}
    deployed.project.apply()
    return deployed


def long_requests(deployed, **request):
    return clients(deployed.host.address, 8000, key=deployed.project.env["CHAT_KEY"], max_tokens=1900, **request)


@pytest.mark.parametrize("stream", [False, True])
def test_a_deep_apply_does_not_restart_it(deployed, stream):
    before = container_id(deployed.host)
    with long_requests(deployed, stream=stream):
        assert "busy: chat is serving others" in deployed.project.apply("--deep").text
    assert container_id(deployed.host) == before


def test_a_good_release_is_not_rejected_and_a_restored_one_is_not_down(deployed):
    project, service = deployed.project, deployed.project.services["chat"]
    with long_requests(deployed, count=2):
        service["env"] = {**service["env"], "EDITION": "good"}
        assert "busy: chat is serving others" in project.apply().text
        project.services["chat"] = {**service, "env": {**service["env"], "LLAMA_ARG_CTX_SIZE": "none"}}
        try:
            assert "Restored and answering" in project.apply(code=1).stderr
        finally:
            project.services["chat"] = service
    deployed.assert_serves_as_declared()


def test_one_that_wedges_with_clients_waiting_is_restarted(deployed):
    """The thread that decodes is held, as by a hung GPU. Those that speak HTTP go on."""
    host, before = deployed.host, container_id(deployed.host)
    hold = "import ctypes, signal, sys; c = ctypes.CDLL(None); p = int(sys.argv[1]); "
    hold += "c.ptrace(0x4206, p, 0, 0) or c.ptrace(0x4207, p, 0, 0) or signal.pause()"
    with long_requests(deployed, count=2), clients(host.address, 8000, path="/health", pause=0.1):
        host.run(f"systemd-run --unit=hold python3 -c '{hold}' $(pgrep -x llama-server)", "root")
        assert deployed.project.kinds("--deep", code=3) == {"smoke-failed"}
        running = deployed.project.start_apply("--deep")
        running.wait_for("stopping chat")
        host.run("systemctl stop hold", "root")
    running.finish(0)
    assert container_id(host) != before
