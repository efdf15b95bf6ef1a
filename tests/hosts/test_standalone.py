"""`operations.image`, `operations.model` and the `Gpus` fact, in a deploy with no service, group data or config.py."""

import json
import os
import re

import pytest

from driving import standin_service, wait_until
from driving.project import INVENTORY
from lab.standin import weights

START = "from pyinfra import host\nfrom pyinfra.operations import python\nfrom hostler import operations\n"


@pytest.fixture
def changed(project):
    """Deploys one call. Gives its did_change, with all that was printed in `changed.text`."""
    (project.folder / "config.py").unlink()

    def deploy(call, *words, code=0):
        project.write("deploy.py", f"{START}done = operations.{call}\npython.call(lambda: print(done.did_change()))")
        result = project.run("pyinfra", INVENTORY, "deploy.py", *(words or ["-y"]), code=code)
        deploy.text = result.text
        return {"True\n": True, "False\n": False}.get(result.stdout)

    return deploy


@pytest.mark.long
def test_an_image_is_built_once_from_its_pin_and_outlives_a_prune(lab, project, new_host, changed):
    host = new_host()
    project.use(host)
    repo = lab.git.repo("lab/standalone")
    first = repo.commit(lab.standin.source("custom"))
    call = f"image(tag='mine:1', git={repo.url!r}, ref='main', build_args={{'VARIANT': 2}})"
    version = "podman run --rm --network none mine:1 cat /opt/standin/VERSION"

    changed(call, "--dry")
    assert re.search(r"Hostler: image mine:1 +1 \(alpha\)", changed.text)
    assert not (project.folder / "hostler.lock").exists()
    assert changed(call) is True and host.run(version).stdout == "1\n"
    assert first in (project.folder / "hostler.lock").read_text()
    repo.commit({**lab.standin.source("custom"), "VERSION": "2\n"})
    assert changed(call) is False

    project.services = {"chat": standin_service()}
    project.hostler("prune", "-y")
    assert changed(call) is False
    host.run("podman untag mine:1 localhost/mine:1")
    assert changed(call) is True and "building:" not in changed.text

    (project.folder / "hostler.lock").unlink()
    assert changed(call) is True and host.run(version).stdout == "2\n"
    assert "localhost/hostler/standalone" in project.hostler("prune", "-y").stdout
    assert host.run(version).stdout == "2\n"


@pytest.mark.long
def test_an_image_is_pulled_as_root_by_way_of_a_builder(lab, project, new_host, changed):
    host, builder = new_host(), new_host("beta")
    project.use(host, builder)
    origin = lab.registry.push_standin("lab/alone:1")
    call = f"image(tag='localhost/pulled:1', pull={origin!r}, builder='beta', _sudo=True)"
    host.block(lab.address)
    assert changed(call, "-y", "--limit", "alpha") is True
    assert host.run("podman image exists pulled:1", "root")
    assert host.run("podman image exists pulled:1", check=False).returncode == 1


@pytest.mark.long
def test_a_model_is_staged_verified_and_repaired_on_a_host_with_no_podman(lab, project, new_host, changed):
    host = new_host(base="bare")
    project.use(host)
    files = {"m.gguf": weights.gguf(), "sub/notes.txt": "notes", "mine.txt": "theirs"}
    lab.hub.publish("lab/alone", files)
    call = "model(dest='~/my models', hub='lab/alone', include='*')"
    host.write("my models/mine.txt", "the user's")
    host.write("my models/sub/notes.txt", "notes")

    assert changed(call) is True
    listing = host.run("cd 'my models'; find . ! -type d -printf '%y %n %P\\n' | sort").stdout.splitlines()
    assert [line.partition("-2")[0] for line in listing] == [
        f"f 1 {name}" for name in ("m.gguf", "mine.txt", "mine.txt.before", "sub/notes.txt")
    ]
    assert (
        host.run("cat my*/mine.txt.before-*; ls -A my*/.hostler; command -v podman", check=False).stdout == "the user's"
    )

    lab.hub.publish("lab/alone", {**files, "mine.txt": "newer"})
    lab.hub.requests.clear()
    host.run("touch my*/m.gguf")
    assert changed(call) is False and lab.hub.requests == []
    host.run("cd my*; chmod u+w mine.txt; echo broken >mine.txt")
    assert changed(call) is True and host.read("my models/mine.txt") == "theirs"
    (project.folder / "hostler.lock").unlink()
    assert changed(call) is True and host.read("my models/mine.txt") == "newer"
    assert host.run("cat my*/mine.txt.before-*").stdout == "the user'sbroken\n"

    url = lab.web.serve("alone.bin", b"content")
    changed(f"model(dest='~/other', url={url!r}, sha256='{'0' * 64}')", code=1)
    assert "0" * 64 in changed.text and host.run("ls other", check=False).stdout == ""
    changed("model(dest='/opt/models', hub='lab/alone')", code=1)
    assert "Change its owner, or add `_sudo=True`" in changed.text


@pytest.mark.long
def test_a_download_resumes_after_a_reboot(lab, project, new_host, changed):
    host, size = new_host(), 24 << 20
    project.use(host)
    origin = lab.origin(os.urandom(size), stall_at=size * 3 // 4, bytes_per_second=2 << 20)
    project.write("deploy.py", f"{START}operations.model('/srv/model', **{origin.source!r}, _sudo=True)")
    running = project.start_apply(door="pyinfra")
    wait_until(lambda: origin.is_stalled)
    running.kill()
    host.reboot()
    origin.resume()
    project.apply(door="pyinfra")
    assert host.run("sha256sum /srv/model/*").stdout.split() == [origin.source["sha256"], "/srv/model/model.gguf"]
    assert origin.bytes_sent < size * 1.5


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            "image(tag='a:1', git='https://example.invalid/a', branch='x')",
            "operations.image: branch: is not a key here",
        ),
        ("model(dest='models', hub='a/b')", "operations.model: dest: must"),
        ("model(dest='/m', hub='a/b', _env={'A': 'b'})", "operations.model cannot take `_env`"),
    ],
)
def test_a_mistake_is_named(project, changed, call, words):
    project.use("@local")
    changed(call, "--dry", code=2)
    assert words in changed.text


def test_the_gpus_fact(project, new_host):
    project.use(new_host(gpus="two-nvidia"), new_host("beta"))
    found = json.loads(project.run("pyinfra", INVENTORY, "fact", "hostler.facts.Gpus", "--json").stdout)
    (hosts,) = found.values()
    assert hosts["beta"] == []
    assert [(gpu["backend"], gpu["index"], gpu["target"], gpu["vram"] >> 20) for gpu in hosts["alpha"]] == [
        ("cuda", index, "8.9", 24564) for index in range(2)
    ]
