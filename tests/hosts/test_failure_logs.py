"""A failed release shows its log, at a length that can be read."""

import pytest

from driving import answer, standin_service, wait_until

KEY = "k3y with a space-0123456789"
VOLATILE = (
    "mkdir -p /etc/systemd/journald.conf.d && cd /etc/systemd/journald.conf.d"
    " && printf '[Journal]\\nStorage=volatile\\n' >zz.conf"
    " && systemctl restart systemd-journald && rm -rf /var/log/journal"
)


def edition(fault="", **env):
    unit = {"Container": {"Volume": "/srv/faults:/faults:ro"}}
    return {"chat": standin_service(env={"STANDIN_FAULT": fault, **env}, unit=unit, api_key={"env": "KEY"})}


@pytest.fixture
def host(project, new_host):
    host = new_host()
    host.run("mkdir -p /srv/faults", "root")
    project.use(host)
    project.env["KEY"] = KEY
    return host


def assert_a_long_line_is_cut(project, host):
    # The stand-in adds the key itself, so that it is not in the config.
    project.services = edition("crash", STANDIN_CRASH_LINE="{API_KEY} cudaMalloc failed", STANDIN_CRASH_REPEATS=5000)
    failed = project.apply(code=1).stderr
    stored = host.run("cat .local/state/hostler/history/* .local/state/hostler/jobs/switch-*/events").stdout
    assert "Likely cause: the GPU ran out of memory" in failed and "[secret]" in failed and len(failed) < 5000
    assert len(stored) < 20000
    assert not any(KEY[at : at + 6] in failed + stored for at in (0, len(KEY) - 6))


def assert_restore_shows_its_crash(project, host):
    project.services = edition(STANDIN_LOADS_UNTIL="/never")
    running = project.start_apply()
    running.wait_for("loading chat")
    host.write("/srv/faults/mode", "crash", user="root")
    host.run("podman kill chat", check=False)
    assert "cudaMalloc failed" in running.finish(4).partition("did not come back either")[2].splitlines()[0]


@pytest.mark.long
def test_with_a_volatile_journal(project, host):
    host.run(VOLATILE, "root")
    project.services = edition()
    assert "journal is volatile" in project.hostler("logs").stderr
    assert_a_long_line_is_cut(project, host)
    assert "stand-in custom: loading" in project.hostler("logs").stdout

    project.services = edition()
    project.apply()
    assert "listening on" in project.hostler("logs").stdout
    assert "hostler-logs" not in host.run("systemctl --user cat chat").stdout
    host.run("systemctl --user restart chat")
    wait_until(lambda: answer(host, key=KEY))
    project.check()


@pytest.mark.long
def test_a_restore_that_fails_and_podmans_own_errors_with_a_volatile_journal(project, host):
    host.run(VOLATILE, "root")
    project.services = edition()
    project.apply()
    project.services["chat"]["unit"]["Container"]["PodmanArgs"] = "--user=nobody-at-all"
    project.services["chat"]["ignore"] = ["container-rejected"]
    failed = project.apply(code=1).stderr
    assert "unable to find user nobody-at-all" in failed and "Restored and answering" in failed
    project.services = edition()
    project.check()
    assert_restore_shows_its_crash(project, host)


@pytest.mark.long
@pytest.mark.parametrize("driver", ["journald", "k8s-file"])
def test_with_a_journal_that_can_be_read(project, host, driver):
    host.write(".config/containers/containers.conf.d/log.conf", f'[containers]\nlog_driver = "{driver}"\n')
    assert_a_long_line_is_cut(project, host)
    assert bool(host.run("ls $XDG_RUNTIME_DIR/hostler-logs", check=False).stdout) == (driver == "k8s-file")


HAND_WRITTEN = """[Container]
ContainerName=chat
Image=localhost/standin:1
PublishPort=127.0.0.1:8000:8080
Volume=/srv/faults:/faults:ro
[Quadlet]
DefaultDependencies=false
"""


@pytest.mark.long
def test_a_hand_written_server_that_does_not_come_back_with_a_volatile_journal(project, host):
    host.run(f"{VOLATILE} && loginctl enable-linger op", "root")
    host.write(".config/containers/systemd/chat.container", HAND_WRITTEN)
    host.run("systemctl --user daemon-reload && systemctl --user start chat")
    wait_until(lambda: answer(host))
    project.services = edition("error500")
    assert "Restored and answering" in project.apply(code=1).stderr
    assert host.read(".config/containers/systemd/chat.container") == HAND_WRITTEN
    assert_restore_shows_its_crash(project, host)
