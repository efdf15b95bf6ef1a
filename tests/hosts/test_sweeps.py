"""`hostler try` on lab hosts, with the stand-in engine."""

import shlex
import subprocess

import pytest
import yaml

from driving import container_id, edition, serving, standin, standin_service
from driving.gateways import CLIENT_KEY, declare, gateway, replica
from driving.project import BIN, INVENTORY
from driving.streams import Streams, from_standin
from lab.git import git_environment
from lab.standin import weights

pytestmark = pytest.mark.long
# Or a rootless start waits 90 s for a network target that the lab never reaches.
NO_WAIT = "[Quadlet]\nDefaultDependencies=false\n"
QUICK = ["--service", "chat", "--seconds", "2", "-y"]


def sweep(project, *words, **expected):
    return project.hostler("try", *QUICK, *words, **expected)


def results(done):
    return [trial["result"] for trial in done.json["trials"]]


def test_refs_and_model_files_are_prepared_while_it_serves_and_nothing_is_pinned(lab, project, new_host):
    project.use(host := new_host())
    repo, source = lab.git.repo("lab/swept"), lab.standin.source("llamacpp")
    repo.commit(source)
    repo.commit({**source, "VERSION": "next\n"}, "next")
    repo.commit({**source, "build.sh": "echo no such header; false\n"}, "broken")
    lab.hub.publish("lab/swept", {"a.gguf": weights.gguf(), "b.gguf": weights.gguf() + b"\0"})
    image, model = {"git": repo.url, "ref": "main"}, {"hub": "lab/swept", "file": "a.gguf"}
    project.services = {"chat": {"engine": "llamacpp", "image": image, "model": model}}
    project.apply()
    lock, before = (project.folder / "hostler.lock").read_bytes(), container_id(host)

    refused = sweep(project, "--vary", "image.ref=broken,main", "--vary", "args.no-such-flag=1", "--json", code=125)
    assert results(refused) == ["refused"] * 2 and container_id(host) == before
    assert "has no flag --no-such-flag" in refused.json["trials"][1]["error"]

    done = sweep(project, "--vary", "image.ref=main,next,broken,gone", "--vary", "model.file=b.gguf", "--json")
    assert results(done) == ["measured", "measured", "refused", "refused"]
    assert "no such header" in " ".join(done.json["trials"][2]["log"])
    assert done.stderr.rindex("building:") < done.stderr.index("stopping chat")
    assert (project.folder / "hostler.lock").read_bytes() == lock and project.kinds() == set()

    assert f"next at {repo.tip('next')[:12]}" in done.json["trials"][1]["origins"][0]

    def images():
        return host.run("podman images --format '{{.Repository}}'").stdout.count("swept")

    assert images() == 2
    project.hostler("prune", "-y")
    assert images() == 1 and project.kinds() == set()


def test_a_crash_is_a_row_with_its_cause_and_the_winners_yaml_applies(project, new_host):
    project.use(host := new_host(user="root"))
    project.env["CHAT_KEY"] = "the-engines-own-key"
    env = {"STANDIN_TOKEN_SECONDS": "0.03", "STANDIN_CRASH_LINE": "cudaMalloc failed for {API_KEY}"}
    project.services = {"chat": edition("declared", env=env, watchdog={"every": 5}, api_key={"env": "CHAT_KEY"})}
    project.apply()

    vary = ["--vary", 'env.STANDIN_FAULT=crash,""', "--vary", "env.STANDIN_TOKEN_SECONDS=0.002"]
    done = sweep(project, *vary, "--seconds", "6", "--plot", "sweep.png")

    assert "Likely cause: the GPU ran out of memory" in done.stdout and "the-engines-own-key" not in done.text
    assert (project.folder / "sweep.png").read_bytes().startswith(b"\x89PNG")
    assert project.kinds() == set()
    project.write(f"group_data/{host.name}.yaml", winner := done.stdout.rpartition("\n\n")[2])
    assert yaml.safe_load(winner)["services"]["chat"]["env"]["STANDIN_TOKEN_SECONDS"] == 0.002
    project.apply()
    assert standin(host)["env"]["STANDIN_TOKEN_SECONDS"] == "0.002"


def test_no_client_of_the_gateway_meets_a_trial(project, new_host):
    front, back = new_host("front"), new_host("back", user="root")
    project.use(front, back)
    project.services = {"chat": replica("declared")}
    declare(project, front, gateway=gateway(project, front))
    project.apply()

    with Streams(from_standin(front.address, key=CLIENT_KEY), 4) as clients:
        # It passes its own smoke check, and every client would notice it.
        done = sweep(project, "--vary", "env.STANDIN_FAULT=wrong-answer", "--vary", "smoke.expect=Berlin", "--json")
        clients.await_more()

    clients.assert_unharmed()
    assert results(done) == ["measured"] and done.json["trials"][0]["answers_changed"] is True
    assert serving(front) == "declared" and project.kinds() == set()


def test_a_hand_written_unit_comes_back(project, new_host):
    project.use(host := new_host())
    unit = "[Container]\nImage=localhost/standin:1\nExec=standin --host 0.0.0.0 --port 8000\nPublishPort=8000:8000\n"
    host.write(
        "/home/op/.config/containers/systemd/chat.container", text := f"{unit}Environment=EDITION=mine\n{NO_WAIT}"
    )
    host.run("loginctl enable-linger op", "root")
    host.run("systemctl --user daemon-reload; systemctl --user start chat; until curl -s localhost:8000; do :; done")
    project.services = {"chat": standin_service()}

    done = sweep(project, "--vary", "env.EDITION=one", "--json")

    assert results(done) == ["measured"] and done.json["declared"]["result"] == "measured"
    assert serving(host) == "mine" and host.read("/home/op/.config/containers/systemd/chat.container") == text


def test_git_bisect_finds_the_commit_that_broke_it_past_one_that_does_not_build(lab, project, new_host, tmp_path):
    project.use(new_host())
    repo, source = lab.git.repo("lab/bisected"), lab.standin.source("custom")
    wrong = source["engine/completions.py"].replace("is Paris", "is Lyon")
    changes = [source, {"VERSION": "2"}, {"engine/completions.py": wrong}, {"build.sh": "false"}, {"build.sh": "true"}]
    commits = [repo.commit(each) for each in [*changes, {"VERSION": "3"}, {"VERSION": "4"}]]
    project.services = {"chat": standin_service(image={"git": repo.url, "ref": commits[0]})}
    project.apply()
    command = shlex.join([str(BIN / "hostler"), "try", str(project.folder / INVENTORY), *QUICK])
    script = f"""git clone -q {repo.url} clone; cd clone; git bisect start {commits[-1]} {commits[0]}
        git bisect run sh -c {shlex.quote(f"{command} --vary image.ref=$(git rev-parse HEAD)")}; git bisect log"""

    env = {**git_environment(), **project.env}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=900)

    assert f"# first bad commit: [{commits[2]}]" in done.stdout, done.stdout + done.stderr
    assert f"# skip: [{commits[3]}]" in done.stdout
    assert project.kinds() == set()
