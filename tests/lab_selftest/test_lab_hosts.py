"""Hosts can be reached, broken and removed."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from driving import wait_until
from lab import LabError
from lab.disk import Disk
from lab.late_mount import LateMount
from lab.machine import cgroup_root, run

DOOMED_OWNER = """
import sys
from lab import Lab
with Lab() as lab:
    lab.host("doomed", images=False, lossy_disk=True)
    print(lab.folder, flush=True)
    sys.stdin.read()
"""


def control(lab, *argv):
    return subprocess.run(argv, env=lab.env(), stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)


def test_openssh_and_pyinfra_reach_lab_hosts_only(lab, new_host):
    host = new_host()
    assert control(lab, "ssh", "alpha", "sudo id -un").stdout == "root\n"
    assert host.ssh_commands() == 1
    done = control(lab, sys.executable, "-m", "pyinfra", "@ssh/alpha", "exec", "--", "touch", "reached")
    assert done.returncode == 0, done.stderr
    assert host.read("reached") == ""
    assert {"hostname 127.0.0.1", "port 1"} <= set(control(lab, "ssh", "-G", "stranger").stdout.splitlines())
    assert host.run("loginctl show-user op --property=Linger").stdout == "Linger=no\n"


@pytest.mark.long
def test_files_and_images_survive_a_reboot_and_a_power_cut(new_host):
    host = new_host()
    host.write("notes/kept", "text")
    host.reboot()
    host.power_cut()
    host.boot()
    assert host.read("notes/kept") == "text"
    for user in ("op", "root"):
        tags = host.run("podman images --format '{{.Repository}}:{{.Tag}}'", user).stdout.split()
        assert sorted(tags) == ["localhost/lab-python:1", "localhost/standin:1"]


def test_a_lossy_disk_keeps_what_was_synced_and_loses_the_rest(new_host):
    host = new_host(images=False, lossy_disk=True)
    folders = "/etc /home /var/lib/containers"

    def write(name, then="true"):
        host.run(f"for each in {folders}; do echo {name} >$each/{name}.note; {then}; done", "root")

    write("rebooted")
    host.reboot()
    write("synced", then="sync $each/synced.note $each")
    write("unsynced")
    host.power_cut()
    host.boot()

    found = host.run(f"for each in {folders}; do cat $each/*.note; done", "root").stdout
    assert found.split() == ["rebooted", "synced"] * 3


def test_a_disk_that_is_not_mounted_shuts_nothing_down(lab, tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.ioctl", lambda *_: pytest.fail("That was the machine's file system."))
    disk = Disk(tmp_path, lab.cgroup / "unmounted.disk")
    try:
        run(*disk.enter, "umount", tmp_path)
        with pytest.raises(LabError, match="was not shut down"):
            disk.fail()
    finally:
        disk.close()


@pytest.mark.long
def test_a_late_mount_is_away_after_a_boot_until_it_arrives(new_host):
    host = new_host(images=False)
    mount = LateMount(host, seconds=None)
    host.write(f"{mount.path}/note", "text")
    host.reboot()
    assert not mount.is_mounted() and host.run(f"ls {mount.path}").stdout == ""
    mount.arrive()
    assert host.read(f"{mount.path}/note") == "text"


@pytest.mark.long
def test_podmans_own_pids_limit_can_be_brought_back(new_host):
    host = new_host()
    limit = "podman inspect --format {{.HostConfig.PidsLimit}} $(podman create localhost/standin:1)"
    assert host.run(limit).stdout == "0\n"
    host.restore_pids_limit()
    assert host.run(limit).stdout == "2048\n"


def test_sessions_and_links_can_be_cut(lab, new_host):
    host = new_host(images=False)
    with subprocess.Popen(["ssh", "alpha", "echo; sleep 20"], env=lab.env(), stdout=subprocess.PIPE) as session:
        session.stdout.readline()
        host.kill_ssh_sessions()
        assert session.wait(10) == 255
    host.cut_link()
    with pytest.raises(OSError):
        socket.create_connection((host.address, 22), timeout=0.3)
    host.restore_link()
    assert control(lab, "ssh", "alpha", "true").returncode == 0


def test_a_killed_test_process_leaves_nothing_behind(lab):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent.parent)}
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", DOOMED_OWNER], env=environment, text=True, **pipes) as owner:
        folder = Path(owner.stdout.readline().strip())
        traces = [folder, cgroup_root() / folder.name, Path("/sys/class/net", folder.name)]
        assert folder.name.startswith("hlab") and all(trace.exists() for trace in traces)
        assert folder.name in run("losetup", "--list") and folder.name not in Path("/proc/mounts").read_text()
        owner.kill()
    deadline = time.monotonic() + 120
    while left := [trace for trace in traces if trace.exists()]:
        assert time.monotonic() < deadline, left
        time.sleep(0.05)
    wait_until(lambda: folder.name not in run("losetup", "--list"), what="the loop device to go")
    assert lab.folder.exists()


@pytest.mark.long
def test_apt_works_on_a_bare_host(new_host):
    host = new_host(base="bare")
    assert host.run("command -v podman git", check=False).stdout == ""
    host.run("sudo apt-get update && sudo apt-get install --yes --no-install-recommends catatonit")


@pytest.mark.long
def test_debian_12_has_a_podman_without_quadlet(new_host):
    assert new_host(base="debian12").run("podman --version").stdout.startswith("podman version 4.3.")
