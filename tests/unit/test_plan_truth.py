"""What a plan says of a host that is not quiet or not whole, and the order in which it takes things away."""

import pytest

from hostler.plan.host import DeepCheck, Planner
from hostler.release import fact_keys, rendering
from hostler.release.secret_values import Unresolved
from unit_support import amd, model_facts, plans, service_yaml
from unit_support.snapshots import GIB

CHAT = plans.local_yaml(chat="port: 8000")


def order(found):
    return [[change["service"] for change in group] for group in found.switches()]


@pytest.mark.parametrize("state", ["absent", "stopped"])
@pytest.mark.parametrize(
    ("port", "gpus", "expected"),
    [(8001, [], [["next"], ["chat"]]), (8000, [], [["chat", "next"]]), (8001, [amd()], [["chat", "next"]])],
    ids=["frees nothing", "frees its port", "frees its GPU"],
)
def test_a_service_goes_after_its_successor_has_passed_unless_it_is_in_the_way(tmp_path, state, port, gpus, expected):
    host = plans.deployed(tmp_path, CHAT, gpus=gpus)
    assert order(plans.plan(tmp_path, plans.local_yaml(chat=f"state: {state}", next=f"port: {port}"), host)) == expected


@pytest.mark.parametrize(("free", "expected"), [(200, [["next"], ["chat"]]), (10, [["next", "chat"]])])
def test_it_is_in_the_way_if_the_successor_needs_its_ram(tmp_path, free, expected):
    host = plans.deployed(
        tmp_path, CHAT, ram_available=free * GIB, paths={"/m.gguf": {"fingerprint": "1", "digest": None}}
    )
    text = service_yaml("next", engine="llamacpp", image="{local: engine}", model="{path: /m.gguf}", port=8001)
    text += "  chat: {state: absent}\n"
    mount = plans.plan(tmp_path, text, host).services["next"].inputs.mounts["model",]
    host["preflight_facts"][fact_keys.model_key(mount, host)] = model_facts(format="gguf", architecture="llama")
    assert order(plans.plan(tmp_path, text, host)) == expected


def test_a_secret_is_not_taken_as_unchanged_when_the_host_has_lost_its_naming_key(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "one")
    text = plans.local_yaml(chat="api_key: {env: KEY}")
    host = {**plans.deployed(tmp_path, text), "naming_key": None, "set_up": False}
    found = plans.plan(tmp_path, text, host)
    assert plans.kinds(found) == {"secret-changed"} and "lost the key" in found.findings[0].detail
    assert found.services["chat"].starts


@pytest.mark.parametrize(
    ("crashes", "kinds", "drifts"), [(0, set(), False), (1, {"crashed"}, False), (2, {"crashing"}, True)]
)
def test_recent_crashes_are_a_finding_while_the_port_answers(tmp_path, crashes, kinds, drifts):
    host = plans.deployed(tmp_path, CHAT)
    host["services"]["chat"]["crashes"] = crashes
    found = plans.plan(tmp_path, CHAT, host)
    assert (plans.kinds(found), found.drifts, found.has_work) == (kinds, drifts, False)


def test_a_missing_store_is_all_that_is_said(tmp_path):
    host = plans.deployed(tmp_path, CHAT)
    host["services"]["chat"]["release"] = None
    host["store_status"]["missing"] = "The store is missing."
    found = plans.plan(tmp_path, CHAT, host)
    assert (plans.kinds(found), found.switches()) == ({"store-missing"}, [])


def test_planning_runs_no_secret_command(tmp_path):
    text = plans.local_yaml(chat="secrets: {KEY: {command: 'echo ran >> runs; echo value'}}")
    host = plans.deployed(tmp_path, text)
    declared, gathered = plans.declared_with_inputs(tmp_path, text)
    (tmp_path / "runs").unlink()
    planner = Planner(rendering.Templates(tmp_path), whole_hosts=True)
    for value, kinds in [("value", set()), ("other", {"secret-changed"}), (Unresolved("no"), {"secret-unverified"})]:
        assert plans.kinds(planner.plan(declared, gathered, {"chat": {"KEY": value}}, host, DeepCheck())) == kinds
    assert not (tmp_path / "runs").exists()
