"""A launch that is doomed is refused while the old server keeps serving."""

import copy
import socket
from dataclasses import dataclass

import pytest

from driving import Project, answer, container_id, standin_service
from lab.standin import weights

ARCHITECTURES = '{ LLM_ARCH_LLAMA, "llama" },\n{ LLM_ARCH_QWEN3, "qwen3" },\n'
LARGE = {"block_count": 80, "embedding_length": 8192, "context_length": 1 << 20, "attention.head_count": 64}
# Podman's own bookkeeping is left out.
FILES = (
    "find /home/op /etc/containers /var/tmp -path '*/share/containers' -prune -o -printf '%p %C@\\n' "
    "| grep -E 'hostler|systemd/' | sort"
)
SUPPLIES = "podman images --quiet --all | sort -u; ls .local/share/hostler/blobs"


@dataclass
class Site:
    host: object
    project: Project
    service: dict
    container: str

    def declare(self, **changes):
        self.project.services = {"chat": {**copy.deepcopy(self.service), **changes}}

    def traces(self, lab):
        """Every file of Hostler's on the host, and every file on the controller."""
        paths = [*self.project.folder.rglob("*"), *lab.controller.home.rglob("*")]
        own = {path: path.stat().st_mtime_ns for path in paths if path.is_file() and path.name != "all.yaml"}
        return self.host.run(FILES, "root").stdout, own

    def refuses(self, lab, check, words):
        supplies, traces = self.host.run(SUPPLIES).stdout, self.traces(lab)
        findings = self.project.hostler("doctor", "--json", code=1).json["hosts"][self.host.name]["findings"]
        assert self.traces(lab) == traces
        refusals = [finding for finding in findings if finding["level"] == "refuse"]
        assert {finding["id"] for finding in refusals} == {check}
        assert words in f"{refusals[0]['evidence']} {refusals[0]['fix']}"
        assert refusals[0]["place"].startswith("group_data/all.yaml:")

        complaint = self.project.apply(code=1).stderr
        assert f"[{check}]" in complaint
        assert words in complaint
        assert "No server was stopped." in complaint
        assert container_id(self.host) == self.container
        assert self.host.run(SUPPLIES).stdout == supplies


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    """llama.cpp's stand-in, built from source and serving on two AMD cards beside an integrated one."""
    host = lab.host("preflight", gpus="frank+igpu")
    project = Project(tmp_path_factory.mktemp("preflight"), lab.env())
    try:
        repo = lab.git.repo("lab/examined")
        source = {**lab.standin.source("llamacpp"), "src/llama-arch.cpp": ARCHITECTURES}
        repo.commit(source)
        repo.commit({**source, "VERSION": "2\n"}, "next")
        lab.hub.publish("lab/examined", {"m.gguf": weights.gguf()})
        service = {"engine": "llamacpp", "image": {"git": repo.url, "ref": "main"}, "model": {"hub": "lab/examined"}}
        project.use(host)
        project.services = {"chat": service}
        project.apply()
        yield Site(host, project, service, container_id(host))
    finally:
        project.close()
        host.remove()


def hub_model(lab, name, content):
    lab.hub.publish(f"lab/{name}", {"m.gguf": content})
    return {"hub": f"lab/{name}"}


def unbuilt(site, **keys):
    return {**site.service["image"], "ref": "next", **keys}


def test_doctor_passes_a_sound_service_and_leaves_out_the_integrated_gpu(site):
    site.declare()
    report = site.project.hostler("doctor").stdout
    assert "gfx1201 at 0000:03:00.0 (31.9 GiB), gfx1201 at 0000:06:00.0 (31.9 GiB), with" in report
    assert "0 refusals, 0 warnings" in report


@pytest.mark.long
def test_a_mistyped_build_argument_is_refused_before_the_build_and_the_download(lab, site):
    model = hub_model(lab, "not-fetched", weights.gguf(name="another"))
    site.declare(image=unbuilt(site, build_args={"ROCM_DOCKER_ARCHS": "gfx1201"}), model=model)
    site.refuses(lab, "build-argument", "Did you mean ROCM_DOCKER_ARCH?")
    # The host has kept what was learnt, so a check reports the refusal with no more work.
    commands = site.host.ssh_commands()
    assert "preflight-refusal" in site.project.kinds(code=3)
    assert site.host.ssh_commands() == commands + 1


@pytest.mark.long
def test_an_unknown_architecture_is_refused_before_the_build_and_the_download(lab, site):
    site.declare(image=unbuilt(site), model=hub_model(lab, "too-new", weights.gguf("deepseek41")))
    site.refuses(lab, "model-architecture", "does not know the architecture deepseek41")


def test_an_unknown_flag_is_refused_before_the_download(lab, site):
    site.declare(args={"ctx-sise": 2048}, model=hub_model(lab, "mistyped", weights.gguf(name="mistyped")))
    site.refuses(lab, "flag-unknown", "Did you mean --ctx-size?")


@pytest.mark.long
def test_a_cut_model_file_is_refused_before_the_build_and_the_download(lab, site):
    site.declare(image=unbuilt(site), model=hub_model(lab, "cut-short", weights.gguf()[:-2048]))
    site.refuses(lab, "model-cut", "m.gguf")


def test_a_context_that_does_not_fit_is_refused_before_the_build_and_the_download(lab, site):
    args = {"ctx-size": LARGE["context_length"], "n-gpu-layers": 99}
    site.declare(image=unbuilt(site), model=hub_model(lab, "too-large", weights.gguf(**LARGE)), args=args)
    site.refuses(lab, "memory-gpu", "31.9 GiB")


def test_a_device_that_the_service_cannot_open_is_refused(lab, site):
    site.declare(image=unbuilt(site))
    site.host.run("chgrp disk /dev/dri/renderD130", "root")
    try:
        site.refuses(lab, "gpu-access", "cannot open /dev/dri/renderD130, of the group disk")
    finally:
        site.host.run("chgrp render /dev/dri/renderD130", "root")


@pytest.mark.long
def test_a_waiver_lets_a_launch_through_and_the_drift_check_stays_one_command(lab, site):
    model = hub_model(lab, "waived", weights.gguf("deepseek41"))
    site.declare(model=model)
    assert "[model-architecture]" in site.project.apply(code=1, door="pyinfra").text

    site.declare(model=model, ignore=["model-architecture"])
    site.project.apply()
    before, site.container = site.container, container_id(site.host)
    assert site.container != before
    assert "Paris" in answer(site.host)
    commands = site.host.ssh_commands()
    site.project.check()
    assert site.host.ssh_commands() == commands + 1


def test_doctor_names_a_host_that_it_cannot_reach(project):
    project.services = {"chat": standin_service()}
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        project.use(("closed", {"ssh_hostname": "127.0.0.1", "ssh_port": deaf.getsockname()[1]}))
        found = project.hostler("doctor", "--json", code=1).json["hosts"]["closed"]
    assert found["error"]
    assert found["findings"] == []
