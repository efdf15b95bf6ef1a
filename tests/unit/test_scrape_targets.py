"""What `endpoints --format prometheus` lists."""

import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from hostler.cli import main
from hostler.config.project import Member
from hostler.run.fleet.fleet import Fleet
from hostler.run.fleet.selection import Selection
from unit_support import write

IMAGE = {"image": {"local": "engine"}, "listen": "0.0.0.0"}
LLAMA, VLLM, SGLANG, LUCEBOX = (
    {"engine": engine, "model": {"path": "/m.gguf"}, **IMAGE} for engine in ("llamacpp", "vllm", "sglang", "lucebox")
)
CUSTOM = {"engine": "custom", "command": ["serve"], **IMAGE}
ROUTER = {**LLAMA, "model": None, "args": {"models-dir": "/models"}}
KEY = {"api_key": {"env": "KEY"}}


@pytest.fixture
def listed(tmp_path, monkeypatch):
    """Gives the labels of each target with its `address`, for the hosts a and b."""
    monkeypatch.setenv("KEY", "the-secret")

    def session(scope, **how):
        members = {name: Member(name) for name in "ab"}
        selection = Selection(tmp_path, list(members.values()), inventory=members)
        fleet = Fleet(selection, lambda name: SimpleNamespace(host_name={"a": "192.0.2.1", "b": "2001:db8::2"}[name]))
        return SimpleNamespace(fleet=fleet, hosts=list(fleet.hosts.values()))

    def run(service, **settings):
        write(tmp_path, {"group_data/all.yaml": json.dumps({"services": {"chat": service}, **settings})})
        result = CliRunner().invoke(main, ["endpoints", "hosts.py", "--format", "prometheus"])
        assert result.exit_code == 0 and "the-secret" not in result.output, result.output
        run.warning = result.stderr
        return [{"address": each["targets"][0], **each["labels"]} for each in json.loads(result.stdout)]

    monkeypatch.setattr("hostler.cli.scope.Scope.session", session)
    return run


def test_a_server(listed):
    assert listed({**LLAMA, **KEY, "served_name": ["org/it's #1", "second"]})[1] == {
        "address": "[2001:db8::2]:8000",
        "host": "b",
        "service": "chat",
        "model": "org/it's #1",
        "engine_name": "llamacpp",
        "__meta_hostler_role": "server",
        "__meta_hostler_metrics": "yes",
        "__meta_hostler_key": "KEY",
        "__meta_hostler_reach": "network",
    }
    assert listed.warning == ""


@pytest.mark.parametrize(
    ("service", "name"),
    [
        (LLAMA, None),
        ({**VLLM, **KEY}, None),
        ({**SGLANG, **KEY}, None),
        ({**LLAMA, "api_key": [{"file": "chat.key"}, {"env": "KEY"}]}, "chat.key"),
        ({**LLAMA, "api_key": {"command": "echo the-secret"}}, "chat"),
        ({**LLAMA, "secrets": {"LLAMA_API_KEY": {"env": "KEY"}}}, "KEY"),
        ({**LLAMA, "args": {"api-key-file": "/keys"}}, "chat"),
        ({**CUSTOM, **KEY, "args": {"metrics": True}}, "KEY"),
    ],
)
def test_the_key_that_a_scrape_needs(listed, service, name):
    assert listed(service)[0].get("__meta_hostler_key") == name


@pytest.mark.parametrize(
    ("service", "has"),
    [
        (VLLM, "yes"),
        (SGLANG, "yes"),
        (LUCEBOX, "no"),
        (ROUTER, "no"),
        (CUSTOM, "unknown"),
        ({**CUSTOM, "command": ["vllm", "serve"]}, "yes"),
        ({**CUSTOM, "command": ["llama-server", "--metrics"]}, "yes"),
        ({**CUSTOM, "command": ["llama-server", "--metrics", "--models-dir", "/m"]}, "unknown"),
        ({**LLAMA, "args": {"sleep-idle-seconds": 600}}, "wakes"),
        ({**LLAMA, "args": {"sleep-idle-seconds": -1}}, "yes"),
        ({**LLAMA, "args": {"metrics": False}}, "no"),
        ({**LLAMA, "env": {"LLAMA_ARG_ENDPOINT_METRICS": 0}}, "no"),
        ({**SGLANG, "args": {"enable-metrics": False}}, "no"),
    ],
)
def test_whether_it_has_metrics(listed, service, has):
    assert listed(service)[0]["__meta_hostler_metrics"] == has


def test_a_router_is_asked_about_each_model_and_loads_none(listed):
    found = [each for each in listed({**ROUTER, "served_name": ["x", "y"]}) if each["host"] == "a"]
    assert [(each["model"], each["__param_model"], each["__param_autoload"]) for each in found] == [
        ("x", "x", "false"),
        ("y", "y", "false"),
    ]


def test_loopback_says_whose_it_is(listed):
    found = listed({**VLLM, "listen": "127.0.0.1"}, gateway={})
    assert [each["__meta_hostler_reach"] for each in found] == ["loopback:a", "loopback:b"] * 2
    assert "chat on a, chat on b, gateway on a, gateway on b" in listed.warning
    assert {"service": "gateway", "host": "b", "gateway": "b", "__scheme__": "http"}.items() <= found[3].items()


def test_only_the_head_of_a_group_and_only_what_runs(listed):
    assert [each["host"] for each in listed({**VLLM, "nodes": ["b", "a"]})] == ["b"]
    assert listed({**VLLM, "state": "stopped"}) == []


def test_a_page_is_listed_only_if_it_is_metrics(listed):
    exporter = listed({**CUSTOM, "smoke": {"kind": "http", "path": "/gpu/metrics"}})[0]
    assert (exporter["__meta_hostler_role"], exporter["__metrics_path__"]) == ("exporter", "/gpu/metrics")
    assert "model" not in exporter and listed({**CUSTOM, "smoke": {"kind": "http"}}) == []
