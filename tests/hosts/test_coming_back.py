"""A committed server comes back by itself, and a check says how it has fared."""

import pytest

from driving import container_id, edition, serving, wait_until
from lab.late_mount import LateMount
from lab.standin import weights

STARTS = "/run/user/1000/hostler/starts/chat"
# So that many tries pass in a few seconds.
HASTY = {"Service": {"Environment": "HOSTLER_WAIT=1", "RestartSec": "0.1"}}


def unit(host, key):
    return host.run(f"systemctl {'--user' * (host.user == 'op')} show chat -P {key}").stdout.strip()


@pytest.mark.long
def test_it_waits_for_a_late_mount_however_late(project, new_host):
    host = new_host()
    mount = LateMount(host, "/mnt/my disk", seconds=None)
    host.write("/mnt/my disk/m$1 %h.gguf", weights.gguf())
    project.use(host)
    project.services = {"chat": edition("old", model={"path": "/mnt/my disk/m$1 %h.gguf"}, unit=HASTY)}
    project.apply()
    host.reboot()

    wait_until(lambda: int(unit(host, "NRestarts")) > 6)
    assert project.kinds(code=3) == {"path-missing", "stopped"}
    assert "waiting for /mnt/my disk/m$1 %h.gguf" in project.hostler("logs").stdout
    mount.arrive()

    assert wait_until(lambda: serving(host)) == "old"
    assert project.kinds() == set()


@pytest.mark.long
def test_a_rootful_server_outlasts_a_mount_that_fails_and_tries_it_again(project, new_host):
    host = new_host(user="root")
    host.run("mkdir /home/disk /mnt/disk")
    host.write("/etc/systemd/system/file-server.service", "[Service]\nType=oneshot\nExecStart=test ! -e /home/away\n")
    host.write("/etc/fstab", "/home/disk /mnt/disk none bind,nofail,x-systemd.requires=file-server.service 0 0\n")
    project.use(host)
    project.settings = {"store": "/mnt/disk/hostler"}
    project.services = {"chat": edition("old", unit={**HASTY, "Service": {**HASTY["Service"], "RestartSec": 3}})}
    assert "/mnt/disk is in /etc/fstab and is not mounted" in project.apply(code=1).stderr
    host.run("systemctl daemon-reload; systemctl start mnt-disk.mount")
    project.apply()
    host.run("touch /home/away")
    host.reboot()

    wait_until(lambda: int(unit(host, "NRestarts")) > 1)
    host.run("rm /home/away")

    assert wait_until(lambda: serving(host)) == "old"


@pytest.mark.long
@pytest.mark.parametrize(("gpus", "path"), [("two-nvidia", "/etc/cdi/nvidia.yaml"), ("frank", "/dev/kfd")])
def test_it_waits_for_its_devices(project, new_host, gpus, path):
    host = new_host(user="root", gpus=gpus)
    project.use(host)
    project.services = {"chat": edition("old", unit=HASTY)}
    project.apply()
    away = f"{path.rpartition('/')[0]}/../away" if "cdi" in path else "/dev/away"
    host.run(f"mv {path} {away}; podman kill chat")

    wait_until(lambda: int(unit(host, "NRestarts")) > 6)
    assert "waiting for" in project.hostler("logs").stdout
    host.run(f"mv {away} {path}")

    assert wait_until(lambda: serving(host)) == "old"


@pytest.mark.parametrize("base", ["podman", pytest.param("forky", marks=pytest.mark.long)])
@pytest.mark.long
def test_crashes_are_found_and_slow_it_down_and_never_end_it(project, new_host, base):
    host = new_host(base=base)
    project.use(host)
    project.services = {"chat": edition("old", unit=HASTY, stop_timeout="10m")}
    project.apply()
    host.restore_pids_limit()

    def crash():
        before = container_id(host)
        host.run("podman kill chat")
        return before

    for kinds, code in [({"crashed"}, 0), ({"crashing"}, 3)]:
        before = crash()
        wait_until(lambda before=before: container_id(host) not in ("", before) and serving(host))
        assert project.kinds(code=code) == kinds
    before = container_id(host)
    assert "keeps crashing, 2 times" in project.apply().stderr and container_id(host) == before

    host.run(f"cd {STARTS}; touch crash.$(seq -s ' crash.' 20)")
    crash()
    sleeper = wait_until(lambda: host.run("pgrep -xf 'sleep 240'", check=False).stdout.strip())
    assert project.kinds(code=3) == {"crash-loop"}
    host.run(f"touch -d '61 minutes ago' {STARTS}/crash.*; kill {sleeper}")
    assert wait_until(lambda: serving(host)) == "old"
    assert project.kinds() == set()

    assert unit(host, "TasksMax") == "infinity"
    assert host.run("podman inspect -f {{.HostConfig.PidsLimit}} chat").stdout in ("0\n", "4194304\n")
    # A program with no handler for SIGTERM, as a loading engine is, would sit out the ten minutes as PID 1.
    script = host.run("echo .local/share/hostler/releases/chat/*/entrypoint.sh").stdout.strip()
    host.write(script, "exec sleep 9999\n", 0o755)
    host.run("systemctl --user restart chat")
    wait_until(lambda: host.run("pgrep -xf 'sleep 9999'", check=False).stdout)
    host.run("systemctl --user stop chat")
    assert unit(host, "ActiveState") == "inactive"
