"""Taking over from a container of real Docker. The servers on both sides are stand-ins."""

import hashlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from driving import answer, edition, serving, standin, wait_until
from driving.faults import STATE, PausedApply, add_pausing, cut_power, kill_job
from driving.servers import QUESTION
from driving.streams import from_standin
from lab import released
from lab.docker import Docker, docker_overlay
from lab.standin import weights

long = pytest.mark.long
IMAGE = "vllm/vllm-openai"
COMPOSE = """\
services:
  chat:
    image: vllm/vllm-openai
    restart: always
    ports: ["127.0.0.1:8000:8080"]
    environment: {EDITION: docker, HF_TOKEN: hf_only-docker-knows, STANDIN_LOAD_SECONDS: 1}
"""
UNIT = """\
[Unit]
After=docker.service
[Service]
{}
[Install]
WantedBy=multi-user.target
"""
RUN = f"--name old -p 127.0.0.1:8000:8080 -e EDITION=docker {IMAGE}"


@pytest.fixture
def docker_host(project, new_host):
    def make(user="root", **options):
        project.use(host := new_host(user=user, overlay=docker_overlay(), **options))
        docker = Docker(host)
        docker.add_image(IMAGE)
        return host, docker

    return make


def declare(project, name="new", fault="", replaces=("docker:old",), **keys):
    keys = {"image": {"local": IMAGE}, "replaces": list(replaces), **keys}
    project.services = {"chat": edition(name, fault, **keys)}


def await_edition(host, name, port=8000):
    assert wait_until(lambda: serving(host, port), 120) == name


def test_takeover_of_a_compose_service(project, docker_host):
    host, docker = docker_host()
    docker.compose(COMPOSE)
    await_edition(host, "docker")
    container = docker.inspect("llm-chat-1")["Id"]
    # The tag moves on. The lab has no route out, so nothing can be downloaded either.
    docker.add_image(IMAGE, build="2")
    keys = {"replaces": ["docker:llm-chat-1"], "image": {"local": f"docker.io/{IMAGE}:latest"}}

    declare(project, fault="garbage", **keys)
    failed = project.apply(code=1).text
    assert "Restored and answering: docker:llm-chat-1." in failed
    assert serving(host) == "docker" and docker.state(container) == ("running", "always")

    declare(project, **keys)
    passed = project.apply().text
    assert serving(host) == "new" and standin(host)["env"]["BUILD"] == "1"
    assert "docker:llm-chat-1 is kept as a stopped container, whose restart policy was `always`" in passed
    host.run("systemctl restart docker")
    assert docker.state(container) == ("exited", "no")
    commands = host.ssh_commands()
    assert project.kinds() == set() and host.ssh_commands() == commands + 1
    assert "hf_only" not in failed + passed + host.run("grep -ra hf_only /var/lib/hostler", check=False).stdout

    project.hostler("rollback", "-y")
    assert serving(host) == "docker" and docker.state(container) == ("running", "always")


@long
def test_a_rootless_service_takes_over_once_its_account_may_use_docker(project, docker_host):
    host, docker = docker_host("op")
    host.run("gpasswd --delete op docker; loginctl enable-linger op; systemctl restart user@1000", "root")
    docker(f"run -d --restart on-failure:3 {RUN}")
    await_edition(host, "docker")
    declare(project, image={"local": "localhost/standin:1"})
    assert "op may not use Docker's socket" in project.apply(code=1).text

    # A new login has the group, and the systemd that runs the jobs does not.
    host.run("gpasswd --add op docker", "root")
    host.end_kept_connections()
    assert "systemctl restart user@1000" in project.apply(code=1).text
    assert serving(host) == "docker"

    host.run("systemctl restart user@1000", "root")
    declare(project)
    project.apply()
    host.reboot()
    await_edition(host, "new")
    assert docker.state("old") == ("exited", "no")

    host.run("systemctl stop docker", "root")
    assert project.kinds() == {"docker-unchecked"}
    assert host.run("systemctl is-active docker", "root", check=False).stdout == "inactive\n"

    project.hostler("rollback", "-y")
    assert serving(host) == "docker"
    assert docker.inspect("old")["HostConfig"]["RestartPolicy"] == {"Name": "on-failure", "MaximumRetryCount": 3}
    host.run(f"kill -KILL {docker.inspect('old')['State']['Pid']}", "root")
    wait_until(lambda: docker.inspect("old")["RestartCount"] and serving(host), 60)


@long
def test_a_container_with_rm_is_left_alone_unless_its_unit_is_replaced_too(project, docker_host):
    host, docker = docker_host()
    docker(f"run -d --rm {RUN}")
    declare(project)
    assert "Start it again without `--rm`" in project.apply(code=1).text
    assert docker.state("old")[0] == "running"
    docker("rm --force old")

    lines = f"ExecStart=docker run --rm {RUN}\nExecStop=docker stop old\nRestart=always"
    host.write("/etc/systemd/system/llm.service", UNIT.format(lines))
    host.run("systemctl enable --now llm")
    await_edition(host, "docker")
    assert "llm.service runs docker:old" in project.apply(code=1).text

    declare(project, fault="garbage", replaces=["docker:old", "llm"])
    assert "Restored and answering: llm.service, docker:old." in project.apply(code=1).text
    assert serving(host) == "docker"
    declare(project, replaces=["docker:old", "llm"])
    project.apply()
    host.reboot()
    await_edition(host, "new")
    assert project.kinds() == set()
    project.hostler("rollback", "-y")
    assert serving(host) == "docker"


@long
@pytest.mark.parametrize("verb", ["stop", "down"])
def test_a_unit_that_runs_compose_comes_back_with_its_container(project, docker_host, verb):
    host, docker = docker_host()
    docker.compose(COMPOSE)
    lines = "Type=oneshot\nRemainAfterExit=yes\nWorkingDirectory=/srv/llm\nExecStart=docker compose up -d\n"
    host.write("/etc/systemd/system/llm.service", UNIT.format(f"{lines}ExecStop=docker compose {verb}"))
    host.run("systemctl enable --now llm")
    await_edition(host, "docker")
    docker(f"run -d --name web --network llm_default {IMAGE}")
    declare(project, replaces=["docker:llm-chat-1"])
    refusal = project.apply(code=1).text
    assert "llm.service runs docker:llm-chat-1" in refusal and "shares a Docker network with web" in refusal
    docker("rm --force web")
    for fault, code, then in (("crash", 1, "docker"), ("", 0, "new")):
        declare(project, fault=fault, replaces=["llm", "docker:llm-chat-1"])
        project.apply(code=code)
        assert serving(host) == then
    project.hostler("rollback", "-y")
    assert serving(host) == "docker" and docker.state("llm-chat-1") == ("running", "always")


@long
def test_compose_up_after_the_takeover_is_drift_that_an_apply_heals(project, docker_host):
    host, docker = docker_host()
    docker.compose(COMPOSE)
    await_edition(host, "docker")
    declare(project, replaces=["docker:llm-chat-1"], port=8001)
    project.apply()
    started = host.run("podman inspect --format '{{.State.StartedAt}}' chat").stdout

    for again in ("", "--force-recreate"):
        docker(f"compose --project-directory /srv/llm up -d {again}")
        await_edition(host, "docker")
        assert project.kinds(code=3) == {"docker-revived"}
        project.apply()
        assert docker.state("llm-chat-1") == ("exited", "no")
    assert host.run("podman inspect --format '{{.State.StartedAt}}' chat").stdout == started
    assert "docker-revived" in project.hostler("history", "--json").stdout

    docker("rename llm-chat-1 elsewhere")
    assert "Docker no longer has it" in project.hostler("rollback", "-y", code=1).text
    assert serving(host, 8001) == "new"
    docker("rename elsewhere llm-chat-1")
    project.hostler("rollback", "-y")
    assert serving(host) == "docker" and docker.state("llm-chat-1") == ("running", "always")


@long
@pytest.mark.parametrize(("user", "network"), [("root", "-p 8000:8000"), ("op", "-p 8000:8000"), ("op", "--net host")])
def test_clients_in_mid_answer_get_all_of_it(project, docker_host, user, network):
    host, docker = docker_host(user)
    # With no proxy, only NAT rules lead to the container.
    host.write("/etc/docker/daemon.json", '{"userland-proxy": false}', user="root")
    host.run("systemctl restart docker", "root")
    docker(f"run -d --name old {network} -e EDITION=docker -e STANDIN_TOKEN_SECONDS=0.1 {IMAGE} standin --port 8000")
    await_edition(host, "docker")
    declare(project)
    assert "Set `listen: 0.0.0.0`" in project.apply(code=1).text
    declare(project, drain=300, listen="0.0.0.0")
    if user == "root":
        assert "Set `network: host`" in project.apply(code=1).text
        for way in "io":
            host.run(f"iptables -I DOCKER-USER -{way} podman+ -j ACCEPT")
    verdicts = []
    client = threading.Thread(target=lambda: verdicts.append(from_standin(host.address, 8000, None, 70, "standin")(0)))
    client.start()

    assert "docker:old: 1 in flight" in project.apply().text
    client.join()
    assert verdicts == ["whole"] and serving(host) == "new"
    assert from_standin(host.address, 8000)(0) == "whole"


@long
def test_a_container_with_no_published_port_is_drained_too(project, docker_host):
    host, docker = docker_host()
    docker(f"run -d --name old -e STANDIN_TOKEN_SECONDS=0.1 {IMAGE}")
    url = f"http://{docker.inspect('old')['NetworkSettings']['IPAddress']}:8080"
    wait_until(lambda: host.run(f"curl -sf {url}/health", check=False).returncode == 0)
    request = json.dumps({**QUESTION, "max_tokens": 400, "ignore_eos": True, "stream": True})
    declare(project, drain=300)
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(host.run, f"curl -sN {url}/v1/chat/completions --json '{request}'")
        assert "docker:old: 1 in flight" in project.apply().text
    assert stream.result().stdout.rstrip().endswith("[DONE]")


@long
@pytest.mark.parametrize(
    ("user", "policy", "fault"),
    [("root", "always", cut_power), ("op", "unless-stopped", cut_power), ("op", "no", kill_job)],
)
def test_exactly_one_serves_after_a_cut_at_any_step(project, docker_host, user, policy, fault):
    host, docker = docker_host(user, lossy_disk=True)
    docker(f"run -d --restart {policy} {RUN}")
    # So that the recovery runs first.
    late = "[Service]\nExecStartPre=sleep 3\n"
    host.write("/etc/systemd/system/docker.service.d/late.conf", late, user="root")
    add_pausing(host)
    await_edition(host, "docker")
    declare(project)
    scene = PausedApply(project, host)

    def settle():
        scene.await_end()
        scene.controller.kill()
        scene.pause_no_more()
        now = wait_until(lambda: serving(host), 120)
        assert docker.state("old") == {"docker": ("running", policy), "new": ("exited", "no")}[now]
        assert bool(host.run("podman ps -q").stdout) == (now == "new") and not scene.leftovers()
        return now

    def going_back(door):
        return project.start("hostler", "rollback", "inventories/lab.py", "-y")

    forward, outcomes = scene.start_controller, []
    for command, goal, undo in ((forward, "new", going_back), (going_back, "docker", forward)):
        scene.start_controller = command
        for step in range(1, 20):
            scene.start(pause=step)
            if scene.has_exited():
                assert settle() == goal
                break
            fault(scene)
            outcomes.append((goal, now := settle()))
            if now == goal:
                undo("hostler").finish(0)
        else:
            pytest.fail("The switch has more steps than were tried.")
    assert set(outcomes) == {(goal, now) for goal in ("new", "docker") for now in ("new", "docker")}


@long
def test_a_job_that_is_killed_in_a_slow_stop_brings_the_container_back(project, docker_host):
    host, docker = docker_host()
    docker(f"run -d --restart unless-stopped --stop-timeout 15 -e STANDIN_FAULT=ignore-sigterm {RUN}")
    await_edition(host, "docker")
    before = docker.inspect("old")["State"]["StartedAt"]
    declare(project)
    running = project.start_apply()
    wait_until(lambda: host.run("ls /run/hostler", check=False).stdout.count("stopping-"))
    host.run("sleep 1; systemctl kill --signal=KILL 'hostler-switch-*'")

    assert "Restored and answering: docker:old." in running.finish(1)
    assert docker.inspect("old")["State"]["StartedAt"] != before
    assert serving(host) == "docker" and docker.state("old") == ("running", "unless-stopped")


@long
def test_a_restore_waits_for_a_docker_that_is_down(project, docker_host):
    host, docker = docker_host()
    docker(f"run -d --restart always {RUN}")
    await_edition(host, "docker")
    host.run("mkdir /srv/gate")
    keys = {"files": {"/gate": {"path": "/srv/gate"}}, "env": {"STANDIN_LOADS_UNTIL": "/gate/open"}}
    declare(project, fault="crash", **keys)
    running = project.start_apply()
    wait_until(lambda: docker.state("old") == ("exited", "no"))
    host.run("systemctl stop docker.socket docker; touch /srv/gate/open")
    assert "keeps trying" in running.finish()

    host.run("systemctl start docker")
    await_edition(host, "docker")
    wait_until(lambda: host.run(f"test -e {STATE['root']}/journal.json", check=False).returncode)
    assert docker.state("old") == ("running", "always")


@long
@pytest.mark.parametrize("in_containerd", [False, True])
def test_a_pinned_image_and_a_volumes_weights_are_not_fetched_again(lab, project, docker_host, in_containerd):
    host, docker = docker_host()
    settings = {"features": {"containerd-snapshotter": in_containerd}}
    host.write("/etc/docker/daemon.json", json.dumps(settings))
    host.run("mkdir -p /var/lib/containers/containerd; systemctl stop docker containerd")
    host.run("mount --bind /var/lib/containers/containerd /var/lib/containerd; systemctl start docker")
    assert ("containerd" in docker("info --format '{{.DriverStatus}}'")) == in_containerd
    reference = lab.registry.push_multi_platform("org/engine:1", env={"BUILD": "pulled"})
    docker(f"run -d --name old -v models:/models -p 127.0.0.1:8000:8080 -e EDITION=docker {reference}")
    model, volume = weights.gguf(name="kept"), "/var/lib/docker/volumes/models/_data"
    host.write(f"{volume}/m.gguf", model)
    await_edition(host, "docker")
    url = lab.web.serve("kept/m.gguf", model)
    lab.registry.requests.clear()
    lab.web.requests.clear()
    source = {"url": url, "sha256": hashlib.sha256(model).hexdigest(), "reuse": [volume]}
    declare(project, image={"pull": reference}, model=source)
    project.apply()
    assert serving(host) == "new" and standin(host)["env"]["BUILD"] == "pulled"
    assert not [each for each in lab.registry.requests if "/blobs/" in each.path]
    assert not [each for each in lab.web.requests if each.method == "GET"]

    declare(project, "local", image={"local": reference}, model={"path": f"{volume}/m.gguf"})
    project.apply()
    host.run("systemctl disable --now docker.socket docker")
    assert serving(host) == "local" and project.kinds() == {"docker-unchecked"}


@long
def test_a_sweep_borrows_a_containers_place_and_gives_it_back(project, docker_host):
    host, docker = docker_host()
    docker(f"run -d --restart always {RUN}")
    await_edition(host, "docker")
    declare(project)
    sweep = project.hostler("try", "--service=chat", "--vary=env.EDITION=other", "--seconds=2", "--json", "-y").json
    assert [row["result"] for row in sweep["trials"]] == ["measured"]
    assert serving(host) == "docker" and docker.state("old") == ("running", "always")


@long
def test_a_host_that_has_only_docker_gets_podman_first(lab, project, docker_host):
    host, docker = docker_host("op")
    docker(f"run -d --restart always {RUN}")
    host.run("dpkg --remove podman", "root")
    for path, text in lab.apt_files("podman").items():
        host.write(path, text, user="root")
    await_edition(host, "docker")
    declare(project)
    assert project.kinds(code=3) >= {"podman-missing", "takeover"}
    project.apply()
    assert serving(host) == "new" and docker.state("old") == ("exited", "no")


@long
@pytest.mark.parametrize("commit", released.RELEASED)
def test_a_service_of_a_released_hostler_takes_a_container_over(project, docker_host, commit):
    host, docker = docker_host()
    docker(f"run -d --restart always {RUN}")
    project.services = {"chat": edition("first", port=8001)}
    today = project.env
    project.env = {**today, "PYTHONPATH": str(released.installed(commit))}
    project.apply()
    project.env = today
    declare(project, fault="garbage")
    project.apply(code=1)
    assert (serving(host), serving(host, 8001)) == ("docker", "first")
    declare(project)
    project.apply()
    assert serving(host) == "new" and not answer(host, 8001) and docker.state("old") == ("exited", "no")
