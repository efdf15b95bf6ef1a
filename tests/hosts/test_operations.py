"""Hostler's steps as pyinfra operations: what they report, what they honour, and which deploys they leave alone."""

import json
import re
import sys

import pytest

from driving import container_id, edition, serving, standin_service
from driving.project import INVENTORY
from lab.standin import weights

STEPS = ["set_up", "build_images", "stage_models", "write_units", "switch", "smoke_check"]
START = (
    "from pyinfra import host\nfrom pyinfra.operations import files, python, server\nfrom hostler import operations\n"
)
REPORTING = f"""{START}
steps = {{name: getattr(operations, name)() for name in host.loop({STEPS})}}
python.call(lambda: print("CHANGED", host.name, *(name for name, step in steps.items() if step.did_change())))
"""
UNRELATED = "# Nothing to do with hostler.\nfrom pyinfra.operations import files\nfiles.file('unrelated')\n"


@pytest.fixture(scope="module")
def trio(lab):
    hosts = lab.hosts(["one", "two", "three"])
    yield hosts
    for host in hosts:
        host.remove()


@pytest.fixture
def fleet(project, trio):
    """All three serve the edition `old`."""
    project.use(*trio)
    project.settings = {"rollout": {"canary": 0, "batch": 3}}
    project.services = {"chat": edition("old")}
    project.apply()
    return trio


def deploy(project, text, *words, **expected):
    project.write("deploy.py", START + text)
    return project.apply(*words, door="pyinfra", **expected)


def changes(project):
    project.write("deploy.py", REPORTING)
    rows = [line.split()[1:] for line in project.apply(door="pyinfra").stdout.splitlines() if "CHANGED" in line]
    return {host: steps for host, *steps in rows}


def dry_table(project):
    rows = re.findall(r"Hostler: ([a-z ]+?) +(?:-|\d \((.*?)\)) +-", project.check(door="pyinfra", code=None).stderr)
    assert [step.replace(" ", "_") for step, _ in rows] == STEPS
    return {step: hosts for step, hosts in rows if hosts}


@pytest.mark.long
def test_each_step_reports_only_the_hosts_that_it_changed(lab, project, new_host):
    hosts = [new_host("alpha"), new_host("beta")]
    project.use(*hosts)
    repo = lab.git.repo("lab/stepwise")
    repo.commit(lab.standin.source("llamacpp"))
    lab.hub.publish("lab/stepwise", {"m.gguf": weights.gguf()})
    project.services = {"chat": {"engine": "llamacpp", "image": {"git": repo.url}, "model": {"hub": "lab/stepwise"}}}
    assert dry_table(project) == {step.replace("_", " "): "alpha, beta" for step in STEPS[:5]}

    assert "Not applied yet: alpha" in project.hostler("prepare", "-y", "--limit", "alpha").stderr
    assert hosts[0].run("ls .config/containers/systemd; podman ps -aq", check=False).stdout == ""
    assert "ContainerName=chat" in hosts[0].read(".local/state/hostler/prepared/chat.container")
    project.hostler("prepare", "--limit", "alpha")  # With nothing left to do, it does not ask.
    assert dry_table(project) == {**{step.replace("_", " "): "beta" for step in STEPS[:4]}, "switch": "alpha, beta"}

    assert changes(project) == {"alpha": ["switch"], "beta": STEPS[:5]}
    assert changes(project) == {"alpha": [], "beta": []} and dry_table(project) == {}
    assert hosts[0].run("ls .local/state/hostler/prepared").stdout == ""
    hosts[0].run("rm .local/share/hostler/files/*/m.gguf")
    project.write("group_data/beta.yaml", "services: {chat: {args: {ctx-size: 512}}}")
    assert changes(project) == {"alpha": ["stage_models"], "beta": ["write_units", "switch"]}


@pytest.mark.long
def test_a_build_and_a_download_overlap_and_a_failure_is_its_own_steps(lab, project, new_host):
    host = new_host()
    project.use(host)
    # The build cannot end until the download has.
    waiting = "timeout 60 sh -c 'until ls ~/.local/share/hostler/files/*/m.gguf; do sleep 0.2; done'"
    script = f'#!/bin/sh\n[ "$1" != build ] || {waiting} || exit 1\nexec /usr/bin/podman "$@"\n'
    host.write("/usr/local/bin/podman", script, 0o755, "root")
    repo = lab.git.repo("lab/overlapping")
    repo.commit(lab.standin.source("llamacpp"))
    lab.hub.publish("lab/overlapping", {"m.gguf": weights.gguf()})
    project.services = {"chat": {"engine": "llamacpp", "image": {"git": repo.url}, "model": {"hub": "lab/overlapping"}}}
    printed = project.apply(door="pyinfra").stderr
    assert re.findall(r"Starting operation: Hostler: (.+?) *\n", printed) == [step.replace("_", " ") for step in STEPS]
    assert "m.gguf" in host.run("cat .local/state/hostler/jobs/image-*/log").stdout

    project.services["chat"]["files"] = {"/extra": {"url": lab.web.serve("present", b"") + "-not", "sha256": "0" * 64}}
    failed = project.apply(door="pyinfra", code=1).stderr
    assert re.findall(r"Starting operation: Hostler: (.+?) *\n", failed)[-1] == "stage models"


@pytest.mark.long
def test_if_protects_a_host(project, fleet):
    project.services = {"chat": edition("new")}
    asking = "def chosen():\n    print('ASKED', host.name)\n    return host.name == 'two'\n"
    commands = [host.ssh_commands() for host in fleet]
    result = deploy(project, f"{asking}operations.switch(_if=chosen)", "--parallel", "1")
    assert [serving(host) for host in fleet] == ["old", "new", "old"]
    assert [fleet[index].ssh_commands() - commands[index] for index in (0, 2)] == [1, 1]  # Only the survey.
    assert sorted(re.findall("ASKED (.*)", result.stdout)) == ["one", "three", "two"]
    assert "Not applied yet: one, three" in result.stderr

    text = "operations.write_units(_if=lambda: False)\noperations.switch()"
    assert "needs `write units` first, which an `_if` has skipped" in deploy(project, text, code=1).text
    deploy(project, "for name in ('three', 'one'):\n    operations.switch(_if=lambda name=name: host.name == name)")
    assert [serving(host) for host in fleet] == ["new"] * 3


def test_did_change_is_false_after_no_drift(project, fleet):
    text = "server.shell('echo >>reloads', _if=operations.switch().did_change)"
    assert "No drift" in deploy(project, text).stdout
    assert all(host.run("test -e reloads", check=False).returncode for host in fleet)


@pytest.mark.long
def test_a_step_sees_what_the_deploys_own_operations_did_before_it(project, fleet):
    stop = "server.shell('systemctl --user stop chat', _if=lambda: host.name == 'one')\n"
    before = [container_id(host) for host in fleet]
    deploy(project, f"operations.prepare()\n{stop}operations.switch()")
    assert [container_id(host) == old for host, old in zip(fleet, before, strict=True)] == [False, True, True]
    assert serving(fleet[0]) == "old"

    failed = deploy(project, f"operations.switch()\n{stop}operations.smoke_check(_retries=1, _retry_delay=0)", code=1)
    assert "one: chat failed its smoke check" in failed.stderr and "Retrying Hostler: smoke check" in failed.stderr
    assert "[two] tested chat: passed" in failed.stderr

    deploy(project, "operations.switch(_if=operations.smoke_check(_ignore_errors=True).did_error)")
    assert serving(fleet[0]) == "old"
    assert deploy(project, "operations.smoke_check(_run_once=True)").stderr.count("tested chat: passed") == 1


@pytest.mark.long
def test_a_second_switch_that_fails_before_its_rollout_fails_on_all_its_hosts(project, fleet):
    project.services = {"chat": edition("new")}
    project.write("group_data/two.yaml", "services: {chat: {image: {local: 'localhost/missing:1'}}}")
    text = "operations.switch(_if=lambda: host.name == 'one')\noperations.switch()\nfiles.file('after')"
    deploy(project, text, code=1)
    assert [serving(host) for host in fleet] == ["new", "old", "old"]
    assert fleet[2].run("test -e after", check=False).returncode == 1


@pytest.mark.long
def test_a_fact_of_a_host_that_is_down_does_not_cut_another_hosts_deploy_short(project, trio):
    project.use(trio[0], "closed")
    asking = "from pyinfra import inventory\nfrom pyinfra.facts.server import Hostname\n"
    deploy(project, f"{asking}files.file('half')\ninventory.get_host('closed').get_fact(Hostname)", code=1)
    assert trio[0].run("test -e half", check=False).returncode == 1


def test_ignore_errors_lets_the_deploy_go_on(project, fleet):
    project.services = {"chat": edition("bad", "error500")}
    result = deploy(project, "operations.switch(_ignore_errors=True)\nfiles.file('went-on')", "--limit", "one")
    assert "failed, restored" in result.stdout and serving(fleet[0]) == "old" and fleet[0].run("rm went-on")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("operations.switch(_sudo=True, _sudo_user='llm')", "operations.switch cannot take `_sudo_user`"),
        ("with host.arguments(_timeout=5):\n    operations.build_images()", "build_images cannot take `_timeout`"),
    ],
)
def test_what_is_not_honoured_is_refused_before_any_login(project, trio, text, words):
    project.use(*trio)
    project.services = {"chat": standin_service()}
    result = deploy(project, text, code=2)
    assert result.stderr.count(words) == 1 and "Connected" not in result.stderr


def test_a_setting_for_all_operations_is_named_and_breaks_nothing(project, fleet):
    result = deploy(project, "operations.switch()", "--sudo")
    assert "No drift" in result.stdout and result.stderr.count("`_sudo` is set for all operations") == 1


def test_an_unrelated_deploy_is_left_alone(project, trio):
    project.use(trio[0], "closed")
    project.write("group_data/all.yaml", "services: {chat: {lisen: 1}}")
    project.write("deploy.py", UNRELATED)
    project.write("bin/ssh", "#!/bin/sh\nexit 9\n").chmod(0o755)
    project.env["PATH"] = f"{project.folder}/bin:{project.env['PATH']}"
    project.apply("--serial", "--limit", "one", door="pyinfra")
    assert trio[0].run("rm unrelated")
    project.apply("--limit", "nothing", door="pyinfra")


def test_a_deploy_that_only_imports_hostler_ends_as_pyinfra_would(project, trio):
    project.use(trio[0], "closed")
    project.write("group_data/all.yaml", "services: {chat: {lisen: 1}}")
    result = deploy(project, "files.file('imported')", "--serial", code=1)
    assert "[closed] SSH could not connect" in result.stderr and "lisen" not in result.text
    assert trio[0].run("rm imported")


@pytest.mark.parametrize("has_config", [True, False])
def test_one_that_reaches_hostler_through_an_include_is_not_missed(project, trio, has_config):
    project.use(trio[0])
    project.services = {"never-deployed": standin_service(port=8123)}
    project.write("tasks/llm.py", "import hostler\nhostler.deploy()")
    project.write("deploy.py", "from pyinfra import local\nlocal.include('tasks/' + 'llm.py')")
    if not has_config:
        (project.folder / "config.py").unlink()
    assert "  install never-deployed: start\n" in project.check(door="pyinfra", code=3).stdout


API = """
from gevent import monkey; monkey.patch_all()
import json
from pyinfra.api import Config, Inventory, State
from pyinfra.api.connect import connect_all
from pyinfra.api.operation import add_op
from pyinfra.api.operations import run_ops
from hostler import operations
state = State(Inventory((["@openssh/one", "@openssh/two"], {})), Config())
connect_all(state)
added = add_op(state, operations.switch)
run_ops(state)
print(json.dumps({host.name: each.did_change() for host, each in added.items()}))
"""


def test_under_pyinfras_api(project, fleet):
    project.write("group_data/two.yaml", "services: {chat: {env: {EDITION: new}}}")
    assert json.loads(project.run(sys.executable, "-c", API).stdout) == {"one": False, "two": True}
    assert [serving(host) for host in fleet] == ["old", "new", "old"]


def test_a_secrets_command_runs_once(project, trio):
    project.use(*trio)
    key = {"command": "echo >>runs; sleep 1; echo k3y"}
    project.services = {"first": standin_service(api_key=key, port=1), "second": standin_service(api_key=key, port=2)}
    project.run("hostler", "check", INVENTORY, code=3)
    project.check(door="pyinfra", code=3)
    assert (project.folder / "runs").read_text() == "\n" * 2
