"""`hostler uninstall` leaves a host as Hostler found it, but for the weights."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from driving import container_id, edition, serving, standin_service, wait_until
from driving.gateways import CLIENT_KEY, declare, gateway, replica
from driving.streams import Streams, from_standin
from lab import released
from lab.standin import weights

STORE, STATE = ".local/share/hostler", ".local/state/hostler"
MINE = "[Container]\nImage=localhost/standin:1\n[Quadlet]\nDefaultDependencies=false\n"


def holdings(host):
    """All that Hostler could have left, with folders that are empty and not called `hostler` left out."""
    scope = "" if host.user == "root" else "--user"
    places = (
        "/etc/systemd /etc/containers /var/lib/hostler /run/hostler*" if host.user == "root" else "/run/user/*/hostler*"
    )
    listings = [
        f"find ~ /var/tmp {places} -path '*/.local/share/containers' -prune -o -path '*/.cache' -prune "
        "-o \\( ! -type d -o -path '*hostler*' \\) -print 2>/dev/null",
        "find $(podman info --format '{{.Store.GraphRoot}}') -maxdepth 1 -name '*hostler*'",
        "podman images -a --format '{{.ID}} {{.Repository}}:{{.Tag}}'",
        "podman ps -a --format '{{.Names}}'; podman secret ls --format '{{.Name}}'; podman volume ls -q",
        f"systemctl {scope} list-units --all --plain --no-legend 'hostler*' 'chat*' 'gateway*' | cut -d' ' -f1",
    ]
    return set(host.run("; ".join(listings)).stdout.splitlines())


def model(lab, name):
    content = weights.gguf(name=name, size=1 << 20)
    return {"url": lab.web.serve(f"{name}.gguf", content), "sha256": hashlib.sha256(content).hexdigest()}


def built(lab, name):
    repo = lab.git.repo(f"lab/{name}")
    repo.commit(lab.standin.source("custom"))
    return {"git": repo.url, "ref": "main"}


@pytest.mark.parametrize("user", ["op", pytest.param("root", marks=pytest.mark.long)])
def test_only_the_weights_stay_and_they_go_when_asked_for(lab, project, new_host, hook, user):
    host = new_host(user=user)
    project.use(host)
    hook.declare(project)
    declare(project, host, gateway=gateway(project, host))
    host.write("mine.gguf", weights.gguf())
    host.write(".config/systemd/user/hostler-check.timer", "[Timer]\nOnCalendar=daily\n")
    host.run("echo mine | podman secret create hostler.mine - && podman volume create hostler-cache-mine")
    before = holdings(host)
    project.env["KEY"] = "a-key"
    keys = {"image": built(lab, f"uninstalled-{user}"), "model": model(lab, "uninstalled"), "api_key": {"env": "KEY"}}
    project.services = {
        "chat": replica("1", watchdog=True, draft={"path": "~/mine.gguf"}, **keys),
        "chat2": edition("2", port=8001, image={"pull": lab.registry.push_standin(f"uninstalled/{user}:1")}),
    }
    project.apply()
    project.hostler("stop", "--service", "chat2", "--for", "1h", "-y")
    del project.services["chat2"], project.env["KEY"]
    installed = holdings(host)

    plan = project.hostler("uninstall", code=2).stdout
    assert holdings(host) == installed
    assert "stop and remove chat\n" in plan and "remove chat2, which this config does not declare" in plan
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(from_standin(host.address, key=CLIENT_KEY, sentences=25), 0)
        done = project.hostler("uninstall", "-y")
    assert stream.result() == "whole"
    assert "kept 1.0 MiB of weights" in done.stdout
    left = holdings(host)
    assert before <= left
    kept = ("/blobs", "/files", "/hosts", "/verified.json", "/trees.json")
    assert not [
        path for path in left - before if not (path.endswith(("hostler", "state")) or any(map(path.count, kept)))
    ]
    names = [name.split()[-1].rpartition("/")[2] for name in installed - left if "localhost/hostler/" in name]
    names += [name for name in installed - left if name.startswith("hostler.") or name.endswith((".timer", ".socket"))]
    assert len(names) > 6 and all(name.rpartition("/")[2] in plan for name in names)

    assert "nothing to remove" in project.hostler("uninstall", "-y").stdout
    assert "remove 1.0 MiB of weights" in project.hostler("uninstall", "--weights", "-y").stdout
    assert holdings(host) == before


@pytest.mark.long
def test_what_is_the_users_stays_and_a_new_apply_downloads_nothing(lab, project, new_host):
    host = new_host()
    project.use(host)
    host.write(".config/containers/systemd/old.container", MINE)
    host.run("loginctl enable-linger op", "root")
    host.run("systemctl --user daemon-reload; systemctl --user start old")
    source = model(lab, "kept")
    project.services = {"chat": edition("1", model=source, replaces=["old"], image=built(lab, "lent"))}
    project.apply()
    project.hostler("try", "--service", "chat", "--vary", "env.EDITION=a,b", "--seconds", "5", "-y")
    project.hostler("rollback", "-y")
    project.apply()
    tag = host.run("podman images --format '{{.Repository}}:{{.Tag}}' localhost/hostler/lent").stdout.strip()
    host.write(".config/containers/systemd/mine.container", f"[Container]\nImage={tag}\n")
    notes = [f"{STORE}/notes.txt", f"{STORE}/builds/mine/notes.txt", f"{STATE}/notes.json"]
    for path in notes:
        host.write(path, "{}")

    done = project.hostler("uninstall", "-y")
    assert "chat took over from old.service, which is not started again" in done.stdout
    assert f"kept {tag}, which a hand-written unit names" in done.stdout
    assert host.run(f"cat {STATE}/aside/*/home/op/.config/containers/systemd/old.container").stdout.startswith(MINE)
    host.run(f"podman image exists {tag} && podman image exists localhost/standin:1 && cat {' '.join(notes)}")
    assert host.run(f"ls {STORE}").stdout.split() == ["blobs", "builds", "files", "hosts", "notes.txt"]
    host.reboot()
    assert host.run("podman ps -aq").stdout == ""

    host.block(lab.address)
    project.services = {"chat": edition("2", model=source)}
    assert "verify" not in project.apply().stderr and serving(host) == "2"


@pytest.mark.long
def test_a_replica_is_retired_under_clients(lab, project, new_host):
    front, back = new_host("front"), new_host("back")
    project.use(front, back)
    project.services = {"chat": replica("1")}
    declare(project, front, gateway=gateway(project, front))
    before = holdings(back)
    project.apply()
    kept = container_id(front)
    with Streams(from_standin(front.address, key=CLIENT_KEY), 4) as clients:
        clients.await_more()
        project.hostler("uninstall", "--limit", "back", "-y")
        project.use(front)
        project.apply()
        clients.await_more()
    clients.assert_unharmed()
    assert holdings(back) == before and container_id(front) == kept
    project.check()


@pytest.mark.long
@pytest.mark.parametrize("commit", released.RELEASED)
def test_a_host_that_a_released_hostler_deployed(lab, project, new_host, commit):
    host = new_host()
    project.use(host)
    before = holdings(host)
    project.settings = {"store": "~/own-store"}
    host.run("mkdir own-store")
    today = project.env = {**project.env, "KEY": "a-key"}
    project.env = {**today, "PYTHONPATH": str(released.installed(commit))}
    image = built(lab, "released")
    for name, fault in (("1", ""), ("2", ""), ("3", "crash")):
        project.services = {"chat": edition(name, fault, image=image, model=model(lab, name), api_key={"env": "KEY"})}
        project.apply(code=1 if fault else 0)
    project.env, project.services, project.settings = today, {}, {}
    project.write("group_data/all.yaml", "")
    project.hostler("uninstall", "--weights", "-y")
    assert holdings(host) == before and host.run("ls -A own-store").stdout == ""


@pytest.mark.long
def test_a_download_and_a_missing_store_stop_it_before_any_server(lab, project, new_host):
    host = new_host()
    mount = "mount --bind /home/disk /mnt/disk"
    host.run(f"install -d -o op /home/disk /mnt/disk; {mount}", "root")
    project.use(host)
    project.settings = {"store": "/mnt/disk"}
    project.services = {"chat": edition("1")}
    project.apply()
    host.run("umount -l /mnt/disk", "root")
    assert "The store /mnt/disk is missing" in project.hostler("uninstall", "-y", code=1).stderr
    host.run(mount, "root")

    origin = lab.origin(weights.gguf(size=32 << 20), stall_at=16 << 20)
    project.services = {"chat": standin_service(model=origin.source)}
    running = project.start_apply()
    wait_until(lambda: origin.is_stalled)
    running.kill()
    refusal = project.hostler("uninstall", "-y", code=1).stderr
    assert "is running here" in refusal and serving(host) == "1"
    host.run(refusal.split("`")[1])
    project.hostler("uninstall", "--weights", "-y")
    assert host.run("ls -A /mnt/disk").stdout == ""


@pytest.mark.long
@pytest.mark.parametrize("moment", ["stop", "remove"])
def test_one_that_a_power_cut_ends_is_finished_by_the_next(lab, project, new_host, moment):
    host = new_host(lossy_disk=True)
    project.use(host)
    host.sync()
    before = holdings(host)
    project.env["KEY"] = "a-key"
    keys = {"image": built(lab, f"cut-{moment}"), "model": model(lab, "cut"), "api_key": {"env": "KEY"}}
    project.services = {"chat": edition("1", watchdog=True, **keys)}
    project.apply()
    running = project.start("hostler", "uninstall", "--weights", "-y")
    if moment == "stop":
        wait_until(lambda: not container_id(host))
    else:
        wait_until(lambda: host.run("test -e .config/systemd/user/hostler-watchdog-chat.timer", check=False).returncode)
    host.power_cut()
    running.kill()
    host.boot()
    wait_until(lambda: project.hostler("uninstall", "--weights", "-y", code=None).returncode == 0)
    assert holdings(host) == before
