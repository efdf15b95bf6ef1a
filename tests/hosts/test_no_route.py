"""A host that reaches nothing, and has no other host to take from."""

import pytest

from driving import answer, standin, standin_service
from lab.standin import weights

LEFTOVERS = "cd .local/share/hostler; find builds blobs -type f -not -path '*/locks/*' 2>/dev/null | wc -l"


@pytest.fixture
def island(lab, project, new_host):
    def make(**options):
        host = new_host("island", **options)
        host.block(lab.address)
        project.use(host)
        return host

    return make


@pytest.mark.long
def test_a_pulled_image_and_its_model_come_through_the_controller(lab, project, island, monkeypatch):
    host = island(images=False)
    monkeypatch.setattr(lab.registry, "demands_token", True)
    lab.hub.publish("lab/island", {"m.gguf": weights.gguf()})
    image = lab.registry.push_multi_platform("lab/island:1", {"PLATFORM": "right"})
    project.services = {"chat": standin_service(image={"pull": image}, model={"hub": "lab/island"})}

    assert "Going through the controller" in project.apply(door="pyinfra").stderr

    assert standin(host)["env"]["PLATFORM"] == "right" and "Paris" in answer(host)
    assert host.run(LEFTOVERS).stdout == "1\n"
    assert host.run("podman images --format '{{.Repository}}'").stdout == "localhost/hostler/island\n"
    project.check()


@pytest.mark.long
def test_a_source_and_its_submodule_come_through_the_controller_and_get_their_preflight(lab, project, island):
    host = island()
    library, repo = lab.git.repo("lab/island-library"), lab.git.repo("lab/island")
    vendored = {"vendor": (library, library.commit({"NAME": "the library\n"}))}
    repo.commit({**lab.standin.source("custom"), "build.sh": "cp vendor/NAME MARK\n"}, submodules=vendored)
    project.services = {"chat": standin_service(image={"git": repo.url, "build_args": {"VARIANTT": "x"}})}

    refusal = project.apply(code=1).stderr
    assert "comes through the controller" in refusal and "Did you mean VARIANT?" in refusal
    project.services = {"chat": standin_service(image={"git": repo.url})}
    project.apply()

    assert standin(host)["source"]["MARK"] == "the library\n"
    assert host.run(LEFTOVERS).stdout == "0\n"
    project.check()


@pytest.mark.long
def test_many_sources_stay_within_sshds_ten_sessions(lab, project, new_host):
    holder, taker = new_host("holder"), new_host("taker")
    taker.block(lab.address, holder.address)
    project.use(holder, taker)
    sources = {f"/models/{number}": lab.origin(b"%d" % number * 99999).source for number in range(12)}
    project.services = {"chat": standin_service(files=sources)}
    assert "reconnect" not in project.apply().stderr
    assert len(standin(taker)["files"]) == 12
