"""Pins, and the three sources of an image."""

import json

import pytest

from driving import container_id, standin, standin_service

PATCH = "--- a/VERSION\n+++ b/VERSION\n@@ -1 +1 @@\n-1\n+patched\n"


@pytest.mark.long
def test_a_pin_holds_until_it_is_updated(lab, project, new_host):
    host = new_host()
    repo = lab.git.repo("lab/pinned")
    source = lab.standin.source("custom")
    first = repo.commit(source, "feature")
    repo.commit(source)
    project.use(host)
    project.services = {"chat": standin_service(image={"git": repo.url, "ref": "feature"})}
    project.apply()
    assert json.loads((project.folder / "hostler.lock").read_text())["pins"]["chat"] == {
        f"git {repo.url} feature": {"id": first}
    }

    repo.force_push({**source, "VERSION": "rewritten\n"}, "feature")
    project.check()
    repo.delete_branch("feature")
    project.write("a.diff", PATCH)
    project.services["chat"]["image"] |= {"patches": ["a.diff"], "build_args": {"VARIANT": "a b $c"}}
    project.apply()
    engine = standin(host)
    assert (engine["source"]["VERSION"], engine["build_args"]) == ("patched\n", {"VARIANT": "a b $c"})

    repo.commit({**source, "VERSION": "3\n"}, "feature")
    project.services["chat"]["image"] = {"git": repo.url, "ref": "feature"}
    assert "build" not in project.apply().stderr
    project.hostler("lock", "--update", "chat.image")
    assert "  restart chat: build, stop, start\n" in project.apply().stdout
    assert standin(host)["source"]["VERSION"] == "3\n"


@pytest.mark.long
def test_a_failed_build_shows_its_log_and_touches_nothing(lab, project, new_host):
    host = new_host()
    repo = lab.git.repo("lab/broken")
    repo.commit({**lab.standin.source("custom"), "build.sh": "echo 'error: no compiler'; exit 3\n"})
    project.use(host)
    project.services = {"chat": standin_service()}
    project.apply()
    before = container_id(host)
    project.services["chat"]["image"] = {"git": repo.url}

    result = project.apply(code=1, door="pyinfra")

    assert "| error: no compiler" in result.stderr
    assert "no compiler" in host.read(result.stderr.partition("The whole log is ")[2].partition(".\n")[0])
    assert container_id(host) == before


def test_a_pulled_tag_is_pinned_to_its_digest_and_env_beats_the_images_own(lab, project, new_host):
    host = new_host(images=False)
    image = lab.registry.push_standin("lab/pulled:latest", {"EDITION": "first", "MINE": "image"})
    project.use(host)
    project.services = {"chat": {"engine": "custom", "image": {"pull": image}, "port": 8080, "env": {"MINE": "config"}}}
    project.hostler("lock")
    lab.registry.push_standin("lab/pulled:latest", {"EDITION": "second"})

    project.apply()

    env = standin(host, 8080)["env"]
    assert (env["EDITION"], env["MINE"]) == ("first", "config")


@pytest.mark.long
def test_false_is_the_negative_flag_only_if_the_engine_has_one(project, new_host):
    host = new_host()
    project.use(host)
    project.services = {"chat": standin_service(args={"mmap": False, "trust-remote-code": False, "jinja": True})}
    project.apply()
    assert standin(host)["argv"][-3:] == ["8000", "--no-mmap", "--jinja"]


def test_a_missing_local_image_is_named(project, new_host):
    project.use(new_host(images=False))
    project.services = {"chat": standin_service()}
    assert "op has no image localhost/standin:1" in project.apply(code=1).stderr
