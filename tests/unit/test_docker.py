"""What a switch decides about a Docker container, on a stand-in host with a stand-in for Docker's daemon."""

from pathlib import Path

import pytest

from hostler.agent.observe import docker_runners, docker_survey
from hostler.agent.observe.docker_runners import Command
from hostler.shared import actions
from unit_support.stand_in_docker import SECRET, StandInDocker
from unit_support.stand_in_hosts import Project, output, service

FAILED, DRIFT, DOWN = 1, 3, 4
TAKER = {"replaces": ["docker:old"]}


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    project = Project(tmp_path_factory, monkeypatch)
    project.host.broken.add("bad")
    return project


@pytest.fixture
def docker(project, monkeypatch):
    monkeypatch.setattr(project.host.module("agent.runtime.podman"), "hidden_by_login", lambda name: [])
    yield (docker := StandInDocker(project.host))
    docker.stop()


def take_over(project, version="v1", code=0, **keys):
    return project.apply(chat=service(version, **TAKER, **keys), code=code)


def survey(project, replaces=(), images=()):
    request = {"store": None, "services": [], "trees": {}, "paths": {}, "naming_key": False, "deep": False}
    asked = {"replaces": list(replaces), "local_images": list(images), "patience": 0}
    return project.host.call(actions.TAKE_SNAPSHOT, {**request, **asked})["docker"]


def test_it_is_proved_before_its_stop_and_kept_from_restarting(project, docker):
    docker.run()
    said = take_over(project)
    assert project.host.events == [
        "prove docker:old theirs",
        "stop docker:old theirs",
        "start chat v1",
        "prove chat v1",
    ]
    assert docker.state() == ("exited", "no") and project.host.record()["retired"] == {"docker:old": "always"}
    state = Path(project.host.module("agent.state.layout").STATE)
    assert SECRET not in said + "".join(path.read_text() for path in state.rglob("*.json"))
    assert SECRET not in str(survey(project, ["docker:old"]))


@pytest.mark.parametrize(
    ("status", "orders", "is_proved"),
    [
        # Never an update while it runs, which can cost a container its GPUs.
        ("running", ["stop?t=10", "update no", "update always", "start"], True),
        ("paused", ["stop?t=10", "update no", "update always", "start"], False),
        ("restarting", ["stop?t=10", "update no", "update always", "start"], False),
        ("exited", ["update no", "update always"], False),
        ("created", ["update no", "update always"], False),
    ],
)
def test_a_failed_takeover_puts_it_back(project, docker, status, orders, is_proved):
    docker.run(status=status)
    said = take_over(project, "bad", code=FAILED)
    assert docker.orders == orders
    assert ("answering: docker:old" in said) == (project.host.events[-1] == "prove docker:old theirs") == is_proved
    assert "retired" not in project.host.record()


@pytest.mark.parametrize(("own", "given"), [(None, 10), (0, 0), (600, 600), (-1, 150)])
def test_it_gets_its_own_time_to_stop(project, docker, own, given):
    docker.run(StopTimeout=own)
    take_over(project)
    assert docker.orders[0] == f"stop?t={given}"


def test_a_rollback_goes_through_the_releases_and_then_to_the_container(project, docker):
    docker.run(restart="unless-stopped")
    take_over(project)
    take_over(project, "v2")
    project.run("rollback")
    assert project.host.serving == {"chat": "v1"} and docker.state() == ("exited", "no")
    said = project.run("rollback")
    assert "back to docker:old" in said and "docker:old runs again" in said
    assert project.host.serving == {"docker:old": "theirs"} and docker.state() == ("running", "unless-stopped")


def test_a_container_that_fails_in_a_rollback_is_stopped_for_good_again(project, docker):
    docker.run()
    take_over(project)
    project.host.broken.add("theirs")
    assert "docker logs old" in project.run("rollback", code=FAILED)
    assert project.host.serving == {"chat": "v1"} and docker.state() == ("exited", "no")


def test_no_rollback_leads_to_a_container_that_was_not_running_or_is_gone(project, docker):
    docker.run(status="exited")
    take_over(project)
    assert "earlier release" in project.run("rollback", code=FAILED)
    docker.run("other", port=8001)
    project.apply(chat=service("v1", **TAKER), talk=service("v1", port=8001, replaces=["docker:other"]))
    del docker.containers["other"]
    assert "Docker no longer has it" in project.run("rollback", "--service=talk", code=FAILED)
    assert not project.host.events


def test_a_heal_restarts_nothing_and_keeps_the_first_policy(project, docker):
    docker.run(port=8001)
    take_over(project)
    docker.run(port=8001, restart="no")
    assert "docker:old runs again" in output("check", code=DRIFT)
    take_over(project)
    assert project.host.events == ["stop docker:old theirs"]
    assert project.host.record()["retired"] == {"docker:old": "always"}


def test_two_services_take_one_container_over_together(project, docker):
    docker.run()
    project.apply(chat=service("v1", **TAKER), talk=service("bad", port=8001, **TAKER), code=FAILED)
    assert docker.orders.count("stop?t=10") == 1 and project.host.serving == {"docker:old": "theirs"}


def test_the_port_of_a_container_that_is_not_named_is_refused(project, docker):
    docker.run("other")
    assert "`docker:NAME`" in take_over(project, code=FAILED)
    assert not docker.orders


def test_a_name_is_not_taken_for_the_start_of_an_id(project, docker):
    docker.run("database", port=5432)
    assert "no container of that name" in project.apply(chat=service("v1", replaces=["docker:abc"]))
    assert not docker.orders


def test_only_a_waiver_lets_a_container_with_rm_go(project, docker):
    docker.run(restart="no", auto_remove=True)
    assert "without `--rm`" in take_over(project, code=FAILED)
    assert not docker.orders
    assert "is kept as" not in take_over(project, ignore=["no-way-back"])
    assert not docker.containers


def test_the_host_refuses_a_container_that_has_got_rm_since_the_plan(project, docker, monkeypatch):
    found, call = docker.run(restart="no"), project.host.call

    def late(action, *request, **how):
        found["HostConfig"]["AutoRemove"] = action is actions.SWITCH
        return call(action, *request, **how)

    monkeypatch.setattr(project.host, "call", late)
    assert "without `--rm`" in take_over(project, code=FAILED)
    assert not docker.orders


def test_a_container_whose_mount_is_gone_has_no_way_back(project, docker):
    docker.run()["Mounts"] = [{"Type": "bind", "Source": "/no/such/models"}]
    assert "/no/such/models, which it mounts, is gone" in take_over(project, code=FAILED)
    assert not docker.orders


def test_a_container_that_is_started_during_the_trial_fails_the_switch(project, docker, monkeypatch):
    docker.run(port=8001)
    before_the_commit = project.host.module("agent.switch.docker_servers")
    monkeypatch.setattr(before_the_commit, "sync", lambda switch: docker.run(port=8001))
    assert "Something has started docker:old again" in take_over(project, code=FAILED)
    assert project.host.serving == {"docker:old": "theirs"}


@pytest.mark.parametrize(("module", "before"), [("runtime.docker", "set_restart"), ("switch.docker_servers", "sync")])
def test_a_recovery_after_a_cut_brings_it_back(project, docker, monkeypatch, module, before):
    class PowerCut(BaseException):
        pass

    def cut(*_):
        raise PowerCut

    docker.run(restart="unless-stopped")
    with monkeypatch.context() as patch, pytest.raises(PowerCut):
        patch.setattr(project.host.module(f"agent.{module}"), before, cut)
        take_over(project)
    assert docker.state()[0] == "exited"
    project.host.call(actions.RECOVER, "recover")
    assert project.host.serving == {"docker:old": "theirs"} and docker.state() == ("running", "unless-stopped")


def test_a_rollback_that_is_cut_in_its_commit_ends_once_docker_is_up(project, docker, monkeypatch):
    class PowerCut(BaseException):
        pass

    def cut(*_):
        raise PowerCut

    docker.run()
    take_over(project)
    with monkeypatch.context() as patch, pytest.raises(PowerCut):
        patch.setattr(project.host.module("agent.switch.commit"), "write", cut)
        project.run("rollback")
    docker._answer("/containers/old/stop", None)
    docker.stop()
    monkeypatch.setattr(project.host.module("agent.switch.docker_servers"), "_PATIENCE_SECONDS", 0)
    with pytest.raises(Exception, match="Docker"):
        project.host.call(actions.RECOVER, "recover")
    docker.start()
    project.host.call(actions.RECOVER, "recover")
    assert project.host.serving == {"docker:old": "theirs"} and docker.state() == ("running", "always")


@pytest.mark.parametrize("misses", range(1, 6))
def test_a_short_outage_in_a_restore_does_not_leave_it_stopped(project, docker, misses):
    docker.run()
    left = iter(["silence"] * misses)
    docker.fault = lambda route: "stop chat bad" in project.host.events and next(left, None)
    take_over(project, "bad", code=FAILED if misses < 3 else DOWN)
    project.host.call(actions.RECOVER, "recover")
    assert project.host.serving == {"docker:old": "theirs"} and docker.state() == ("running", "always")


def test_a_refused_update_does_not_keep_it_down(project, docker):
    docker.run()
    docker.fault = lambda route: route.endswith("/update") and "error"
    assert "No room." in take_over(project, code=FAILED)
    assert project.host.serving == {"docker:old": "theirs"} and docker.state() == ("running", "always")


def test_a_slow_docker_does_not_fail_a_container_that_answers(project, docker):
    docker.run()
    take_over(project)
    left = iter(["silence"])
    docker.fault = lambda route: "start" in docker.orders and next(left, None)
    project.run("rollback")
    assert project.host.serving == {"docker:old": "theirs"}


def test_a_container_with_no_port_is_not_called_answering(project, docker):
    docker.run(port=8001)["NetworkSettings"]["Ports"] = {}
    said = take_over(project, "bad", code=FAILED)
    assert "docker:old was started, and not checked" in said and "answering" not in said


def test_an_image_that_podman_has_lost_is_not_replaced_by_dockers(project, docker):
    project.apply(chat=service("v1"))
    project.host.untag("v1")
    docker.images = {"localhost/v1:1": "older"}
    assert "has no image localhost/v1:1" in project.run("apply", code=FAILED)


def test_a_docker_that_is_down_blocks_only_the_takeover(project, docker):
    docker.run()
    docker.stop()
    assert "does not answer" in take_over(project, code=FAILED)
    docker.start()
    take_over(project)
    docker.stop()
    assert "was not looked at" in take_over(project, "v2")


def test_a_socket_that_outlives_docker_or_is_podmans_means_no_docker(project, docker):
    docker.run()
    docker.socket.rename(podmans := docker.socket.with_name("podman.sock"))
    docker.socket.symlink_to(podmans)
    found = survey(project, ["docker:old"])
    assert (found["has_daemon"], found["problem"], docker.questions) == (False, None, 0)
    podmans.rename(docker.socket)
    docker.stop()
    docker.program.unlink()
    assert survey(project, ["docker:old"])["problem"] is None


def test_docker_is_not_asked_where_nothing_names_it(project, docker):
    project.apply(chat=service("v1", replaces=["old"]))
    output("check")
    assert docker.questions == 0


@pytest.mark.parametrize(
    ("made_with", "local", "image"),
    [
        ("org/engine", "org/engine", "ran"),
        ("org/engine", "docker.io/org/engine:latest", "ran"),
        ("docker.io/library/engine:1", "engine:1", "ran"),
        ("registry:5000/engine", "registry:5000/engine:latest", "ran"),
        ("org/engine:1", "org/engine:2", "tagged"),
        ("ghcr.io/org/engine", "org/engine", "tagged"),
    ],
)
def test_a_local_name_means_the_image_that_the_container_runs(project, docker, made_with, local, image):
    docker.run(Image=made_with)
    docker.images = {"sha256:ran": "ran", local: "tagged"}
    assert survey(project, ["docker:old"], [local])["images"][local]["id"] == image


def test_a_copied_image_keeps_its_name_when_docker_moves_on(project, docker):
    docker.images = dict.fromkeys(["org/engine", "org/engine:1"], project.host.load("localhost/copy:1"))
    for name in ("org/engine", "org/engine:1"):
        (project.root / "group_data").mkdir(exist_ok=True)
        text = f"services: {{chat: {{engine: custom, command: [serve], image: {{local: '{name}'}}}}}}"
        (project.root / "group_data/all.yaml").write_text(text)
        project.run("apply")
    docker.images, asked = {"org/engine:1": "newer"}, docker.questions
    output("check")
    assert project.host.serving == {"chat": "copy"} and docker.questions == asked


def test_a_pull_goes_on_where_docker_cannot_give_its_copy(project, docker, monkeypatch):
    host, notes = project.host, []
    monkeypatch.setattr(host.module("agent.images.admission"), "find_objection", lambda *_: None)
    monkeypatch.setattr(host.module("shared.disk"), "free_space", lambda path: 1 << 40)
    docker.fault = lambda route: route.endswith("/get") and "error"
    order = {"tag": "localhost/hostler/e:1", "pull": "e.org/e@sha256:1"}
    order["docker"] = {"socket": str(docker.socket), "id": "big", "size": 3}
    store = host.module("agent.state.layout").DEFAULT_STORE
    assert not host.module("agent.images.from_docker").provide(store, order, lambda _, detail: notes.append(detail))
    assert "No room. So the image is pulled" in notes[-1] and not list(Path(store, "blobs").iterdir())


def test_a_copy_needs_room_for_all_three_on_one_disk(project, docker, monkeypatch):
    host = project.host
    monkeypatch.setattr(host.module("shared.disk"), "free_space", lambda path: 25 << 30)
    source = {"socket": str(docker.socket), "id": "big", "size": 3 << 30}
    order = {"tag": "localhost/hostler/e:1", "build": None, "pull": None, "local": None, "probes": [], "docker": source}
    store = host.module("agent.state.layout").DEFAULT_STORE
    with pytest.raises(Exception, match=r"Copying the image from Docker needs 30\.\d GiB"):
        host.call(actions.PROVIDE_IMAGE, {"store": store, "image": order, "was_loaded": False})


@pytest.mark.parametrize(
    ("line", "folder", "starts"),
    [
        ("/usr/bin/docker run --rm --name old image", "", True),
        ("docker container run --name=old image", "", True),
        ("docker start -a old", "", True),
        ("docker run --name older old", "", False),
        ("docker logs -f old", "", False),
        ("podman run --name old image", "", False),
        ("docker compose up -d", "/srv/llm", True),
        ("/usr/local/bin/docker-compose -f /srv/llm/compose.yaml up", "", True),
        ("docker compose --project-directory=/srv/llm start", "", True),
        ("docker compose up -d", "/srv/other", False),
        ("docker compose logs -f", "/srv/llm", False),
    ],
)
def test_which_commands_start_a_container(line, folder, starts):
    container = {"name": "old", "compose_folder": "/srv/llm"}
    assert docker_runners.starts(Command("a.service", line.split(), folder), container) is starts


@pytest.mark.parametrize(
    ("rules", "drops"),
    [
        ("-P FORWARD DROP\n-A FORWARD -o docker0 -j DOCKER", True),
        ("-P FORWARD DROP\n-A DOCKER-USER -i podman+ -j ACCEPT", True),
        ("-P FORWARD DROP\n-A DOCKER-USER -o podman+ -j ACCEPT", False),
        ("-P FORWARD DROP\n-A FORWARD -m conntrack --ctstate RELATED,DNAT -j ACCEPT", False),
        ("-P INPUT DROP\n-P FORWARD ACCEPT", False),
    ],
)
def test_which_rules_cut_podman_off(rules, drops):
    assert docker_survey.drops_podman(rules) is drops
