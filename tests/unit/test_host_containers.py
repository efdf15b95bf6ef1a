import os
import subprocess
import time

import pytest

from hostler.agent.runtime import podman
from hostler.shared import commands, disk


def container(*words, pid=0):
    state = {"Running": True, "Paused": False, "Pid": pid, "StartedAt": "2026-01-02T04:04:05.123456789+01:00"}
    item = {"Id": "1", "Name": "chat", "Image": "2", "ImageName": "i", "State": state, "HostConfig": {}}
    return podman._container({**item, "Config": {"CreateCommand": ["podman", *words]}})


def test_the_order_in_which_quadlet_words_a_command_is_no_drift():
    one = container("--shm-size", "16g", "--pull", "never")["command"]
    assert one == container("--pull", "never", "--shm-size", "16g")["command"]
    assert one != container("--pull", "never", "--shm-size", "8g")["command"]


def test_a_container_runs_only_as_long_as_its_process_whatever_podman_says():
    before = time.time()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        found = container(pid=process.pid)
    assert found["running"] and before - 1 < found["started"] < time.time() + 1
    assert not container(pid=process.pid)["running"]


def test_a_process_that_proc_hides_has_podmans_start_time(monkeypatch):
    monkeypatch.setattr(disk, "peek", lambda path: "")
    found = container(pid=os.getpid())
    assert (found["running"], found["started"]) == (True, 1767323045)


def test_a_podman_that_hangs_is_not_asked_again(monkeypatch):
    asked = []

    def hang(argv, **options):
        asked.append(argv[1])
        raise commands.Overdue(f"podman {argv[1]} hangs")

    monkeypatch.setattr(commands, "attempt", hang)
    with pytest.raises(commands.Overdue, match="podman inspect"):
        podman.inspect(["chat"], [])
    assert asked == ["inspect"]
