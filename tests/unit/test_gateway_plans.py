"""What a gateway serves, and what a change to that costs."""

import hashlib
import json
import subprocess
from dataclasses import replace
from unittest import mock

import pytest
import yaml

from hostler.config.problems import BadConfig
from hostler.engines.api.launch import DIALECT
from hostler.run.fleet import endpoints
from hostler.run.prepare import preparation
from hostler.run.report import headlines, invitation
from hostler.views.endpoints import FORMATS
from unit_support import plans, projects, write

CHAT = {
    "engine": "custom",
    "command": ["serve"],
    "image": {"pull": "docker.io/org/engine:1"},
    "listen": "0.0.0.0",
    "api_key": {"env": "KEY"},
}
KEYS = {"alice": {"env": "ALICE"}}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """`a` has the gateway, and both hosts have a replica."""
    monkeypatch.setenv("KEY", "first")
    monkeypatch.setenv("ALICE", "alices-key")
    declare(tmp_path, "a", gateway={"keys": KEYS})
    return plans.Site(tmp_path, {"chat": CHAT}, names="ab")


def declare(root, host, **settings):
    write(root, {f"group_data/{host}.yaml": json.dumps(settings)})


def gateway(site):
    return site.plan().services["gateway"]


def replicas(site):
    return gateway(site).wanted.release["gateway"]["routing"]["replicas"]


def complaint(site, **how):
    with pytest.raises(BadConfig) as caught:
        site.fleet(**how)
    (problem,) = caught.value.problems
    return str(problem).rpartition("group_data/")[2]


def test_its_config_is_the_same_under_a_limit(site):
    assert [(each["host"], each["address"]) for each in replicas(site)] == [("a", "127.0.0.1"), ("b", "192.0.2.2")]
    assert [host["rotation"]["listen"] for host in site.hosts.values()] == ["127.0.0.1:4019", "4019"]
    for name in "ab":
        site.limit = name
        assert [each.findings for each in site.plans().values()] == [[]]


@pytest.mark.parametrize(
    ("host", "settings", "cost"),
    [
        ("a", {"gateway": {"keys": {**KEYS, "bob": {"command": "echo b"}}}}, "reload"),
        ("a", {"gateway": {"keys": KEYS, "hold": "1m"}}, "reload"),
        ("b", {"address": "192.0.2.9"}, "reload"),
        ("b", {"services": {"chat": {"served_name": "other"}}}, "reload"),
        ("a", {"gateway": {"keys": KEYS, "port": 4001}}, "restart"),
        ("a", {"gateway": {"keys": KEYS, "tls": dict.fromkeys(["cert", "key"], KEYS["alice"])}}, "restart"),
    ],
)
def test_what_a_change_costs(site, host, settings, cost):
    declare(site.root, host, **settings)
    assert headlines.of(gateway(site)) == f"{cost} gateway"
    assert site.plan().services["chat"].findings == []
    assert len("".join(each.diff for each in gateway(site).findings).splitlines()) < 40


def test_what_only_an_engine_runs_with_leaves_it_alone(site):
    site.services["chat"] |= {"args": {"ctx": 1}, "port": 8001, "drain": "1m"}
    assert gateway(site).findings == []


def test_it_keeps_a_few_earlier_keys_and_settles(site, monkeypatch):
    for number in range(5):
        before = replicas(site)[0]["keys"]
        monkeypatch.setenv("KEY", f"key {number}")
        assert headlines.of(gateway(site)) == "reload gateway"
        site.deploy()
        assert gateway(site).findings == []
        assert len(replicas(site)[0]["keys"]) == min(len(before) + 1, 4)


def test_a_service_that_is_to_go_is_served_with_its_key_until_it_has_gone(site):
    (secret,) = (
        name for variable, name in site.status("gateway")["release"]["secrets"].items() if "ENGINE" in variable
    )
    site.services["chat"] = {"state": "absent"}
    release = gateway(site).wanted.release
    kept = [(each["is_expected"], release["secrets"][each["keys"][0]]) for each in replicas(site)]
    assert kept == [(False, secret)] * 2
    assert not site.plans()["b"].own_findings


def test_a_clients_key_leaves_the_controller_only_as_a_hash(site):
    site.host["secrets"].clear()
    fleet = site.fleet(applying=True)
    host = fleet.hosts["a"]
    host.latest_plan = site.plan()
    order = preparation.order_for(fleet, host)
    assert hashlib.sha256(b"alices-key").hexdigest() in order.secrets.values()
    assert "alices-key" not in repr(order)
    assert not any(value in json.dumps(order.switches) for value in order.secrets.values() if len(value) > 8)


def test_an_upgrade_that_words_haproxys_files_anew_is_no_drift(site):
    with (
        mock.patch("hostler.gateway.files._modules", lambda: {"main.lua": "-- Newer."}),
        mock.patch("hostler.plan.upgrades.DIALECT", DIALECT + 1),
        mock.patch("hostler.release.gateway.DIALECT", DIALECT + 1),
    ):
        assert plans.kinds(site.plan()) == {"upgrade-waiting"}


def test_an_address_that_cannot_be_told_is_asked_for_unless_the_gateway_has_one(site):
    site.addresses["b"] = ".."
    assert gateway(site).findings == []
    site.addresses["b"] = "127.0.0.1"
    (finding,) = gateway(site).findings
    assert finding.detail.endswith("SSH reaches it at 127.0.0.1. Set `address` for that host.")


def test_a_service_on_another_hosts_loopback_is_left_out_unless_it_is_named(site):
    declare(site.root, "b", services={"chat": {"listen": "127.0.0.1"}})
    assert [each["host"] for each in replicas(site)] == ["a"]
    declare(site.root, "a", gateway={"services": ["chat"]})
    assert complaint(site).startswith(
        "b.yaml:1: services.chat.listen: is 127.0.0.1, so the gateway on a cannot reach chat on b. Set `listen"
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gateway": True}, "gateway: must be a mapping. `gateway: {}` runs one"),
        ({"gateway": {"services": ["chta"]}}, "no host of the inventory has a service chta. Did you mean chat?"),
        ({"gateway": {"port": 8000}}, "gateway.port: chat runs on port 8000 too."),
        ({"gateway": {"port": 4019}}, "gateway.port: is where this host answers gateways."),
        ({"gateway": {"keys": {"a": "sk-1"}}}, "gateway.keys.a: must not hold the secret itself."),
        ({"gateway": {"keys": {"a": {"env": "UNSET"}}}}, "gateway.keys.a: the variable UNSET is not set."),
        ({"gateway": {"keys": {"a": {"command": "echo ' a'"}}}}, "gateway.keys.a: its value cannot be sent"),
        ({"gateway": {"keys": {**KEYS, "b": KEYS["alice"]}}}, "gateway.keys.b: its value is that of another key"),
        ({"gateway": {"tls": {"cert": {"file": "c"}}}}, "gateway.tls.key: is missing."),
        ({"gateway": {"ignore": ["open-prot"]}}, "gateway.ignore[0]: is not the id of a preflight check."),
        ({"gateway": {}, "services": {"gateway": {**CHAT, "port": 1}}}, "is the name of this host's gateway."),
        ({"gateway": {}, "services": {"chat": {"api_key": None, "env": {"API_KEY": "k"}}}}, "Put one in `api_key`."),
    ],
)
def test_a_mistake_is_named_with_its_place(site, settings, message):
    declare(site.root, "a", **settings)
    assert message in (text := complaint(site, applying=True)) and text.startswith("a.yaml:1: ")


@pytest.mark.parametrize("text", ["gateway:\n", "gateway:\n  keys:\n", "gateway:\n  keys:\n    alice:\n"])
def test_a_blank_does_not_quietly_remove_the_gateway_or_its_keys(tmp_path, text):
    (said,) = projects.complaints(tmp_path, text + projects.service_yaml())
    assert "has no value. Write " in said


def test_without_a_gateway_its_name_is_free_and_other_hosts_config_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "first")
    site = plans.Site(tmp_path, {"gateway": CHAT}, names="ab")
    declare(tmp_path, "b", nonsense=1)
    site.limit = "a"
    assert site.plan().findings == [] and "gateway" not in gateway(site).wanted.release


def test_endpoints(site):
    site.services["chat"]["served_name"] = name = "org/it's #1"
    declare(site.root, "b", address="2001:db8::2")
    fleet = site.fleet()
    servers = [each for host in fleet.hosts.values() for each in endpoints.of_servers(fleet, host)]
    printed = {form: write(servers, [endpoints.of_gateway(fleet, "a")]) for form, write in FORMATS.items()}
    urls = {"a": "http://192.0.2.1:8000/v1", "b": "http://[2001:db8::2]:8000/v1"}
    assert json.loads(printed["json"]) == {
        "models": {name: [{"host": host, "service": "chat", "url": url} for host, url in urls.items()]},
        "gateways": [{"host": "a", "url": "http://127.0.0.1:4000/v1"}],
    }
    assert yaml.safe_load(printed["litellm"])["model_list"][0] == {
        "model_name": name,
        "litellm_params": {"model": f"openai/{name}", "api_base": urls["a"], "api_key": "os.environ/KEY"},
    }
    assert "upstream org_it_s_1 {\n    least_conn;\n    server 192.0.2.1:8000;" in printed["nginx"]

    line = invitation.curl_line(servers[1], name, "embedding")
    shown = subprocess.run(["sh", "-c", f'curl() {{ printf "%s\\n" "$@"; }}; {line}'], capture_output=True, text=True)
    url, _, key, *_, body = shown.stdout.splitlines()
    assert (url, key, json.loads(body)["model"]) == (f"{urls['b']}/embeddings", "Authorization: Bearer first", name)


def test_a_deploys_own_gateway_and_address_are_left_to_it(tmp_path):
    theirs = {"gateway": "192.0.2.1", "address": "192.0.2.7/24"}
    for how in ({"data": theirs}, {"overrides": [f"{key}={value}" for key, value in theirs.items()]}):
        config = projects.config(tmp_path, projects.service_yaml(), **how)
        assert (config.gateway, config.address) == (None, None)
    config = projects.config(tmp_path, projects.service_yaml(), data={"gateway": {"port": 1}, "address": "192.0.2.7"})
    assert (config.gateway.port, config.address) == (1, "192.0.2.7")


def test_data_on_the_command_line_is_not_for_the_hosts_outside_the_limit(site):
    site.services = {}
    declare(site.root, "b", services={"chat": CHAT})
    site.limit = "b"
    selection = replace(site.selection(), overrides=["services.chat.port=8001"])
    assert selection.load().hosts["b"].services["chat"].port == 8001


def test_a_reload_shares_no_switch_with_a_takeover(site, monkeypatch):
    monkeypatch.setenv("KEY", "second")
    site.services["chat"]["replaces"] = ["old.service"]
    site.host["replaced"]["old.service"] = {"load": "loaded", "active": "active", "enabled": "enabled"}
    assert [[change["service"] for change in each] for each in site.plan().switches()] == [["chat"], ["gateway"]]
