"""A host that a released Hostler deployed: an upgrade restarts nothing, and all that it stored still works."""

import hashlib
import sys

import pytest

from driving import container_id, serving, standin_service, wait_until
from lab import released
from lab.machine import run
from lab.standin import weights

BY_HAND = """\
[Container]
Image=localhost/standin:1
Environment=EDITION=by-hand
PublishPort=127.0.0.1:8000:8080
[Quadlet]
DefaultDependencies=false
[Install]
WantedBy=default.target
"""
OWN_TEMPLATE = '[Container]\nLabel=team=search\n\n{% include "hostler/unit.container.j2" %}'


@pytest.mark.parametrize("user", ["op", pytest.param("root", marks=pytest.mark.long)])
@pytest.mark.parametrize("commit", released.RELEASED)
def test_an_upgrade_restarts_nothing_and_keeps_every_way_back(lab, project, new_host, commit, user):
    host = new_host(user=user)
    folder, scope = (".config/containers/systemd", "--user") if user == "op" else ("/etc/containers/systemd", "")
    host.write(f"{folder}/old.container", BY_HAND)
    host.run("loginctl enable-linger op", "root")
    host.run(f"systemctl {scope} daemon-reload; systemctl {scope} start old")
    wait_until(lambda: serving(host))
    project.use(host)
    project.write("templates/unit.container.j2", OWN_TEMPLATE)

    def declare(edition, **keys):
        model = weights.gguf(name=edition)
        source = {"url": lab.web.serve(f"{edition}.gguf", model), "sha256": hashlib.sha256(model).hexdigest()}
        project.env["KEY"] = f"key-of-{edition}"
        project.services = {
            "chat": standin_service(model=source, api_key={"env": "KEY"}, env={"EDITION": edition}, **keys)
        }

    today, site = project.env, str(released.installed(commit))
    project.env = {**today, "PYTHONPATH": site}
    assert run(sys.executable, "-c", "import hostler; print(hostler.__file__)", env=project.env).startswith(site)
    for edition in ("first", "second"):
        declare(edition, replaces=["old"])
        project.apply()
    declare("failed", command=["false"])
    project.apply(code=1)
    before = container_id(host)

    project.env = today
    declare("second")  # Less `replaces`, which is no drift.
    assert project.kinds() == {"upgrade-waiting"}
    declare("third")
    assert "env.EDITION: second -> third" in project.hostler("diff").stdout
    declare("second")
    assert "hostler restart" in project.apply(door="pyinfra").text
    host.run(f"echo '# mine' >> {folder}/chat.container")
    assert "unit-edited" in project.kinds(code=3)
    project.apply()
    assert "failed.gguf" in host.run("ls -R .local/share/hostler/files /var/lib/hostler/files", check=False).stdout
    project.hostler("prune", "-y")
    assert "failed.gguf" not in host.run("ls -R .local/share/hostler/files /var/lib/hostler/files", check=False).stdout
    assert container_id(host) == before and serving(host, key="key-of-second") == "second"

    if user == "root":
        host.run("mkdir away; mv /usr/bin/catatonit away")
        assert "only once the host has catatonit" in project.check().stdout
        project.hostler("restart", "-y")
        assert project.kinds() == {"upgrade-waiting"}
        host.run("mv away/catatonit /usr/bin")
    project.hostler("restart", "-y")
    assert container_id(host) != before and "RunInit=true" in host.read(f"{folder}/chat.container")
    assert project.kinds() == set()

    for edition in ("second", "first"):
        project.hostler("rollback", "-y")
        assert serving(host, key=f"key-of-{edition}") == edition
    host.reboot()
    assert wait_until(lambda: serving(host, key="key-of-first")) == "first"
    declare("first")
    assert project.kinds() == {"upgrade-waiting"}

    project.hostler("rollback", "-y")
    assert serving(host) == "by-hand" and host.read(f"{folder}/old.container") == BY_HAND


@pytest.mark.long
@pytest.mark.parametrize("commit", released.RELEASED)
def test_its_server_is_measured_and_comes_back_from_a_sweep_and_from_a_stop(project, new_host, commit):
    project.use(host := new_host())
    project.services = {"chat": standin_service(env={"EDITION": "first"})}
    today = project.env
    project.env = {**today, "PYTHONPATH": str(released.installed(commit))}
    project.apply()
    project.env, before = today, container_id(host)

    project.hostler("bench", "--seconds=4", "--prompt-tokens=32", "--concurrency=1")
    assert container_id(host) == before
    sweep = project.hostler("try", "--service=chat", "--vary=env.EDITION=other", "--seconds=2", "--json", "-y").json
    assert [row["result"] for row in (sweep["declared"], *sweep["trials"])] == ["measured", "measured"]
    assert serving(host) == "first"
    project.hostler("stop", "-y")
    assert not serving(host)
    project.hostler("start", "-y")
    assert serving(host) == "first"
    assert project.kinds() <= {"upgrade-waiting"}
