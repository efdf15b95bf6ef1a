"""A service with several names in the API, or several keys."""

import json
import os
import subprocess
import sys
from unittest import mock

import pytest

from hostler.agent.runtime import rotation
from hostler.config import editor_schema
from hostler.config.problems import BadConfig
from hostler.release import naming
from hostler.run.fleet import endpoints
from hostler.run.fleet.secret_sources import Resolver
from hostler.run.report import invitation
from hostler.shared import key_lists
from hostler.shared.concealing import conceal
from hostler.views.endpoints import FORMATS
from unit_support import adopting, case, complaints, config, plans, service_yaml, verdicts, wanted, write

LLAMA = {"engine": "llamacpp", "model": "{path: /m.gguf}"}
TWO_KEYS = "[{env: A}, {env: B}]"
SERVICE = {"image": {"pull": "docker.io/org/engine:1"}, "model": {"path": "/m.gguf"}, "engine": "llamacpp"}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"served_name": "[new, old]"}, "--served-model-name new old --host"),
        ({**LLAMA, "served_name": "[new, old]"}, "--alias new,old --host"),
        ({**LLAMA, "served_name": "'new, old'"}, "--alias new,old --host"),
        ({"engine": "custom", "command": "[serve, '{name}']", "served_name": "[new, old]"}, "serve new"),
    ],
)
def test_the_engine_and_the_smoke_check_get_every_name(tmp_path, keys, words):
    made = wanted(tmp_path, service_yaml(**keys))
    assert words in " ".join(made.command.argv)
    assert (made.release["checks"]["model"], made.release["checks"]["other_names"]) == ("new", ["old"])


@pytest.mark.parametrize("engine", [{}, LLAMA])
def test_a_list_of_one_is_its_item(tmp_path, engine):
    secrets = {"VLLM_API_KEY" if not engine else "LLAMA_API_KEY": "key"}
    plain = wanted(tmp_path, service_yaml(**engine, served_name="a", api_key="{env: A}"), secrets=secrets).release
    listed = wanted(tmp_path, service_yaml(**engine, served_name="[a]", api_key="[{env: A}]"), secrets=secrets).release
    assert listed == plain and not {"other_names", "key_list"} & plain["checks"].keys()


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"served_name": "[]"}, "served_name: is an empty list"),
        ({"served_name": "[a, a]"}, "served_name: has the same entry twice"),
        ({"served_name": "[a, [b]]"}, "served_name"),
        ({"engine": "sglang", "served_name": "[a, b]"}, "sglang has one name"),
        ({**LLAMA, "engine": "lucebox", "served_name": "[a, b]"}, "lucebox has one name"),
        ({"engine": "sglang", "api_key": TWO_KEYS}, "sglang takes one key"),
        ({"engine": "custom", "api_key": TWO_KEYS}, "custom takes one key"),
        ({"api_key": "[{env: A}, hunter2]"}, "must not hold the secret itself"),
        ({"api_key": "{evn: A}"}, "api_key.evn: is not a key here. Did you mean env?"),
    ],
)
def test_mistakes(tmp_path, keys, text):
    [said] = complaints(tmp_path, service_yaml(**keys))
    assert text in said and "hunter2" not in said and "[more]" not in said


def test_the_editor_takes_both_forms():
    keys = editor_schema.document()["definitions"]["Service"]["properties"]
    for name in ("served_name", "api_key"):
        one, several, _ = keys[name]["anyOf"]
        assert several == {"type": "array", "items": {"anyOf": [one]}}


def test_the_gateway_the_rotation_and_endpoints_have_every_name(tmp_path):
    site = plans.Site(tmp_path, {"chat": {**SERVICE, "served_name": ["new", "o d"]}}, settings={"gateway": {}})
    [replica] = site.status("gateway")["release"]["gateway"]["routing"]["replicas"]
    assert replica["models"] == ["new", "o d"]
    with (
        mock.patch.object(rotation.deployed, "records", return_value={"chat": site.status()["record"]}),
        mock.patch.object(rotation.deployed, "current_release", return_value=site.status()["release"]),
    ):
        assert rotation._listing() == "chat,127.0.0.1,8000,new,o%20d\n"
    fleet = site.fleet()
    listed = json.loads(FORMATS["json"](endpoints.of_servers(fleet, fleet.hosts["alpha"]), []))
    assert list(listed["models"]) == ["new", "o d"]


def test_a_gateway_needs_the_names_of_a_routers_models(tmp_path):
    router = {**SERVICE, "model": None, "args": {"models-dir": "/m"}}
    with pytest.raises(BadConfig, match="served_name: is missing"):
        plans.Site(tmp_path, {"chat": router}, settings={"gateway": {}})


@pytest.mark.parametrize(("before", "after"), [("a", ["a", "b"]), (["a", "b"], "a")])
def test_a_name_that_only_the_gateway_and_the_check_know_restarts_nothing(tmp_path, before, after):
    site = plans.Site(tmp_path, {"chat": {**SERVICE, "engine": "custom", "command": ["s"], "served_name": before}})
    site.services["chat"]["served_name"] = after
    assert (plans.kinds(site.plan()), plans.work(site.plan())) == ({"settings-changed"}, {"recheck"})


def test_a_rename_that_keeps_the_old_name_too_loses_no_client(tmp_path):
    site = plans.Site(tmp_path, {"old": SERVICE})
    site.services = {"new": {**SERVICE, "renamed_from": "old"}}
    [warning] = [each.detail for each in site.plan().findings if str(each.kind) == "served-name-changes"]
    assert "`served_name: [new, old]`" in warning
    site.services["new"]["served_name"] = ["new", "old"]
    assert "served-name-changes" not in plans.kinds(site.plan())


def resolved(root, **keys):
    service = config(root, service_yaml(**keys)).services["chat"]
    resolver = Resolver(root)
    return resolver.of(service), list(resolver.problems(service))


@pytest.mark.parametrize(
    ("keys", "value", "sent"),
    [
        ({"api_key": "{env: A}"}, "one,two", "one,two"),
        ({"api_key": TWO_KEYS}, '"one,two","th""ree"', "one,two"),
        ({**LLAMA, "api_key": "{env: A}"}, "one,two", "one"),
        ({**LLAMA, "secrets": "{LLAMA_API_KEY: {env: A}}"}, "one,two", "one"),
        ({**LLAMA, "api_key": TWO_KEYS}, 'one,two,"th""ree"', "one"),
        ({"engine": "custom", "command": "[s]", "api_key": "{env: A}"}, "one,two", "one,two"),
    ],
)
def test_what_the_engine_gets_and_what_is_sent_to_it(tmp_path, monkeypatch, keys, value, sent):
    monkeypatch.setenv("A", "one,two")
    monkeypatch.setenv("B", 'th"ree')
    secrets, problems = resolved(tmp_path, **keys)
    assert (list(secrets.values()), problems) == ([value], [])
    release = wanted(tmp_path, service_yaml(**keys), secrets=secrets).release
    assert key_lists.to_send(value, release["checks"]) == sent
    assert "one,two" not in json.dumps(release)


@pytest.mark.parametrize(
    ("keys", "value", "key", "text"),
    [
        ({"api_key": TWO_KEYS}, "fine", ("api_key", 1), "B is not set"),
        ({**LLAMA, "api_key": "{env: A}"}, ",", ("api_key",), "leave the server open"),
        ({**LLAMA, "api_key": "{env: A}"}, "one, two", ("api_key",), "no space at its ends"),
        ({**LLAMA, "api_key": "{env: A}"}, "one\ntwo", ("api_key",), "HTTP header"),
    ],
)
def test_a_bad_key_is_named(tmp_path, monkeypatch, keys, value, key, text):
    monkeypatch.setenv("A", value)
    monkeypatch.delenv("B", raising=False)
    [(found, problem)] = resolved(tmp_path, **keys)[1]
    assert found == key and text in problem


def test_a_list_of_keys_that_cannot_be_read_is_no_drift(tmp_path, monkeypatch):
    monkeypatch.setenv("A", "one,two")
    site = plans.Site(tmp_path, {"chat": {**SERVICE, "api_key": {"env": "A"}}})
    monkeypatch.delenv("A")
    assert plans.kinds(site.plan()) == {"secret-unverified"}
    assert site.plan().services["chat"].wanted.release == site.status()["release"]


@pytest.mark.parametrize(
    "api_key", [{"command": "echo >>runs; echo one,two"}, [{"command": "echo >>runs; echo one"}, {"env": "HOME"}]]
)
def test_a_gateway_gets_one_key_and_its_command_runs_once(tmp_path, api_key):
    site = plans.Site(tmp_path, {"chat": {**SERVICE, "api_key": api_key}}, settings={"gateway": {}})
    (tmp_path / "runs").unlink()
    fleet = site.fleet(applying=True)
    host = fleet.hosts["alpha"]
    assert list(fleet.secrets.of(host.gateway).values()) == ["one"]
    assert (tmp_path / "runs").read_text() == "\n"
    assert len(set(endpoints.of_servers(fleet, host))) == 1


@pytest.mark.parametrize(("value", "shown"), [("one", "$A"), ("one,two", "$KEY")])
def test_the_closing_lines_name_only_a_variable_that_can_be_sent(tmp_path, monkeypatch, value, shown):
    monkeypatch.setenv("A", value)
    fleet = plans.Site(tmp_path, {"chat": {**SERVICE, "api_key": {"env": "A"}}}).fleet()
    [server] = endpoints.of_servers(fleet, fleet.hosts["alpha"])
    assert f'Bearer {shown}"' in invitation.curl_line(server, "chat", "chat")


def test_each_key_of_a_list_is_concealed():
    hidden = key_lists.join(["first-key", "second,key"])
    assert conceal("took first-key, refused second,key", [hidden]) == "took [secret], refused [secret]"


# Stands in for vLLM's script, with its way to parse and to log.
VLLM = """
import argparse, json, logging
parser = argparse.ArgumentParser()
serve = parser.add_subparsers().add_parser("serve")
serve.add_argument("--api-key", nargs="+")
parsed, rest = parser.parse_known_args()
logging.warning("non-default args: %s", vars(parsed))
print(json.dumps([parsed.api_key, rest, open("/proc/self/cmdline").read()]))
"""


def test_vllm_gets_its_keys_in_no_command_line_and_logs_none(tmp_path):
    keys = ["--first-key", "second,'key"]
    release = wanted(tmp_path, service_yaml(api_key=TWO_KEYS)).release
    write(tmp_path, {"bin/vllm": VLLM, "start.sh": release["entrypoint"].encode()})
    (tmp_path / "bin/vllm").chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:{os.path.dirname(sys.executable)}", "VLLM_API_KEY": key_lists.join(keys)}
    done = subprocess.run(
        ["/bin/sh", tmp_path / "start.sh"],
        env={**env, "HOSTLER_MODEL": "/"},
        capture_output=True,
        text=True,
        check=True,
    )
    taken, rest, command_line = json.loads(done.stdout)
    assert taken == keys and rest[:3] == ["/", "--served-model-name", "chat"]
    assert "[secret]" in done.stderr and not any(key in command_line + done.stderr for key in keys)


def test_the_text_that_starts_vllm_stays_as_released(tmp_path):
    """If this fails, an upgrade restarts each vLLM with several keys. Keep the old text for earlier dialects."""
    launcher = wanted(tmp_path, service_yaml(api_key=TWO_KEYS), dialect=5).command.launcher
    assert naming.digest(launcher) == "f502a0d0750d"


def test_adopting_keeps_every_name_and_key(tmp_path):
    unit = """\
    [Container]
    Image=docker.io/vllm/vllm-openai:latest
    PublishPort=8000:8000
    Exec=--model acme/big --served-model-name big old-big --api-key sk-first-1234 sk-second-1234
    """
    found = adopting.adopt(tmp_path, unit)
    keys = [{"env": "CHAT_API_KEY"}, {"env": "CHAT_API_KEY_2"}]
    assert found.picked("served_name", "api_key") == (["big", "old-big"], keys)
    assert found.leftovers == "" and "sk-" not in found.text + found.doubts


@pytest.mark.parametrize(
    ("keys", "is_said"),
    [
        ({}, True),
        ({"api_key": "null", "env": "{VLLM_API_KEY: k}"}, True),
        ({"engine": "custom", "command": "[/opt/bin/vllm, serve]"}, True),
        ({"listen": "127.0.0.1"}, False),
        ({"api_key": "null"}, False),
        ({"ignore": "[open-routes]"}, False),
        (LLAMA, False),
        ({"engine": "custom", "command": "[serve]"}, False),
    ],
)
def test_preflight_says_when_a_key_leaves_inference_open(tmp_path, keys, is_said):
    text = service_yaml(**{"listen": "0.0.0.0", "api_key": "{env: A}", **keys})
    assert ("/invocations" in verdicts(case(tmp_path, text), "warn").get("open-routes", "")) == is_said
