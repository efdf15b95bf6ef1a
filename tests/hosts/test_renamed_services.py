"""`renamed_from`, and trials with `--data`. The engine and the origins are stand-ins."""

import json

import pytest

from driving import DOORS, answer, container_id, edition, get, serving, standin, standin_service, wait_until
from driving.faults import PAUSING, add_pausing
from driving.project import INVENTORY
from lab.standin import weights

KEY = "k3y-0f-both-names"
STEPS = ["stop", "stop", "daemon-reload", "start", "load", "smoke", "daemon-reload"]


def running(host):
    return host.run("podman ps --format '{{.Names}}'").stdout.split()


def installed(host):
    found = host.run("ls ~/.config/containers/systemd /etc/containers/systemd", check=False).stdout.split()
    return [name.removesuffix(".container") for name in found if name.endswith(".container")]


def history(project, host, *words):
    services = project.hostler("history", "--json", *words).json["hosts"][host.name]["services"]
    return {name: [f"{each['service']} {each['outcome']}" for each in entries] for name, entries in services.items()}


def pins(project):
    return json.loads((project.folder / "hostler.lock").read_text())["pins"]


def test_a_failed_rename_is_restored_and_a_good_one_has_a_way_back_after_a_prune(project, new_host):
    host = new_host()
    project.use(host)
    project.env["CHAT_KEY"] = KEY
    keys = {"api_key": {"env": "CHAT_KEY"}, "stop_timeout": 2}
    for name in ("first", "second"):
        project.services = {"old": edition(name, **keys)}
        project.apply()

    project.services = {"new": edition("bad", "error500", renamed_from="old", **keys)}
    assert "Restored and answering: old" in project.apply(code=1).stderr
    assert (running(host), installed(host), serving(host, key=KEY)) == (["old"], ["old"], "second")

    project.services = {"new": edition("third", renamed_from="old", **keys)}
    assert "clients that ask for old may fail" in project.apply().stdout
    assert (running(host), installed(host), serving(host, key=KEY)) == (["new"], ["new"], "third")

    del project.services["new"]["renamed_from"]
    assert project.hostler("prune", "--keep", "1", "-y").stdout.count("this rollback is lost") == 1
    assert "lists the model as old" in project.hostler("rollback", "-y").stdout
    assert (running(host), installed(host), serving(host, key=KEY)) == (["old"], ["old"], "second")


@pytest.mark.long
@pytest.mark.parametrize(("user", "door"), [("op", "pyinfra"), ("root", "hostler")])
def test_a_rename_fetches_nothing_and_keeps_all_that_a_rollback_needs(lab, project, new_host, user, door):
    host = new_host(user=user)
    project.use(host)
    project.env["CHAT_KEY"] = KEY
    repo, model = lab.git.repo(f"lab/renamed-{user}"), f"lab/renamed-{user}"
    service = standin_service(image={"git": repo.url, "ref": "main"}, model={"hub": model}, api_key={"env": "CHAT_KEY"})
    project.services = {"old": service}
    for version in "123":
        repo.commit({**lab.standin.source("custom"), "VERSION": version})
        lab.hub.publish(model, {"m.gguf": weights.gguf(name=version)})
        if version != "3":  # The origins move on, and the pins do not.
            project.hostler("lock", "--update")
            project.apply()
    files = standin(host)["files"]

    project.services = {"new": service}
    assert "`renamed_from: old`" in project.check(door=door, code=3).stderr
    project.services = {"new": {**service, "renamed_from": "old"}}
    host.block(lab.address)
    repo.delete_branch("main")
    lab.hub.requests.clear()
    assert "  rename old to new: stop, start\n" in project.check(door=door, code=3).stdout
    assert list(project.hostler("status", "--json", "--service", "new").json["hosts"][host.name]["services"]) == ["old"]
    assert f"{host.name} old" in project.hostler("logs", "--service", "new").stdout
    project.hostler("smoke")
    project.apply(door=door)
    assert (standin(host)["source"]["VERSION"], standin(host)["files"], lab.hub.requests) == ("2", files, [])
    assert pins(project)["new"] == pins(project)["old"]
    assert [each["id"] for each in get(host, "/v1/models", options=f"--oauth2-bearer {KEY}")["data"]] == ["new"]
    rows = project.hostler("status", "--json").json["hosts"][host.name]["services"]
    assert ({name: row["state"] for name, row in rows.items()}, project.kinds()) == ({"new": "running"}, set())

    started = container_id(host, "new")
    project.services = {"new": service}
    project.apply(door=door)
    assert (container_id(host, "new"), project.kinds()) == (started, set())
    assert history(project, host, "--service", "new") == {"new": ["old committed", "old committed", "new committed"]}
    assert project.hostler("prune", "-y").stdout == "Nothing to prune.\n"
    host.reboot()
    wait_until(lambda: answer(host, key=KEY))
    assert running(host) == ["new"]

    first = project.hostler("history", "--json").json["hosts"][host.name]["services"]["new"][0]["release"]
    project.hostler("rollback", "--to", first, "-y")
    assert (running(host), standin(host)["source"]["VERSION"]) == (["old"], "1")
    assert standin(host)["files"] != files and "Paris" in answer(host, key=KEY)
    project.apply(door=door)
    project.hostler("prune", "--keep", "0", "-y")
    assert [name.split(".")[1] for name in host.run("podman secret ls --format '{{.Name}}'").stdout.split()] == ["new"]
    assert (running(host), project.kinds()) == (["new"], set())
    project.hostler("rollback", "-y", code=1)


@pytest.mark.long
def test_a_service_that_is_back_under_its_old_name_is_found_and_can_be_stopped(project, new_host):
    host = new_host()
    project.use(host)
    for services in ({"old": edition("one")}, {"new": edition("one", renamed_from="old")}):
        project.services = services
        project.apply()
    project.services = {"new": edition("one")}
    project.hostler("rollback", "-y")

    def states():
        rows = project.hostler("status", "--json", "--service", "new").json["hosts"][host.name]["services"]
        return {name: row["state"] for name, row in rows.items()}

    assert states() == {"old": "running"} and f"{host.name} old" in project.hostler("logs").stdout
    project.hostler("smoke")
    # The host has no GPU, so no release can be made under the new name.
    project.services = {"new": edition("one", state="stopped", backend="rocm", gpus="all")}
    project.apply()
    assert (running(host), states(), project.kinds()) == ([], {"old": "stopped"}, set())
    project.services = {"new": edition("one")}
    project.apply()
    assert (running(host), installed(host), serving(host)) == (["new"], ["new"], "one")


@pytest.mark.long
@pytest.mark.parametrize("fault", ["power cut", "killed job", "power cut between two writes"])
def test_a_rename_that_is_cut_off_ends_under_one_name(project, new_host, fault):
    host = new_host(lossy_disk=True)
    project.use(host)
    add_pausing(host)
    project.services = {"old": edition("one", stop_timeout=2)}
    project.apply()
    unit = ".config/containers/systemd/old.container"
    old_unit = host.read(unit)
    project.services = {"new": edition("one", renamed_from="old", stop_timeout=2)}
    # While the new server loads, and in the middle of the commit.
    points = [(STEPS.index("load") + 1, "old"), (len(STEPS), "new")]
    for number, name in points[1:] if "between" in fault else points:
        host.run(f"cd {PAUSING}; rm -f paused; : >steps; echo {number} >pause", "root")
        host.sync()
        controller = project.start_apply()
        wait_until(lambda: not host.run(f"test -e {PAUSING}/paused", "root", check=False).returncode)
        assert host.read(f"{PAUSING}/steps").split() == STEPS[:number]
        controller.kill()
        if "between" in fault:  # No command runs between the commit's writes, so this takes the last one back.
            host.write(unit, old_unit)
            host.run(f"sync {unit}")
        if fault == "killed job":
            host.run(f'kill -KILL "$(cat {PAUSING}/paused)"', "root")
        else:
            host.power_cut()
            host.boot()
        wait_until(lambda: host.run("test -e ~op/.local/state/hostler/journal.json", "root", check=False).returncode)
        assert (running(host), installed(host), serving(host)) == ([name], [name], "one")
    host.run(f"echo 0 >{PAUSING}/pause", "root")
    assert project.kinds() == {"unreported-switch"}
    cut_off = [] if "between" in fault else ["new restored"]
    assert history(project, host) == {"new": ["old committed", *cut_off, "new committed"]}
    project.hostler("rollback", "-y")
    assert (running(host), serving(host)) == (["old"], "one")


@pytest.mark.long
def test_a_group_is_renamed_and_rolled_back_as_one(lab, project, new_host):
    nodes = new_host("head"), new_host("worker", user="root")
    repo = lab.git.repo("lab/renamed-nodes")
    repo.commit(lab.standin.source("vllm"))
    lab.hub.publish("lab/renamed-nodes", weights.checkpoint())
    project.use(*nodes)
    service = {
        "engine": "vllm",
        "image": {"git": repo.url},
        "model": {"hub": "lab/renamed-nodes"},
        "nodes": ["head", "worker"],
        "load_timeout": 180,
    }
    project.services = {"old": service}
    project.apply()

    def require_all_run(name):
        wait_until(lambda: answer(nodes[0]), what="the head to answer")
        assert [(running(host), installed(host)) for host in nodes] == [([name], [name])] * 2

    project.services = {"new": {**service, "renamed_from": "old"}}
    layer = project.write("group_data/head.yaml", "services: {new: {env: {STANDIN_FAULT: garbage}}}")
    assert "which failed on head." in project.apply(code=1).stderr
    require_all_run("old")
    layer.unlink()
    project.apply()
    require_all_run("new")
    assert project.kinds() == set()
    project.hostler("rollback", "-y")
    require_all_run("old")


@pytest.mark.long
@pytest.mark.parametrize("door", DOORS)
def test_a_trial_runs_and_leaves_nothing_in_the_lock_file(lab, project, new_host, door):
    host = new_host()
    project.use(host)
    repo, model = lab.git.repo(f"lab/trial-{door}"), f"lab/trial-{door}"
    for branch in ("main", "next"):
        repo.commit({**lab.standin.source("custom"), "VERSION": branch}, branch=branch)
    lab.hub.publish(model, {"m.gguf": weights.gguf()})
    project.services = {"chat": standin_service(image={"git": repo.url, "ref": "main"}, model={"hub": model})}
    trial = "--data", "services.chat.image.ref=next"

    assert "This is a trial" in project.apply(*trial, door=door).stderr
    assert standin(host)["source"]["VERSION"] == "next"
    assert list(pins(project)["chat"]) == [f"hub {model} main"]
    assert "This is a trial" in project.check(*trial, door=door).stderr
    assert "This is a trial" in project.hostler("lock", *trial).stdout
    assert "This is a trial" in project.hostler("prepare", "-y", *trial).stderr
    assert list(pins(project)["chat"]) == [f"hub {model} main"]
    project.check(door=door, code=3)


@pytest.mark.long
def test_an_operations_trial_leaves_no_lock_file(lab, project, new_host):
    host = new_host()
    project.use(host)
    repo = lab.git.repo("lab/trial-operation")
    repo.commit({**lab.standin.source("custom"), "VERSION": "next"}, branch="next")
    call = f"operations.image(tag='mine:1', git={repo.url!r}, ref=host.data.ref)"
    project.write("deploy.py", f"from pyinfra import host\nfrom hostler import operations\n{call}\n")
    assert "This is a trial" in project.run("pyinfra", INVENTORY, "deploy.py", "-y", "--data", "ref=next").stderr
    assert host.run("podman run --rm --network none mine:1 cat /opt/standin/VERSION").stdout == "next"
    assert not (project.folder / "hostler.lock").exists()
