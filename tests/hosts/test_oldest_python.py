"""A host whose `python3` is a real 3.9, the oldest that is supported."""

import shutil

import pytest

from driving import REPOSITORY, answer, container_id, standin, standin_service
from lab.oldest_python import python_overlay
from lab.standin import weights

KEY, TOKEN = "k3y-of-an-old-host", "t0ken with 'quotes' and\n$lines"
ODD_PATH = "/srv/my 100% $odd 'models'/é.gguf"
ODD_WORD = "a \"b\" 'c' $HOME %h \\n é"


@pytest.fixture
def host(new_host):
    host = new_host(overlay=python_overlay())
    assert host.run("python3 --version").stdout.startswith("Python 3.9.")
    return host


@pytest.mark.parametrize("rootful", [False, True])
@pytest.mark.long
def test_deploy_restore_and_check(lab, project, host, rootful):
    user = "root" if rootful else "op"
    host.write(ODD_PATH, weights.gguf(), user="root")
    image = lab.registry.push_standin("lab/oldest:1")
    project.use(host)
    project.env |= {"CHAT_KEY": KEY, "TOKEN": TOKEN}
    project.settings = {"rootful": rootful}
    good = standin_service(
        image={"pull": image},
        model={"path": ODD_PATH},
        api_key={"env": "CHAT_KEY"},
        secrets={"OTHER": {"env": "TOKEN"}},
        env={"WORD": ODD_WORD},
        unit={"Container": {"RunInit": "true"}},
    )
    project.services = {"chat": good}

    project.apply()

    assert answer(host) is None and "Paris" in answer(host, key=KEY)
    assert {"OTHER": TOKEN, "WORD": ODD_WORD}.items() <= standin(host)["env"].items()
    assert ODD_PATH in host.run("podman inspect chat --format '{{range .Mounts}}{{.Source}} {{end}}'", user).stdout
    assert host.run("podman inspect chat --format '{{.HostConfig.Init}}'", user).stdout == "true\n"
    before = container_id(host, user=user)
    assert "No drift" in project.apply().stdout and container_id(host, user=user) == before

    # With a new key, the restored server can only be proved with the old one, read back from podman.
    project.env["CHAT_KEY"] = "another-key"
    project.services = {"chat": {**good, "env": {"STANDIN_FAULT": "crash"}}}
    failed = project.apply(code=1).stderr
    assert "out of memory" in failed and "Restored and answering" in failed
    assert "Paris" in answer(host, key=KEY)

    project.env["CHAT_KEY"] = KEY
    project.services = {"chat": good}
    assert project.kinds() == project.kinds("--deep") == set()
    host.run("podman secret ls --format '{{.Name}}' | xargs podman secret rm", user)
    assert any(kind.startswith("secret") for kind in project.kinds(code=3))


def test_every_host_module_imports(host):
    top = REPOSITORY / "deploy/hostler"
    modules = []
    for package in ("agent", "shared"):
        shutil.copytree(top / package, host.folder / "home/op/code/hostler" / package)
        modules += [path.relative_to(top.parent).with_suffix("").parts for path in (top / package).rglob("[!_]*.py")]
    host.run(f"cd code && python3 -B -S -W error -c 'import {', '.join(map('.'.join, modules))}'")
