"""Nothing goes that is still needed, or that is somebody else's."""

import hashlib

import pytest

from driving import container_id, edition, serving, wait_until
from lab import released
from lab.standin import weights

COMPOSED = (
    "podman create --name chat --label PODMAN_SYSTEMD_UNIT=podman-compose@llm.service localhost/standin:1 >/dev/null"
)


def model(lab, name):
    content = weights.gguf(name=name)
    return {"url": lab.web.serve(f"{name}.gguf", content), "sha256": hashlib.sha256(content).hexdigest()}


def containers(host):
    return dict(map(str.split, host.run("podman ps -a --no-trunc --format '{{.ID}} {{.Names}}'").stdout.splitlines()))


@pytest.mark.parametrize(
    "link",
    [
        "mkdir -p dotfiles/containers .config; ln -s ../dotfiles/containers .config/containers; chown -hR op: .",
        pytest.param("cd ..; mv op real; ln -s real op", marks=pytest.mark.long),
    ],
    ids=["dotfiles", "home"],
)
def test_a_unit_that_is_reached_through_a_link_is_still_its_own(project, new_host, link):
    host = new_host()
    host.run(f"cd /home/op; {link}", "root")
    project.use(host)
    project.services = {"chat": edition("old")}
    project.apply()
    before = container_id(host)
    assert "No drift" in project.apply().stdout

    # Drop-ins that other units share, through a link.
    host.write("shared.d/all.conf", "[Container]\nEnvironment=A=1\n")
    host.run("ln -s ~/shared.d .config/containers/systemd/chat.container.d")
    assert project.kinds(code=3) == {"quadlet-dropin"}
    project.apply()
    assert "A=1" in host.read("shared.d/all.conf") and container_id(host) == before

    host.reboot()
    assert wait_until(lambda: serving(host)) == "old"
    project.check()


def test_a_prune_needs_its_store_and_every_service_and_lists_all_that_it_removes(lab, project, new_host):
    host = new_host()
    mount = "mount --bind /home/disk /mnt/disk"
    host.run(f"install -d -o op /home/disk /mnt/disk; {mount}", "root")
    project.use(host)
    project.settings = {"store": "/mnt/disk/hostler"}
    for name in ("first", "second"):
        project.env["KEY"] = f"key-of-{name}"
        project.services = {"a": edition(name, model=model(lab, name), api_key={"env": "KEY"})}
        project.apply()
    project.services["b"] = edition("staged", "crash", model=model(lab, "staged"), port=8001)
    project.apply(code=1)

    def holdings():
        return set(host.run("podman secret ls --format '{{.Name}}'; ls /home/disk/hostler/files").stdout.split())

    before = holdings()
    host.run("umount /mnt/disk", "root")
    assert project.kinds(code=3) == {"store-missing"}
    for command in (["apply", "-y"], ["prune", "--keep", "0", "-y"], ["restart", "-y"], ["status"]):
        assert "The store /mnt/disk/hostler is missing" in project.hostler(*command, code=1).text
    assert holdings() == before and host.run("ls -A /mnt/disk").stdout == ""
    host.run(mount, "root")

    listing = project.hostler("prune", "--service", "a", "--keep", "0", "-y").stdout
    gone = before - holdings()
    assert sorted(name.split("-")[0][:9] for name in gone) == ["first", "hostler.a"]
    assert all(name in listing for name in gone)
    host.run("systemctl --user restart a")
    assert wait_until(lambda: serving(host, key="key-of-second")) == "second"


def test_somebodys_container_and_the_old_service_outlast_a_failed_apply(project, new_host):
    host = new_host()
    host.run(COMPOSED)
    [theirs] = containers(host)
    project.use(host)
    project.services = {"chat": edition("old", "crash")}
    project.apply(code=1)
    assert containers(host) == {theirs: "chat"}

    project.services = {"chat": edition("old")}
    assert "the container chat is kept as the container chat-before-" in project.apply().stderr
    assert containers(host)[theirs].startswith("chat-before-")

    before = container_id(host)
    project.services = {"chat": {"state": "absent"}, "chat2": edition("new", "crash", port=8001)}
    project.apply(code=1)
    assert container_id(host) == before and serving(host) == "old"
    project.services["chat2"] = edition("new", port=8001)
    project.apply()
    assert (serving(host), serving(host, 8001)) == (None, "new")


@pytest.mark.long
def test_a_container_that_a_replaced_unit_only_stops_comes_back(project, new_host):
    host = new_host(user="root")
    host.run("podman create --name chat -p 127.0.0.1:8000:8080 -e EDITION=by-hand localhost/standin:1")
    host.write(
        "/etc/systemd/system/mine.service", "[Service]\nExecStart=podman start -a chat\nExecStop=podman stop chat\n"
    )
    host.run("systemctl start mine")
    wait_until(lambda: serving(host))
    theirs = container_id(host)
    project.use(host)
    project.services = {"chat": edition("new", "crash", replaces=["mine"])}
    project.apply(code=1)
    assert (container_id(host), serving(host)) == (theirs, "by-hand")

    project.services = {"chat": edition("new", replaces=["mine"])}
    project.apply()
    project.hostler("rollback", "-y")
    assert (container_id(host), serving(host)) == (theirs, "by-hand")


def test_hosts_that_came_to_share_a_store_prune_none_of_it_and_no_other_joins(lab, project, new_host, tmp_path):
    (tmp_path / "shared").mkdir()
    hosts = [new_host(name, user="root", shared=tmp_path / "shared") for name in ("gpu1", "gpu2")]
    project.settings = {"store": "/mnt/shared"}
    project.services = {"chat": edition("old", model=model(lab, "shared"), api_key={"env": "KEY"})}
    project.env["KEY"] = "a-key"
    project.use(hosts[0])
    project.apply()
    project.use(*hosts)
    assert "belongs to root@gpu1" in project.apply(code=1).stderr

    today = project.env
    project.env = {**today, "PYTHONPATH": str(released.installed("619a108"))}
    project.apply("--limit", "gpu2")
    project.env = today
    stored = sorted(tmp_path.glob("shared/[rfb]*/**/*"))

    assert "is shared with root@gpu1" in project.hostler("prune", "--keep", "0", "-y").stderr
    assert sorted(tmp_path.glob("shared/[rfb]*/**/*")) == stored
    assert project.kinds() == {"store-shared", "upgrade-waiting"}
    assert [serving(host, key="a-key") for host in hosts] == ["old", "old"]
