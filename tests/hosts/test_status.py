"""`hostler status` and its live view on a host with stand-in GPUs."""

import json
import re
import signal
import time

import pytest

from driving import standin_service, wait_until
from driving.clients import clients
from driving.project import BIN, INVENTORY
from driving.terminals import Terminal
from lab.gpus import NVIDIA_GPUS

pytestmark = pytest.mark.long
METERED = {"STANDIN_METRICS": 1, "STANDIN_TOKEN_SECONDS": 0.05}
OWN_SCREEN, USUAL_SCREEN = "\x1b[?1049h", "\x1b[?1049l\x1b[?25h"


@pytest.mark.parametrize("rootful", [False, True])
def test_one_command_shows_gpus_and_health_and_nothing_that_hangs_blanks_the_rest(project, new_host, rootful):
    host = new_host(gpus="two-nvidia")
    project.use(host)
    project.settings = {"rootful": rootful}
    sick = {"Container": {"HealthCmd": "false", "HealthInterval": "1s", "HealthRetries": 1}}
    project.services = {
        "chat": standin_service(backend="cuda", gpus=[1], env=METERED),
        "sick": standin_service(port=8001, backend="cpu", unit=sick),
        "frozen": standin_service(port=8002, backend="cpu"),
    }
    project.apply()
    project.services["next"] = standin_service(port=8003, backend="cpu")
    project.services["chat"]["port"] = 9000
    cards = [
        {**NVIDIA_GPUS[0], "utilization.gpu": "[N/A]"},
        {**NVIDIA_GPUS[1], "memory.used": 20480, "utilization.gpu": 87},
    ]
    host.write("/var/lib/lab/nvidia-gpus.json", json.dumps(cards), user="root")
    wait_until(lambda: re.search(r"sick +running, unhealthy", project.hostler("status").stdout), what="its health")

    before = host.ssh_commands()
    table = project.hostler("status").stdout
    print(table)
    assert host.ssh_commands() - before == 1
    assert re.search(r"alpha +0 +GeForce RTX 4090 +0.0 of 24.0 GiB +- +-\n", table)
    assert re.search(r"alpha +1 +GeForce RTX 4090 +20.0 of 24.0 GiB +87% +chat\n", table)
    assert ":8000/v1" in table and ":9000" not in table

    host.write("/usr/bin/nvidia-smi", "#!/bin/sh\nexec sleep 100\n", 0o755, "root")
    host.run("pkill -STOP -P $(podman inspect -f '{{.State.Pid}}' frozen)", "root" if rootful else None)
    began = time.monotonic()
    found = project.hostler("status", "--json").json["hosts"]["alpha"]
    assert time.monotonic() - began < 25
    chat, frozen = found["services"]["chat"], found["services"]["frozen"]
    assert (chat["state"], chat["tokens_per_second"], chat["requests_running"]) == ("running", 0, None)
    assert (frozen["state"], frozen["tokens_per_second"]) == ("not answering", None)
    assert found["gpus"] == [] and "nvidia-smi" in found["gpu_error"]


def test_a_watch_follows_a_restart_a_switch_and_a_reboot(project, new_host):
    host = new_host(gpus="frank")
    project.use(host)
    project.services = {"chat": standin_service(listen="0.0.0.0", backend="rocm", env=METERED)}
    project.apply()
    before = host.ssh_commands()
    watching = project.start("hostler", "status", INVENTORY, "--watch", "--json", "--every", "0.5")

    def samples():
        return [json.loads(line)["hosts"]["alpha"] for line in watching.text.split("\n")[:-1]]

    def await_sample(is_wanted):
        known = len(samples())
        return wait_until(lambda: next(filter(is_wanted, samples()[known:]), None), what="a sample")

    def works(sample):
        return sample["services"].get("chat", {}).get("tokens_per_second")

    with clients(host.address, 8000, max_tokens=40):
        first = await_sample(works)
        await_sample(works)
        assert host.ssh_commands() - before == 1
        assert [(gpu["busy_share"], gpu["memory_used_bytes"]) for gpu in first["gpus"]] == [(0, 57 << 20)] * 2
        host.run("systemctl --user restart chat")
        project.services["chat"]["port"] = 8001
        project.apply()
    with clients(host.address, 8001, max_tokens=40):
        await_sample(lambda sample: works(sample) and sample["services"]["chat"]["url"].endswith(":8001/v1"))
    host.sync()
    host.power_cut()
    await_sample(lambda sample: sample["error"] and not sample["services"])
    host.boot()
    with clients(host.address, 8001, max_tokens=40):
        await_sample(works)
    # One client gets at most 20 tokens a second, and a counter that starts again must not show as a leap.
    assert all(0 <= (works(sample) or 0) < 30 for sample in samples())
    watching.process.send_signal(signal.SIGINT)
    watching.finish(130)

    argv = [str(BIN / "hostler"), "status", INVENTORY, "--watch"]
    with Terminal(argv, project.folder, {**project.env, "TERM": "xterm", "LC_ALL": "C.UTF-8"}) as terminal:
        terminal.resize(100, 30)
        terminal.answer("▁▁", "")
        assert ":8001/v1" in terminal.text
        terminal.resize(70, 5)
        terminal.answer("page 2 of", "\x03")
        text = terminal.finish(130)
    assert text.count(OWN_SCREEN) == 1 and USUAL_SCREEN in text.rpartition("page")[2]
    agents = "pgrep -u op -f 'python3 -[I]'"
    wait_until(lambda: host.run(agents, "root", check=False).returncode, what="the host's side to end")
