"""`hostler prune`."""

import hashlib

import pytest

from driving import answer, standin, standin_service, wait_until
from lab.standin import weights

STORE = ".local/share/hostler"


def counts(host):
    listings = [
        f"ls {STORE}/releases/chat",
        f"ls {STORE}/blobs/sha256-*",
        "podman images -q 'localhost/hostler/*'",
        f"ls -d {STORE}/sources/*.git",
    ]
    return [len(host.run(listing, check=False).stdout.split()) for listing in listings]


@pytest.mark.long
def test_prune_keeps_what_a_rollback_needs_and_nothing_of_anyone_elses(lab, project, new_host):
    host = new_host()
    project.use(host)
    models = [weights.gguf(name=str(number), size=1 << 20) for number in range(4)]
    host.write("mine/0.gguf", models[0])
    for number, model in enumerate(models):
        repo = lab.git.repo(f"lab/pruned-{number // 2}")
        commit = repo.commit({**lab.standin.source("custom"), "VERSION": f"{number}\n"})
        source = {
            "url": lab.web.serve(f"{number}.gguf", model),
            "sha256": hashlib.sha256(model).hexdigest(),
            "reuse": "~/mine",
        }
        image = {"git": repo.url, "ref": commit} if number else {"local": "localhost/standin:1"}
        project.services = {"chat": standin_service(image=image, model=source)}
        project.apply()
    host.run(f"echo mine > $(echo {STORE}/files/1-*)/note; echo mine > {STORE}/blobs/note")
    assert counts(host) == [4, 4, 4, 2]

    assert project.hostler("prune", "--dry").stdout.count("this rollback is lost") == 1
    project.hostler("prune", code=2)
    assert counts(host) == [4, 4, 4, 2]
    project.hostler("prune", "-y")
    assert counts(host) == [3, 3, 3, 2]
    project.hostler("prune", "--keep", "1", "-y")
    assert counts(host) == [2, 2, 2, 1]

    host.run(
        f"cat {STORE}/files/1-*/note {STORE}/blobs/note mine/0.gguf >/dev/null; podman image exists localhost/standin:1"
    )
    assert project.hostler("prune", "--keep", "1", "-y").stdout == "Nothing to prune.\n"
    project.check()
    host.block(lab.address)
    project.hostler("rollback", "-y")
    assert project.hostler("prune", "--keep", "0", "-y").stdout == "Nothing to prune.\n"  # The config wants it.
    engine = standin(host)
    assert (engine["source"]["VERSION"], list(engine["files"].values())) == (
        "2\n",
        [hashlib.sha256(models[2]).hexdigest()],
    )


@pytest.mark.long
def test_a_stopped_service_keeps_its_weights_and_an_absent_one_does_not(project, new_host):
    host = new_host()
    project.use(host)
    project.write("m.gguf", weights.gguf())
    project.services = {"chat": standin_service(model={"upload": "m.gguf"}, state="stopped")}
    project.apply()
    assert project.hostler("prune", "--keep", "0", "-y").stdout == "Nothing to prune.\n"
    project.services = {"chat": {"state": "absent"}}
    project.apply()
    project.hostler("prune", "-y")
    assert counts(host) == [0, 0, 0, 0]


@pytest.mark.long
def test_prune_beside_a_running_apply(lab, project, new_host):
    host = new_host()
    project.use(host)
    project.services = {"chat": standin_service()}
    project.apply()
    origin = lab.origin(weights.gguf(size=32 << 20), stall_at=16 << 20)
    project.write("draft.gguf", weights.gguf())
    project.services = {"chat": standin_service(model=origin.source, draft={"upload": "draft.gguf"})}
    running = project.start_apply()
    wait_until(lambda: origin.is_stalled and host.run(f"ls {STORE}/files/draft*/*", check=False).stdout)

    project.services = {"chat": standin_service()}
    pruned = project.hostler("prune", "--keep", "0", "-y")
    assert pruned.stdout == "Nothing to prune.\n" and "an apply that is running here" in pruned.stderr

    origin.resume()
    running.finish(0)
    assert answer(host) and len(standin(host)["files"]) == 2


STAGED = """\
FROM localhost/standin:1 AS compile
RUN cat /proc/sys/kernel/random/uuid > /cached
COPY VERSION /compiled
FROM localhost/standin:1
COPY --from=compile /cached /compiled /
"""


@pytest.mark.long
def test_a_builds_earlier_stages_go_with_its_image(lab, project, new_host):
    host = new_host()
    host.run("mkdir mine; printf 'FROM localhost/standin:1\\nRUN touch /a\\n' > mine/Containerfile; podman build mine")
    repo = lab.git.repo("lab/staged")
    project.use(host)
    cached = []

    def build(version):
        commit = repo.commit({"Containerfile": STAGED, "VERSION": version})
        project.services = {"chat": standin_service(image={"git": repo.url, "ref": commit})}
        project.apply()
        cached.append(host.run("podman exec chat cat /cached").stdout)

    def untagged():
        return len(host.run("podman images -q --filter dangling=true").stdout.split())

    build("1")
    build("2")
    assert untagged() == 3
    assert project.hostler("prune", "--keep", "0", "-y").stdout.count("build stage") == 1
    assert untagged() == 2
    build("3")
    assert len(set(cached)) == 1


@pytest.mark.long
def test_a_builder_keeps_the_image_of_a_run_that_was_cut_off(lab, project, new_host):
    _, builder = new_host("gpu1"), new_host("smithy")
    project.use("gpu1", builder)
    repo = lab.git.repo("lab/claimed")
    repo.commit({**lab.standin.source("custom"), "build.sh": "sleep 902 || true\n"})
    project.write(
        "group_data/gpu1.yaml", f"builder: smithy\nservices: {{chat: {standin_service(image={'git': repo.url})!r}}}"
    )
    project.write("group_data/smithy.yaml", "services: {old: {state: absent}}")
    running = project.start_apply("--limit", "gpu1")
    sleeper = wait_until(lambda: builder.run("pgrep -xf 'sleep 902'", check=False).stdout.strip())
    running.kill()
    builder.run(f"kill {sleeper}", "root")
    wait_until(lambda: not builder.run("systemctl --user list-units -q 'hostler-image-*'").stdout)

    assert project.hostler("prune", "--limit", "smithy", "-y").stdout == "Nothing to prune.\n"
    assert "] building:" not in project.apply("--limit", "gpu1").stderr
    assert "localhost/hostler/claimed" in project.hostler("prune", "--limit", "smithy", "--dry").stdout
