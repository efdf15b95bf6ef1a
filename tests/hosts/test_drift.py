"""Each kind of drift: tamper, see it through both front doors, heal it, and see a clean check."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from driving import DOORS, Project, answer, container_id, standin_service, wait_until
from lab.standin import weights

UNIT = ".config/containers/systemd/chat.container"
SCRIPT = f"$(sed -n 's/^Volume=\\([^:]*entrypoint.sh\\):.*/\\1/p' {UNIT})"
MODEL = "$(echo .local/share/hostler/files/*/m.gguf)"
IMAGE = f"$(sed -n 's/^Image=//p' {UNIT})"
SECRET = f"$(sed -n 's/^Secret=\\([^,]*\\),.*/\\1/p' {UNIT})"
RELOAD = "systemctl --user daemon-reload"
RUN_IT_THEN_UNDO = f"{RELOAD}; systemctl --user restart chat; mv kept {UNIT}; {RELOAD}"
KEY = "a-key-for-the-drift-tests"


@dataclass
class Case:
    kind: str
    tamper: str
    restarts: bool = False
    # Text that was written by hand, and that has to be found again where the apply says it put it.
    kept: str | None = None
    settled: Callable | None = None
    deep: bool = False
    name: str = ""


def unit_is(*states):
    return lambda host: host.run("systemctl --user show chat -P SubState").stdout.strip() in states


def answers(host):
    return answer(host, key=KEY)


def dropin(folder, text):
    return f"mkdir -p {folder} && printf '{text}' > {folder}/mine.conf"


CASES = [
    Case("unit-edited", f"echo '# mine' >> {UNIT}; {RELOAD}", kept="# mine"),
    Case("unit-missing", f"rm {UNIT}; {RELOAD}"),
    Case("unit-mode", f"chmod 666 {UNIT}"),
    Case("entrypoint-edited", f"echo '# mine too' >> {SCRIPT}", kept="# mine too"),
    Case("entrypoint-missing", f"rm {SCRIPT}"),
    Case("entrypoint-mode", f"chmod 644 {SCRIPT}"),
    Case("quadlet-dropin", dropin(f"{UNIT}.d", "[Container]\\nEnvironment=A=1\\n"), kept="Environment=A=1"),
    Case(
        "systemd-dropin",
        dropin(".config/systemd/user/chat.service.d", "[Service]\\nNice=5\\n") + f"; {RELOAD}",
        kept="Nice=5",
    ),
    Case("masked", "systemctl --user mask --now chat", restarts=True),
    Case(
        "overridden", "printf '[Service]\\nExecStart=sleep 99\\n' > .config/systemd/user/chat.service", kept="sleep 99"
    ),
    Case("not-reloaded", f"cp {UNIT} kept; echo Alias=x.service >> {UNIT}; {RELOAD}; mv kept {UNIT}"),
    Case("stopped", "systemctl --user stop chat", restarts=True),
    Case(
        "failed",
        dropin(".config/systemd/user/service.d", "[Service]\\nRestart=no\\n")
        + f"; {RELOAD}; podman kill chat; until systemctl --user -q is-failed chat; do sleep 0.1; done; "
        + f"rm -r .config/systemd/user/service.d; {RELOAD}",
        restarts=True,
        settled=unit_is("failed"),
    ),
    Case("crash-loop", "podman kill chat", restarts=True, settled=unit_is("auto-restart")),
    Case(
        "wrong-release",
        f"cp {UNIT} kept; sed -i 's/release=.*/release=0123456789ab/' {UNIT}; {RUN_IT_THEN_UNDO}",
        restarts=True,
    ),
    Case(
        "wrong-release",
        f"cp {UNIT} kept; sed -i 's/^Pull=never/&\\nEnvironment=A=1/' {UNIT}; {RUN_IT_THEN_UNDO}",
        restarts=True,
        name="edit-loaded-then-undone",
    ),
    Case(
        "started-by-hand",
        "systemctl --user stop chat; "
        "systemd-run --user --scope podman run -d --name chat -p 127.0.0.1:8000:8080 localhost/standin:1",
        restarts=True,
    ),
    Case("port-silent", "pkill -STOP --parent $(podman inspect -f '{{.State.Pid}}' chat)", restarts=True),
    Case("image-missing", f"podman untag {IMAGE} {IMAGE}"),
    Case("image-retagged", f"podman tag localhost/lab-python:1 {IMAGE}"),
    Case("model-missing", f"rm -f {MODEL}"),
    Case("model-truncated", f"chmod u+w {MODEL}; truncate -s 100 {MODEL}", restarts=True),
    Case("model-touched", f"touch {MODEL}"),
    Case(
        "model-corrupt",
        f"cp -p {MODEL} times; chmod u+w {MODEL}; printf X | dd of={MODEL} bs=1 seek=999 conv=notrunc; "
        f"touch -r times {MODEL}; rm -f times",
        restarts=True,
        deep=True,
    ),
    Case(
        "smoke-failed", "podman exec chat sh -c 'mkdir /faults; echo garbage >/faults/mode'", restarts=True, deep=True
    ),
    Case("secret-missing", f"podman secret rm {SECRET}"),
    Case("secret-replaced", f"podman secret rm {SECRET}; printf other | podman secret create {SECRET} -"),
    Case("linger-off", "sudo rm /var/lib/systemd/linger/op"),
]


@pytest.fixture(scope="module")
def deployed(lab, tmp_path_factory):
    host = lab.host("drifter")
    # Without linger, the server would end 10 s after a logout.
    host.write("/etc/systemd/logind.conf.d/stay.conf", "[Login]\nUserStopDelaySec=infinity\n", user="root")
    host.run("systemctl restart systemd-logind", "root")
    model = weights.gguf()
    project = Project(tmp_path_factory.mktemp("drift"), {**lab.env(), "CHAT_KEY": KEY})
    project.use(host)
    project.services = {
        "chat": standin_service(
            model={"url": lab.web.serve("m.gguf", model), "sha256": hashlib.sha256(model).hexdigest()},
            api_key={"env": "CHAT_KEY"},
            stop_timeout=1,
            smoke={"timeout": 8},
            # The long pause holds a crash loop in one phase, for however long the checks take.
            unit={"Service": {"RestartSec": "1h"}},
        )
    }
    project.apply()
    yield project, host
    host.remove()


def finding_kinds(result):
    (host,) = result.json["hosts"].values()
    return {finding["kind"] for finding in host["findings"]}


# Each of these is healed in the same way as one that CI runs, here or in test_busy.py.
LONG = {"unit-mode", "entrypoint-missing", "entrypoint-mode", "systemd-dropin", "edit-loaded-then-undone"}
LONG |= {"failed", "image-missing", "model-missing", "model-touched", "secret-missing"}
LONG |= {"unit-missing", "overridden", "model-truncated", "wrong-release", "port-silent", "started-by-hand"}


def param(case):
    name = case.name or case.kind
    return pytest.param(case, id=name, marks=[pytest.mark.long] * (name in LONG))


@pytest.mark.parametrize("case", list(map(param, CASES)))
def test_drift_is_found_and_healed(deployed, case):
    project, host = deployed
    deep = {"hostler": ["--deep"] * case.deep, "pyinfra": ["--data", "hostler_deep=true"] * case.deep}
    before = container_id(host)
    host.run(case.tamper)
    if case.settled:
        wait_until(lambda: case.settled(host))

    found = project.check("--json", *deep["hostler"], code=3)
    assert case.kind in finding_kinds(found)
    assert found.json["hosts"]["drifter"]["costs"].get("chat", {}).get("restart", False) == case.restarts
    if case.deep:
        project.check(door="pyinfra")
    assert f" [{case.kind}]\n" in project.check(*deep["pyinfra"], door="pyinfra", code=3).stdout

    door = DOORS[CASES.index(case) % 2]
    output = project.apply(*deep[door], door=door).text

    assert project.check(*deep["hostler"]).stdout.startswith("No drift")
    assert "Paris" in answers(host)
    assert (container_id(host) != before) == case.restarts
    if case.kept:
        assert case.kept in host.read(output.partition(" is kept as ")[2].split()[0])
    if case.kind == "started-by-hand":
        assert "chat-before-" in host.run("podman ps -a --format '{{.Names}}'").stdout


@pytest.mark.long
@pytest.mark.parametrize("user", ["op", "root"])
def test_a_fast_restart_loop_does_not_keep_its_successor_from_the_port(project, new_host, user):
    host = new_host(user=user)
    faults = host.run("mkdir faults; echo $PWD/faults").stdout.strip()
    unit = {
        "Container": {"Volume": f"{faults}:/faults:ro"},
        "Service": {"RestartSec": 0},
        "Unit": {"StartLimitBurst": 0},
    }
    project.use(host)
    project.services = {"chat": standin_service(unit=unit)}
    project.apply()
    host.run("echo crash > faults/mode; podman kill chat")
    wait_until(lambda: project.kinds(code=None) == {"crash-loop"})

    project.services = {"chat": standin_service()}
    project.apply()

    assert "Paris" in answer(host)
    project.check()


@pytest.mark.long
def test_stale_cdi_spec(project, new_host):
    host = new_host(gpus="two-nvidia")
    project.use(host)
    project.services = {"chat": standin_service()}
    project.apply()
    before = container_id(host)
    host.run("sed -i s/570.86.15/580.65.06/g /var/lib/lab/nvidia-gpus.json", "root")
    host.run(
        "for library in $(find /usr/lib -name 'libcuda.so.570*'); do mv $library ${library%570*}580.65.06; done", "root"
    )

    assert project.kinds(code=3) == {"cdi-stale"}
    assert "is for driver 570.86.15, and the host runs 580.65.06" in project.check(door="pyinfra", code=3).stdout
    assert "the old spec is at /etc/cdi/nvidia.yaml.before-" in project.apply().stderr
    project.check()
    assert container_id(host) == before


@pytest.mark.long
def test_removed_image_is_built_again(lab, project, new_host):
    host = new_host(user="root")
    repo = lab.git.repo("lab/removed")
    repo.commit(lab.standin.source("custom"))
    project.use(host)
    project.services = {"chat": standin_service(image={"git": repo.url})}
    project.apply()
    host.run("systemctl stop chat; podman rmi -f $(podman images -q 'localhost/hostler/*')")
    contacts = lab.git.connections

    assert "  start chat: build, start\n" in project.check(door="pyinfra", code=3).stdout
    assert project.kinds(code=3) == {"image-missing", "stopped"}
    project.apply()
    project.check()
    assert lab.git.connections == contacts


@pytest.mark.long
def test_missing_pin(lab, project, new_host):
    host = new_host()
    lab.hub.publish("lab/unpinned", {"m.gguf": weights.gguf()})
    project.use(host)
    project.services = {"chat": standin_service(model={"hub": "lab/unpinned"})}
    project.apply()
    before, lock = container_id(host), project.folder / "hostler.lock"
    lock.unlink()
    contacts = len(lab.hub.requests)

    assert project.kinds(code=3) == project.kinds(door="pyinfra", code=3) == {"pin-missing"}
    assert not lock.exists() and len(lab.hub.requests) == contacts
    project.apply(door="pyinfra")
    project.check()
    assert container_id(host) == before


def test_undeclared_service_is_reported_and_removed_only_when_asked(project, new_host):
    host = new_host()
    project.use(host)
    project.services = {"chat": standin_service(), "old": standin_service(port=8001)}
    project.apply()
    del project.services["old"]

    assert project.kinds(code=3) == project.kinds(door="pyinfra", code=3) == {"undeclared"}
    project.check("--service", "chat")
    assert "old: {state: absent}" in project.apply().stderr
    assert answer(host, 8001)
    project.services["old"] = {"state": "absent"}
    project.apply()
    assert answer(host, 8001) is None
    del project.services["old"]
    project.check()


def test_a_users_own_model_is_never_acted_on(project, new_host):
    host = new_host()
    host.write("m.gguf", weights.gguf())
    project.use(host)
    project.services = {"chat": standin_service(model={"path": "~/m.gguf"})}
    project.apply()
    before = container_id(host)

    host.run("mv m.gguf away")
    assert project.kinds(code=3) == project.kinds(door="pyinfra", code=3) == {"path-missing"}
    assert "Put it back" in project.apply(code=1).stderr
    host.write("m.gguf", weights.gguf(name="another"))
    assert project.kinds(code=3) == {"path-changed"}
    assert "hostler restart" in project.apply(code=1).stderr
    assert container_id(host) == before

    project.hostler("restart", "-y")
    project.check()
