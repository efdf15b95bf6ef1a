import pytest

from hostler.config.problems import BadConfig
from unit_support import complaints, config, load, service_yaml

CUSTOM = {"engine": "custom"}


@pytest.mark.parametrize(
    ("keys", "place", "message"),
    [
        ({"prot": 1}, "6: prot", "Did you mean port?"),
        ({"host": "a"}, "6: host", "Did you mean listen?"),
        ({"store": "/a"}, "6: store", "belongs at the top of the file"),
        ({"smoke": "{port: 1}"}, "6: smoke.port", "check its indentation"),
        ({"watchdog": "yes"}, "6: watchdog", "must be true or false, in lower case"),
        ({"watchdog": ""}, "6: watchdog", "has no value. Write true"),
        ({"watchdog": "{interval: 1m}"}, "6: watchdog.interval", "Did you mean every?"),
        ({"watchdog": "{every: 0.1s}"}, "6: watchdog.every", "1"),
        ({"watchdog": "{failures: 0}"}, "6: watchdog.failures", "greater than or equal to 1"),
        ({"notify": "{env: HOOK}"}, "6: notify", "belongs at the top of the file"),
        ({"port": "http"}, "6: port", "must be a whole number."),
        ({"port": 65536}, "6: port", "65535"),
        ({"state": "runing"}, "6: state", "Did you mean running?"),
        ({"listen": "0.0.0.0:80"}, "6: listen", "with no port"),
        ({"load_timeout": "soon"}, "6: load_timeout", "90s, 15m or 2h"),
        ({"gpus": "first"}, "6: gpus", "must be all, none, or a list"),
        ({"gpus": "[0]", "backend": "cpu"}, "7: backend", "Remove one of the two."),
        ({"engine": "vLLM"}, "3: engine", "Did you mean vllm?"),
        ({"image": "a/b"}, "4: image", "such as {pull: "),
        ({"image": "{git: a, pull: b}"}, "4: image", "and has git and pull"),
        ({"image": "{pull: a, ref: b}"}, "4: image", "ref cannot go with `pull`"),
        ({"image": "{pull: a@sha256:12ab}"}, "4: image.pull", "whole digest"),
        ({"image": "{pull: 'https://ghcr.io/a/b'}"}, "4: image.pull", "an image's name"),
        ({"image": "{git: 'https://me:pw@example.org/a'}"}, "4: image.git", "holds credentials"),
        ({"image": "{git: a, patches: [a.diff]}"}, "4: image.patches[0]", "there is no file a.diff"),
        ({"model": "{upload: ~no-such-user/m}"}, "5: model.upload", "there is no ~no-such-user/m"),
        ({"model": f"{{upload: {'m' * 300}}}"}, "5: model.upload", "there is no mmm"),
        ({"model": "{url: 'https://example.org/m'}"}, "5: model.url", "needs a `sha256`"),
        ({"model": "{hub: 'https://huggingface.co/a/b/blob/v1/m.gguf'}"}, "5: model.hub", "`file: m.gguf`"),
        ({"model": "{hub: a/b, file: ../m}"}, "5: model.file", "no `..`"),
        ({"model": "{path: models/m}"}, "5: model.path", "starts with / or ~/"),
        ({"model": "null"}, "5: model", "is missing."),
        ({"files": "{/hostler/a: {path: /a}}"}, "6: files./hostler/a", "Choose another path."),
        ({"args": "[--a]"}, "6: args", "must be a mapping"),
        ({"args": "{host: a}"}, "6: args.--host", "set `listen` instead"),
        ({"args": "{--port: 1}"}, "6: args.--port", "set `port` instead"),
        ({"args": "{model: a}"}, "6: args.--model", "set `model` instead"),
        ({"engine": "llamacpp", "args": "{m: a}"}, "6: args.-m", "set `model` instead"),
        ({**CUSTOM, "command": "[s, '--port={port}']", "args": "{port: 1}"}, "7: args.--port", "Keep one."),
        ({"args": "{a_b: 1, a-b: 2}"}, "6: args.a-b", "sets --a-b a second time"),
        ({"args": "{--a=1: true}"}, "6: args.--a=1", "value after the colon"),
        ({"args": "{ab: [[a], b]}"}, "6: args.--ab", "a list of such lists"),
        ({"args": "{max-ctx:8192}"}, "6: args", "a space after the colon"),
        ({"args": "\n      enforce-eager:"}, "7: args.enforce-eager", "Write true for a flag"),
        ({"args": "{kwargs: {thinking: False}}"}, "6: args.--kwargs", "Write false, or put it in quotes"),
        ({"env": "{CUDA_VISIBLE_DEVICES: 0,1}"}, "6: env", "quote text that has a comma"),
        ({"env": "{A=1}"}, "6: env", "write `name: value`"),
        ({"env": "\n      COLOUR: #fff"}, "7: env.COLOUR", "has no value"),
        ({"env": "{A: {env: A}}"}, "6: env.A", "Move it from `env` to `secrets`"),
        ({"api_key": "{env: sk-abc}"}, "6: api_key.env", "and not its value"),
        ({"image": "{git: 'https://github.com/a/b/tree/feat/x'}"}, "4: image.git", "`ref: feat/x`"),
        ({"image": "{git: a, branch: b}"}, "4: image.branch", "Did you mean ref?"),
        ({"environment": "{A: 1}"}, "6: environment", "Did you mean env?"),
        ({"unit": "{Container: {Secret: ''}}"}, "6: unit.Container.Secret", "would drop Hostler's own lines"),
        ({"env": "{A: 1, A: 2}"}, "6: env.A", "already set on line 6"),
        ({"env": "{A-B: 1}"}, "6: env.A-B", "not a variable name"),
        ({"env": "{IFS: 1}"}, "6: env.IFS", "keeps for itself"),
        ({"env": "{A: [1]}"}, "6: env.A", "put it in quotes"),
        ({"env": '{A: "\\0"}'}, "6: env.A", "holds a NUL"),
        ({"env": "{A: 1}", "secrets": "{A: {env: A}}"}, "6: env.A", "in `secrets` as well"),
        ({"env": "{VLLM_API_KEY: 1}", "api_key": "{env: A}"}, "6: env.VLLM_API_KEY", "what `api_key` sets"),
        ({"engine": "lucebox", "api_key": "{env: A}"}, "6: api_key", "cannot enforce a key"),
        ({"command": "[a]"}, "6: command", "is for `engine: custom`"),
        ({**CUSTOM, "model": "null", "command": "[s, '{model}']"}, "6: command", "has no `model`"),
        ({"unit": "{Container: {Image: a}}"}, "6: unit.Container.Image", "Use `image`."),
        ({"unit": "{Container: {Network: host}}"}, "6: unit.Container.Network", "Use `network: host`."),
        ({"unit": "{Containers: {A: b}}"}, "6: unit.Containers", "not a section"),
        ({"unit": '{Service: {A: "b\\nc"}}'}, "6: unit.Service.A", "must be one line"),
    ],
)
def test_a_mistake_is_named_once_with_its_line_key_and_fix(tmp_path, keys, place, message):
    [complaint] = complaints(tmp_path, service_yaml(**keys))
    assert complaint.startswith(f"group_data/all.yaml:{place.replace(' ', ' services.chat.')}")
    assert message in complaint


@pytest.mark.parametrize("name", ["../up", "a b", "-a", "a" * 64, "hostler-job", "chat.service"])
def test_unsafe_service_names(tmp_path, name):
    [complaint] = complaints(tmp_path, service_yaml(name))
    assert complaint.startswith(f"group_data/all.yaml:2: services.{name}: ")


def test_a_secret_typed_in_place_is_not_repeated(tmp_path):
    assert complaints(tmp_path, service_yaml(api_key="hunter2")) == [
        "group_data/all.yaml:6: services.chat.api_key: must not hold the secret itself. "
        "Write {env: NAME}, {file: PATH} or {command: LINE}."
    ]


def test_all_mistakes_come_at_once_each_from_the_layer_that_made_it(tmp_path):
    first = service_yaml(model="null", args="{host: a}")
    second = "stor: /a\nservices:\n  chat:\n    port: x\n"
    with pytest.raises(BadConfig) as caught:
        load(tmp_path, first, second, data={"rootful": "maybe"}, overrides=["rollout.batch=0"])
    *lines, last = caught.value.message.split("\n")
    assert (caught.value.exit_code, last) == (2, "Nothing was changed.")
    assert sorted(": ".join(line.split(": ")[:2]) for line in lines) == [
        "--data rollout.batch: rollout.batch",
        "group_data/all.yaml:5: services.chat.model",
        "group_data/all.yaml:6: services.chat.args.--host",
        "group_data/group1.yaml:1: stor",
        "group_data/group1.yaml:4: services.chat.port",
        "host data: rootful",
    ]


@pytest.mark.parametrize("pair", ["service.chat.port=1", "chat.port=1", "args.seed=1", "services.chat.env={A=1}"])
def test_data_on_the_command_line_that_would_change_nothing(tmp_path, pair):
    [complaint] = complaints(tmp_path, service_yaml(), overrides=[pair])
    assert complaint.startswith(f"--data {pair.partition('=')[0]}")


def test_a_misspelt_key_is_not_also_reported_as_missing(tmp_path):
    assert complaints(tmp_path, service_yaml().replace("model:", "modle:")) == [
        "group_data/all.yaml:5: services.chat.modle: is not a key here. Did you mean model?"
    ]


@pytest.mark.parametrize("keys", [{}, {"listen": "0.0.0.0"}])
def test_two_running_services_cannot_share_a_port(tmp_path, keys):
    [complaint] = complaints(tmp_path, service_yaml(), service_yaml("other", port=8000, **keys))
    assert complaint.startswith("group_data/group1.yaml:6: services.other.port: chat runs on port 8000 too.")


@pytest.mark.parametrize("keys", [{"state": "stopped"}, {"state": "absent", "image": "null"}, {"listen": "127.0.0.2"}])
def test_only_running_services_on_one_address_clash(tmp_path, keys):
    assert list(config(tmp_path, service_yaml(), service_yaml("other", **keys)).services) == ["chat", "other"]


def test_a_faulty_port_does_not_clash_as_the_default(tmp_path):
    assert complaints(tmp_path, service_yaml(), service_yaml("other", port="x")) == [
        "group_data/group1.yaml:6: services.other.port: must be a whole number."
    ]
