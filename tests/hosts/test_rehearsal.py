"""A rehearsal leaves the live server, the user's data and the host as they were."""

import json

import pytest

from driving import Project, answer, container_id, standin_service
from driving.project import INVENTORY, wait_until
from driving.refusals import assert_refused, doubts
from lab.standin import weights

KEY = "k3y-0f-the-first-kind"
LEFTOVERS = "podman ps --all --format {{.Names}}; podman volume ls --quiet; ls /run /run/user/* | grep rehearsal; true"
# In the place of lucebox. It tries what no rehearsal may do, and complains with what it has found.
NOSY = """#!/usr/bin/python3
import glob, json, os
def writes(folder):
    try:
        return bool(open(folder + "/written", "w"))
    except OSError:
        return False
print("unknown option:", json.dumps({
    "writes": [folder for folder in ("/data", "/kept", "/mounted") if writes(folder)],
    "reads": open("/kept/note").read().strip(),
    "interfaces": os.listdir("/sys/class/net"),
    "has": glob.glob("/dev/kfd") + glob.glob("/dev/dri/*"),
    "token": os.environ["TOKEN"],
    "variable": os.environ["OWN"],
}))
"""
GREEDY = "#!/usr/bin/python3\nimport sys, time\nif len(sys.argv) > 2:\n    {}\n    time.sleep(50)\n"


class Site:
    """A stand-in lucebox that serves, on stand-in GPUs."""

    def __init__(self, lab, host, project):
        self.host, self.project = host, project
        lab.hub.publish("lab/rehearsed", {"m.gguf": weights.gguf("qwen3")})
        repo = lab.git.repo("lab/rehearsed")
        image = {"git": repo.url, "ref": repo.commit(lab.standin.source("lucebox"))}
        self._service = {"engine": "lucebox", "image": image, "model": {"hub": "lab/rehearsed"}}
        project.env["TOKEN"] = KEY
        project.use(host)
        self.declare().apply()
        self._serving = container_id(host)

    def declare(self, **keys):
        self.project.services = {"chat": {**self._service, **keys}}
        return self.project

    def with_program(self, text, **keys):
        self.host.write(f"/var/tmp/program-{len(text)}", text, 0o755)
        mounted = {"/program": {"path": f"/var/tmp/program-{len(text)}"}}
        return self.declare(binary="/program", files=mounted, **keys)

    def assert_untouched(self, *volumes):
        assert self.host.run(LEFTOVERS).stdout.split() == ["chat", *volumes]
        assert container_id(self.host) == self._serving and "Paris" in answer(self.host)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param({"user": "op"}, id="rootless"),
        pytest.param({"user": "root"}, id="rootful", marks=pytest.mark.long),
        pytest.param({"user": "op", "base": "forky"}, id="next podman", marks=pytest.mark.long),
    ],
)
def site(lab, tmp_path_factory, request):
    host = lab.host("rehearsing", gpus="frank", **request.param)
    project = Project(tmp_path_factory.mktemp("rehearsing"), lab.env())
    try:
        yield Site(lab, host, project)
    finally:
        project.close()
        host.remove()


def test_it_has_the_real_mounts_and_variables_and_nothing_to_do_harm_with(site):
    host = site.host
    host.run("mkdir data; podman volume create kept; echo seen >$(podman volume inspect -f {{.Mountpoint}} kept)/note")
    container = {
        "Volume": ["%h/data:/data:rw,Z", "kept:/kept", "unmade:/unmade"],
        "Mount": "type=bind,src=%h/data,dst=/mounted,rw=true",
        "Environment": '"OWN=a b $$5 100%%"',
        "PodmanArgs": "--privileged -p 9000:9000 -v /dev/dri:/dev/dri",
    }
    project = site.with_program(NOSY, unit={"Container": container}, secrets={"TOKEN": {"env": "TOKEN"}})
    said = doubts(project)["rehearsal"]
    assert json.loads(said[said.index("{") : said.rindex("}") + 1]) == {
        "writes": [],
        "reads": "seen",
        "interfaces": ["lo"],
        "has": [],
        "token": "hostler-placeholder",
        "variable": "a b $5 100%",
    }
    site.assert_untouched("kept")
    host.run("podman volume rm kept; rmdir data")


def test_its_parser_takes_flags_that_its_help_leaves_out_and_a_check_repeats_a_refusal(site):
    # As for a pulled image, the stand-in's source does not name its flags either.
    assert not doubts(site.declare(args={"kvflash": 4096, "spark": True}))
    project = site.declare(args={"max-context": 4096})
    assert_refused(project, "launch-rejected", "args.--max-context", "`unknown option: --max-context`. Did you mean")
    commands = site.host.ssh_commands()
    assert "preflight-refusal" in project.kinds(code=3)
    assert site.host.ssh_commands() == commands + 1
    site.assert_untouched()


@pytest.mark.long
def test_what_is_mended_on_the_host_is_no_longer_refused(site):
    project = site.declare(unit={"Container": {"Volume": "%h/later:/later"}})
    assert_refused(project, "container-rejected", "unit.Container.Volume", "later: no such file or directory")
    site.host.run("mkdir later")
    assert "preflight-refusal" not in project.kinds(code=3)
    project.hostler("prepare", "-y")
    site.assert_untouched()


@pytest.mark.long
@pytest.mark.parametrize(
    ("container", "words"),
    [({"Network": "nosuch"}, "network not found"), ({"Secret": "nosuch,type=env,target=A"}, "no such secret")],
)
def test_podman_judges_what_a_rehearsal_cannot_run_with(site, container, words):
    project = site.declare(unit={"Container": container})
    assert_refused(project, "container-rejected", f"unit.Container.{next(iter(container))}", words)
    site.assert_untouched()


@pytest.mark.long
def test_a_folder_that_systemd_will_make_is_not_missed(site):
    unit = {"Container": {"Volume": "%h/made:/made"}, "Service": {"ExecStartPre": "mkdir -p %h/made"}}
    assert not doubts(site.declare(unit=unit))


@pytest.mark.long
def test_a_bad_flag_is_refused_before_a_long_download(lab, site, tmp_path):
    (large := tmp_path / "m.gguf").write_bytes(weights.gguf("qwen3", name="large"))
    with large.open("r+b") as file:
        file.truncate(1 << 30)
    lab.hub.publish("lab/large", {"m.gguf": large})
    blobs = f"find {'/var/lib' if site.host.user == 'root' else '.local/share'}/hostler/blobs -type f"
    before = site.host.run(blobs).stdout
    project = site.declare(model={"hub": "lab/large"}, args={"max-context": 1})
    assert_refused(project, "launch-rejected", "args.--max-context", "unknown option")
    assert site.host.run(blobs).stdout == before


@pytest.mark.long
@pytest.mark.parametrize(
    ("deed", "words"),
    [
        ("held = b'x' * (7 << 29)", "It needed more than the 3.0 GiB of RAM"),
        ("for _ in range(3500): open('/dev/zero', 'rb').read(1 << 20)", "It read more than the 3.0 GiB"),
    ],
    ids=["memory", "reading"],
)
def test_one_that_takes_too_much_is_ended_and_refuses_nothing(site, deed, words):
    assert words in doubts(site.with_program(GREEDY.format(deed)))["rehearsal"]
    site.assert_untouched()


@pytest.mark.long
def test_one_that_hangs_is_cleaned_up_though_the_controller_is_gone(site):
    running = site.with_program("#!/bin/sh\nsleep 999\n").start("hostler", "doctor", INVENTORY)
    wait_until(lambda: "rehearsal" in site.host.run("podman ps").stdout)
    running.kill()
    site.host.kill_ssh_sessions()
    wait_until(lambda: "rehearsal" not in site.host.run(LEFTOVERS).stdout, 100)
    site.assert_untouched()


@pytest.mark.long
def test_a_custom_engine_is_never_run_but_its_program_is_looked_for(site):
    site.project.services = {"chat": standin_service(command=["python3", "-c", "open('/no/such')"])}
    assert not doubts(site.project)
    site.project.services = {"chat": standin_service(command=["serve"])}
    assert_refused(site.project, "flag-path", "command", "The container has no serve.")
