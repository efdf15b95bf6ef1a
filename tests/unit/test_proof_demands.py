"""What a config implies, and when an unmet proof fails a change."""

import pytest

from hostler.shared.proof_terms import MEANINGS
from unit_support import amd, plans, releases, snapshots
from unit_support.stand_in_hosts import Project, service

LLAMACPP = "engine: llamacpp, image: {pull: docker.io/a/b:1}, model: {hub: a/m, file: model.gguf}"
VLLM = "engine: vllm, image: {pull: docker.io/a/b:1}, model: {hub: a/m}"
CUSTOM = "engine: custom, image: {pull: docker.io/a/b:1}"
HAS_TOOLS, NO_TOOLS = {"tools": "works"}, {"tools": "lacking"}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (LLAMACPP, "gpu"),
        (f"{LLAMACPP}, gpus: none, args: {{jinja: true}}", ""),
        (f"{LLAMACPP}, args: {{-ngl: 0}}", ""),
        (f"{LLAMACPP}, args: {{n_gpu_layers: 20}}", "gpu"),
        (f"{LLAMACPP}, env: {{LLAMA_ARG_DEVICE: none}}", ""),
        (f"{LLAMACPP}, api_key: {{env: K}}", "gpu key"),
        (f"{LLAMACPP}, draft: {{hub: a/d, file: model.gguf}}", "gpu draft"),
        (f"{LLAMACPP}, args: {{mmproj: /p.gguf}}", "gpu vision"),
        (f"{LLAMACPP}, args: {{embeddings: true, mmproj: /p.gguf}}", "gpu context"),
        (f"{VLLM}, args: {{enable-auto-tool-choice: true, tool-call-parser: hermes}}", "gpu tools"),
        (f"{VLLM}, args: {{enable-auto-tool-choice: false}}", "gpu"),
        (f"{CUSTOM}, command: [llama-server, -m, /m, -md, /d, -ngl, 0, --mmproj=/p]", "draft vision"),
        (f"{CUSTOM}, api_key: {{env: K}}, smoke: {{kind: http}}", ""),
    ],
)
def test_what_a_config_implies(tmp_path, keys, expected):
    secrets = {"LLAMA_API_KEY": "k", "API_KEY": "k"} if "api_key" in keys else {}
    host = snapshots.snapshot(gpus=[amd(0)])
    implied = releases.wanted(tmp_path, f"services: {{chat: {{{keys}}}}}", host, secrets=secrets).release["implied"]
    assert implied["abilities"] == expected.split()
    assert implied["fixes"].keys() == MEANINGS.keys()


def test_a_release_from_before_the_proofs_is_no_drift_until_smoke_asks_for_one(tmp_path):
    host = plans.deployed(tmp_path, plans.local_yaml(chat="port: 8000"))
    del host["services"]["chat"]["release"]["implied"]
    assert not plans.plan(tmp_path, plans.local_yaml(chat="ignore: [proof-gpu]"), host).drifts
    for asked in ("require: [tools]", "context: 8192"):
        plan = plans.plan(tmp_path, plans.local_yaml(chat=f"smoke: {{{asked}}}"), host).services["chat"]
        assert plan.recheck and plan.switches and not plan.starts


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    return Project(tmp_path_factory, monkeypatch)


def test_an_unmet_proof_brings_the_old_server_back_and_can_be_waived(project):
    project.apply(chat=service("v1"))
    project.host.abilities["v2"] = {"vision": "lacking"}
    output = project.apply(chat=service("v2", args={"mmproj": "/p"}), code=1)
    assert "with its projector. [proof-vision] To accept that, set `ignore: [proof-vision]`." in output
    assert project.host.serving == {"chat": "v1"}
    assert "images: no" in project.apply(chat=service("v2", args={"mmproj": "/p"}, ignore=["proof-vision"]))


@pytest.mark.parametrize(
    ("waiver", "smoke"),
    [("proof-context", {"context": 64}), ("proof-key", {"require": "key"}), ("proof-draft", {"require": "draft"})],
)
def test_a_waiver_lets_only_its_own_proof_go(project, waiver, smoke):
    project.host.abilities["v1"] = dict.fromkeys(["context", "key", "draft"], "lacking")
    assert f"[{waiver}]" in project.apply(chat=service("v1", smoke=smoke, ignore="proof-gpu"), code=1)
    project.apply(chat=service("v1", smoke=smoke, ignore=waiver))


def test_a_doubt_fails_only_what_smoke_asks_for(project):
    project.host.abilities["v1"] = {"vision": "unknown"}
    project.apply(chat=service("v1", smoke={"require": "vision"}), code=1)
    assert "not proved: vision" in project.apply(chat=service("v1", args={"mmproj": "/p"}))


def test_asking_more_of_a_running_server_restarts_nothing(project):
    project.host.abilities["v1"] = NO_TOOLS
    project.apply(chat=service("v1"))
    assert "[proof-tools]" in project.apply(chat=service("v1", smoke={"require": ["tools"]}), code=1)
    assert project.host.events == ["prove chat v1"]
    project.apply(chat=service("v1", smoke={"require": ["vision"]}))
    assert "smoke.require: [vision] -> (unset)" in project.apply(chat=service("v1"))


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_new_engine_must_not_lose_an_ability(project, is_recorded):
    project.host.abilities |= {"v1": HAS_TOOLS, "v2": NO_TOOLS}
    project.apply(chat=service("v1"))
    if not is_recorded:
        project.host.edit_record(lambda record: record["proof"]["figures"].pop("abilities"))
    assert "The same model had `tools` on the previous engine." in project.apply(chat=service("v2"), code=1)
    assert project.host.serving == {"chat": "v1"}
    project.apply(chat=service("v2", ignore=["proof-tools"]))


def test_another_model_need_not_keep_an_ability(project):
    project.host.abilities |= {"v1": HAS_TOOLS, "v2": NO_TOOLS}
    project.apply(chat=service("v1", served_name="one"))
    assert "proof-tools" not in project.apply(chat=service("v2", served_name="another"))


def test_an_ability_that_the_config_takes_away_may_go(project):
    project.host.abilities["v2"] = {"vision": "lacking"}
    project.apply(chat=service("v1", args={"mmproj": "/p"}))
    assert "proof-vision" not in project.apply(chat=service("v2"))


def test_a_loss_on_the_same_engine_is_a_note(project):
    project.host.abilities["v1"] = HAS_TOOLS
    project.apply(chat=service("v1"))
    project.host.abilities["v1"] = NO_TOOLS
    assert "had `tools` in the previous release" in project.apply(chat=service("v1", env={"JINJA": "0"}))


def test_no_proof_stands_in_the_way_of_a_rollback_a_restart_or_a_healing(project):
    keys = {"args": {"mmproj": "/p"}}
    project.apply(chat=service("v1", **keys))
    project.apply(chat=service("v2", **keys))
    project.host.abilities["v1"] = {"vision": "lacking"}
    assert "[proof-vision]" in project.run("rollback")
    project.host.kill("chat")
    assert "[proof-vision]" in project.apply(chat=service("v1", **keys))
    assert "[proof-vision]" in project.run("restart")
    assert project.host.serving == {"chat": "v1"}


def test_a_server_with_no_model_is_deployed_and_is_no_endpoint(project):
    page = service("v1", port=9100, smoke={"kind": "http", "path": "/metrics"})
    output = project.apply(exporter=page, ears=service("v2", smoke={"kind": "transcription"}))
    assert project.host.serving == {"exporter": "v1", "ears": "v2"}
    assert ":8000/v1/audio/transcriptions --form-string model=ears" in output and ":9100/v1" not in output


def test_the_closing_lines_name_the_model_that_answered(project):
    project.host.listed["v1"] = "smollm2:latest"
    for _ in ("a switch", "no change"):
        assert "Model: smollm2:latest" in project.apply(chat=service("v1"))


@pytest.mark.parametrize(("is_recorded", "surveys"), [(True, 1), (False, 0)])
def test_a_deep_check_spares_a_server_that_has_no_proof_to_lose(project, monkeypatch, is_recorded, surveys):
    project.apply(chat=service("v1"))
    if not is_recorded:
        project.host.edit_record(lambda record: record["proof"]["figures"].pop("abilities"))
    asked = []
    monkeypatch.setattr("hostler.run.fleet.proofs.of_running", lambda *words: asked.append(words))
    project.apply("--deep", chat=service("v1"))
    assert len(asked) == surveys
