"""Taking over from a unit that somebody wrote by hand."""

import pytest

from driving import answer, standin, standin_service, wait_until

UNIT = """\
# Written by hand.
[Container]
Image=localhost/mine:1
PublishPort=127.0.0.1:8000:8080
[Quadlet]
DefaultDependencies=false
[Install]
WantedBy=default.target
"""
PLAIN_UNIT = """\
[Service]
ExecStart=podman run --rm --replace --name plain -p 127.0.0.1:8000:8080 -e EDITION=by-hand localhost/standin:1
ExecStop=podman stop plain
[Install]
WantedBy=default.target
"""


def edition(host):
    return standin(host)["env"].get("EDITION") if answer(host) else None


@pytest.mark.parametrize(
    ("user", "name"),
    [
        ("op", "chat"),
        pytest.param("root", "chat", marks=pytest.mark.long),
        pytest.param("op", "old", marks=pytest.mark.long),
        pytest.param("root", "old", marks=pytest.mark.long),
    ],
)
def test_takeover_of_a_quadlet_unit(project, new_host, user, name):
    host = new_host(user=user)
    folder, scope = (".config/containers/systemd", "--user") if user == "op" else ("/etc/containers/systemd", "")
    host.write(f"{folder}/{name}.container", UNIT)
    host.write(f"{folder}/{name}.container.d/mine.conf", "[Container]\nEnvironment=EDITION=by-hand\n")
    host.run("loginctl enable-linger op", "root")
    host.run("podman tag localhost/standin:1 localhost/mine:1")
    host.run(f"systemctl {scope} daemon-reload; systemctl {scope} start {name}")
    wait_until(lambda: edition(host))
    # The tag moves on, so only the running image's ID leads back.
    host.run("podman tag localhost/lab-python:1 localhost/mine:1")
    project.use(host)
    project.services = {"chat": standin_service(replaces=[f"{name}.service"], env={"STANDIN_FAULT": "garbage"})}

    assert "takeover" in project.apply(code=1).stdout
    assert edition(host) == "by-hand"
    assert host.read(f"{folder}/{name}.container") == UNIT

    project.services["chat"]["env"] = {"EDITION": "new"}
    notes = project.apply().stderr
    assert edition(host) == "new"
    assert host.read(notes.partition(f"{name}.container is kept as ")[2].split()[0]) == UNIT
    project.check()

    project.hostler("rollback", "-y")
    assert edition(host) == "by-hand"
    assert host.read(f"{folder}/{name}.container") == UNIT


@pytest.mark.long
def test_takeover_of_a_plain_unit_holds_after_a_reboot(project, new_host):
    host = new_host(user="root")
    host.write("/etc/systemd/system/plain.service", PLAIN_UNIT)
    host.run("systemctl enable --now plain")
    wait_until(lambda: edition(host))
    project.use(host)
    project.services = {"chat": standin_service(env={"EDITION": "new"})}
    assert "name its unit in `replaces`" in project.apply(code=1).stderr

    project.services["chat"]["replaces"] = ["plain"]
    project.apply()
    host.reboot()

    assert wait_until(lambda: edition(host)) == "new"
    assert host.run("systemctl is-active plain", check=False).stdout == "inactive\n"
    assert host.read("/etc/systemd/system/plain.service") == PLAIN_UNIT
    project.check()
