"""One host: a change ends with the server answering, or the previous one is back."""

import time

import pytest

from driving import answer, container_id, edition, serving, standin, wait_until
from lab.standin import weights

USERS = ["op", pytest.param("root", marks=pytest.mark.long)]
FAULTS = {
    "crash": "cudaMalloc failed: out of memory",
    "hang": "did not answer within 3 s",
    "error500": "answered 500",
    "garbage": "has no letter or digit",
    "salad": "does not contain 'Paris'",
    "wrong-model": "lists 'some-other-model'",
    "never-listen": "not ready within 20 s",
    "die-on-completion": "Its container exited",
}
LIMITS = {"hang": {"smoke": {"timeout": 3}}, "never-listen": {"load_timeout": 20}}


@pytest.fixture
def host(request, project, new_host):
    """A host that serves the edition `old`."""
    host = new_host(user=getattr(request, "param", "op"))
    project.use(host)
    project.services = {"chat": edition("old")}
    project.apply()
    return host


@pytest.mark.parametrize(
    ("host", "faults"),
    [
        pytest.param("op", ["crash", "hang", "garbage", "die-on-completion"], id="op-some"),
        *(pytest.param(user, list(FAULTS), id=user, marks=pytest.mark.long) for user in ("op", "root")),
    ],
    indirect=["host"],
)
def test_every_bad_release_ends_with_the_old_one_answering(project, host, faults):
    for index, fault in enumerate(faults):
        project.services = {"chat": edition("new", fault, **LIMITS.get(fault, {}))}
        result = project.apply(code=1, door=["hostler", "pyinfra"][index % 2])
        assert FAULTS[fault] in result.stderr and "Restored and answering" in result.stderr, fault
        assert serving(host) == "old"
    project.settings, project.services = {"rollout": {"soak": 600}}, {"chat": edition("new")}
    soaking = project.start_apply()
    soaking.wait_for("watching chat")
    host.run("podman kill chat")
    text = soaking.finish(1)
    assert "Its container exited" in text and "Restored and answering" in text and serving(host) == "old"
    assert "failed before on this host" in project.check(code=3).stdout
    project.services = {"chat": edition("old")}
    project.check()
    entries = project.hostler("history", "--json").json["hosts"]["alpha"]["services"]["chat"]
    assert [entry["outcome"] for entry in entries] == ["committed", *["restored"] * (len(faults) + 1)]


def test_a_failed_first_install_leaves_nothing_running(project, new_host):
    host = new_host()
    project.use(host)
    project.services = {"chat": edition("new", "crash")}
    assert "out of memory" in project.apply(code=1).stderr
    assert host.run("systemctl --user show chat -P LoadState; podman ps -aq").stdout == "not-found\n"


def test_a_restore_that_fails_exits_4_and_is_left_running(project, new_host):
    host = new_host()
    host.write("faults/mode", "")
    shared = {"unit": {"Container": {"Volume": "/home/op/faults:/faults:ro"}}}
    project.use(host)
    project.services = {"chat": edition("old", **shared)}
    project.apply()
    host.write("faults/mode", "error500")
    project.services = {"chat": edition("new", **shared)}

    assert "did not come back either" in project.apply(code=4, door="pyinfra").stderr

    host.write("faults/mode", "")
    assert wait_until(lambda: serving(host)) == "old"


def test_restore_brings_back_what_really_ran_with_its_secret(project, new_host):
    host = new_host()
    project.use(host)
    project.env["KEY"] = "the-old-key"
    project.services = {"chat": edition("old", api_key={"env": "KEY"})}
    project.apply()
    host.write(".config/containers/systemd/chat.container.d/mine.conf", "[Container]\nEnvironment=EDITION=by-hand\n")
    host.run("systemctl --user daemon-reload; systemctl --user restart chat")
    wait_until(lambda: answer(host, key="the-old-key"))
    project.env["KEY"] = "the-new-key"
    project.services = {"chat": edition("new", "crash", api_key={"env": "KEY"})}

    project.apply(code=1)

    assert standin(host)["env"]["EDITION"] == "by-hand" and answer(host, key="the-old-key")
    assert "by-hand" in host.read(".config/containers/systemd/chat.container.d/mine.conf")


def test_no_way_back_is_refused_unless_waived(project, new_host):
    host = new_host()
    for name in ("a", "b"):
        host.write(f"{name}.gguf", weights.gguf(name=name))
    project.use(host)
    project.services = {"chat": edition("old", model={"path": "~/a.gguf"})}
    project.apply()
    before = container_id(host)
    host.run("rm a.gguf")
    project.services = {"chat": edition("new", model={"path": "~/b.gguf"})}

    assert "ignore: [no-way-back]" in project.apply(code=1).stderr
    assert container_id(host) == before
    project.services["chat"]["ignore"] = ["no-way-back"]
    project.apply()
    assert serving(host) == "new"


def test_a_port_that_is_taken_is_refused_before_the_stop(project, host):
    before = container_id(host)
    host.run("systemd-run python3 -m http.server 8001", "root")
    wait_until(lambda: ":8001" in host.run("ss -ltn").stdout)
    project.services["chat"]["port"] = 8001
    assert "cannot listen on 127.0.0.1 port 8001" in project.apply(code=1).stderr
    assert container_id(host) == before


@pytest.mark.long
def test_deadlines_and_checks_restart_nothing(project, host):
    before = container_id(host)
    project.services["chat"] |= {"load_timeout": "15m", "stop_timeout": 5, "smoke": {"expect": "France"}}
    assert "  update chat without a restart: smoke check\n" in project.apply().stdout
    project.check()
    project.services["chat"]["smoke"] = {"expect": "Lyon"}
    assert "No server was stopped" in project.apply(code=1).stderr
    assert container_id(host) == before


@pytest.mark.long
def test_the_start_waits_for_gpu_memory(project, new_host):
    host = new_host(gpus="frank")
    counter = "/sys/class/drm/renderD128/device/mem_info_vram_used"
    project.use(host)
    project.services = {"chat": edition("old", env={"STANDIN_LOAD_SECONDS": 3})}
    loading = project.start_apply()
    loading.wait_for("loading chat")
    host.run(f"echo {30 << 30} > {counter}")
    loading.finish(0)
    project.services = {"chat": edition("new")}

    switching = project.start_apply()
    switching.wait_for("waiting for GPU memory: 30.0 GiB")
    assert container_id(host) == ""
    host.run(f"echo {60 << 20} > {counter}")
    switching.finish(0)
    assert serving(host) == "new"


@pytest.mark.long
def test_a_link_lost_in_the_controllers_smoke_check_takes_nothing_back(project, host):
    project.services = {"chat": edition("new", env={"STANDIN_TOKEN_SECONDS": 0.3})}
    running = project.start_apply()
    running.wait_for("from the controller")
    time.sleep(1)  # Into a request.
    host.kill_ssh_sessions()
    running.finish(0)
    assert serving(host) == "new"


def test_a_second_run_says_who_holds_the_lock(project, host):
    project.services = {"chat": edition("new", env={"STANDIN_LOADS_UNTIL": "/tmp/go"})}
    first = project.start_apply()
    first.wait_for("loading chat")
    assert "has held this host's lock since 20" in project.apply(code=1).stderr
    host.run("podman exec chat touch /tmp/go")
    first.finish(0)
    project.check()


@pytest.mark.long
def test_a_release_that_is_too_slow_has_failed(project, host):
    slow = {"STANDIN_TOKEN_SECONDS": 0.1}
    for smoke, words in [({"min_tokens_per_second": 50}, "floor of 50"), ({"max_slowdown": "50%"}, "max_slowdown")]:
        project.services = {"chat": edition("new", env=slow, smoke=smoke)}
        assert words in project.apply(code=1).stderr
        assert serving(host) == "old"
    project.services = {"chat": edition("new", env=slow, smoke={"min_tokens_per_second": 1})}
    project.apply()


@pytest.mark.parametrize("host", USERS, indirect=True)
def test_a_swap_on_one_port_is_one_switch(project, host):
    project.services = {"next": edition("new", "garbage"), "chat": edition("old", state="stopped")}
    project.apply(code=1)
    assert serving(host) == "old"

    project.services["next"] = edition("new")
    project.apply()
    host.reboot()
    assert wait_until(lambda: serving(host)) == "new"
    assert container_id(host) == ""
    project.check()


def test_absent_removes_the_service_and_its_secrets_and_keeps_the_weights(project, new_host):
    host = new_host()
    project.write("m.gguf", weights.gguf())
    project.env["KEY"] = "a-key"
    project.use(host)
    project.services = {"chat": edition("old", model={"upload": "m.gguf"}, api_key={"env": "KEY"})}
    project.apply()
    project.services = {"chat": {"state": "absent"}}
    project.apply()
    assert host.run("podman ps -aq; podman secret ls -q; ls .config/containers/systemd").stdout == ""
    assert host.run("ls .local/share/hostler/files/*").stdout == "m.gguf\n"
    project.check()


@pytest.mark.parametrize("host", USERS, indirect=True)
def test_rollback_restart_and_history(project, host):
    def releases():
        return [
            entry["release"]
            for entry in project.hostler("history", "--json").json["hosts"]["alpha"]["services"]["chat"]
        ]

    assert "no selected service has an earlier release" in project.hostler("rollback", "-y", code=1).stderr.lower()
    project.env["OTHER"] = "a-secret"
    for name in ("second", "third"):
        project.services = {"chat": edition(name, secrets={"OTHER": {"env": "OTHER"}})}
        project.apply()

    assert "env.EDITION: old -> third" in project.hostler("diff", releases()[0][:6]).stdout
    assert "env.EDITION: third -> second" in project.hostler("rollback", "-y").stdout
    assert serving(host) == "second"
    assert "was rolled back" in project.check(code=3).stdout
    project.hostler("rollback", "--to", releases()[0][:6], "-y")
    assert serving(host) == "old"
    project.hostler("rollback", "--to", "ffffff", "-y", code=2)
    before = container_id(host)
    project.hostler("restart", code=2)
    project.hostler("restart", "-y")
    assert container_id(host) != before and serving(host) == "old"
    rows = project.hostler("history").stdout.splitlines()[1:]
    actions = [row.split()[4] for row in rows if not row.startswith(" ")]
    assert actions == ["apply", "apply", "apply", "rollback", "rollback", "restart"]
    assert rows[-1].startswith("  by ") and rows[-1].endswith(": restart on request")
    assert max(map(len, rows)) <= 100


@pytest.mark.long
def test_a_plan_says_when_a_rotated_secret_comes_back(project, host):
    project.services["chat"]["secrets"] = {"OTHER": {"env": "OTHER"}}
    for value in ("first-value", "second-value"):
        project.env["OTHER"] = value
        project.apply()
    project.env["OTHER"] = "first-value"
    assert "OTHER goes back to a value that had been rotated out" in project.check(code=3).stdout


@pytest.mark.long
def test_services_on_one_gpu_start_one_at_a_time_each_under_its_own_deadline(project, new_host):
    host = new_host(user="root", gpus="two-nvidia")
    project.use(host)
    project.services = {"small": edition("old"), "large": edition("old", port=8001)}
    project.apply()
    project.services = {
        "small": edition("new", load_timeout=15),
        "large": edition("new", port=8001, env={"STANDIN_LOAD_SECONDS": 16}),
    }
    steps = project.apply().stderr
    assert (
        steps.index("testing small")
        < steps.index("starting large")
        < steps.index("making the change permanent: small, large")
    )

    # A dead driver blocks a new release, but not a stop.
    host.write("/usr/bin/nvidia-smi", "#!/bin/sh\nexit 9\n", 0o755)
    assert "driver does not answer" in project.apply(code=1).stderr
    for service in project.services.values():
        service["state"] = "stopped"
    project.apply()
    assert host.run("podman ps -q").stdout == ""
    project.check()


def test_a_failed_switch_does_not_strand_a_server_that_was_about_to_restart(project, new_host):
    host = new_host()
    project.use(host)
    project.services = {"chat": edition("old", unit={"Service": {"RestartSec": "10min"}})}
    project.apply()
    host.run("podman kill chat")
    project.services = {"chat": edition("new", "crash")}
    project.apply(code=1)
    assert wait_until(lambda: serving(host)) == "old"
