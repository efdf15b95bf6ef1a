"""Each of pyinfra's global arguments is honoured or refused by name."""

import json
import subprocess
import sys

import pytest

# In a process of its own, since importing the bridge patches the standard library.
SCRIPT = """
import json, logging, sys
from hostler.bridge import global_arguments
from hostler.config.schema import HostConfig
from hostler.errors import Invalid
from pyinfra.api import Config, Inventory, State
from pyinfra.api.arguments import all_argument_meta

def objection(given={}, data={}, honoured=global_arguments.FOR_FLEET, **config):
    warnings = []
    global_arguments._warn_once = warnings.append
    host = State(Inventory((["a"], data)), Config()).inventory.get_host("a")
    arguments = global_arguments.GlobalArguments("it", host, given)
    try:
        arguments.require_only(honoured)
        arguments.require_account_of(HostConfig(**config))
    except Invalid as error:
        return "refused " + error.message.split("`")[1]
    return " ".join("warned " + text.split("`")[1] for text in warnings)

def some(key):
    return {"A": "b"} if key == "_env" else "something"

json.dump({
    "fleet": {key: objection({key: some(key)}) for key in all_argument_meta},
    "each": {key: objection({key: some(key)}, honoured=global_arguments.FOR_EACH_HOST) for key in all_argument_meta},
    "data": {key: objection(data={key: some(key)}) for key in all_argument_meta},
    "cases": [objection(**case) for case in json.loads(sys.argv[1])],
}, sys.stdout)
"""
CASES = [
    ({}, ""),
    ({"given": {"_sudo": True}, "rootful": True}, ""),
    ({"given": {"_sudo": True, "_sudo_user": "llm"}, "run_as": "llm"}, ""),
    ({"given": {"_sudo": True}, "run_as": "llm"}, "refused _sudo"),
    ({"given": {"_sudo": False}, "rootful": True}, "refused _sudo"),
    ({"given": {"_sudo_user": "llm"}, "rootful": True}, "refused _sudo_user"),
    ({"given": {"_sudo": False, "_serial": False, "_env": {}}, "data": {"_sudo": True}}, ""),
    ({"data": {"_sudo": True}, "rootful": True}, ""),
    ({"run_as": "llm"}, ""),
]
HONOURED = {"name", "_if", "_ignore_errors", "_continue_on_error", "_sudo_password"}
ALSO_FOR_EACH_HOST = {"_serial", "_parallel", "_run_once", "_retries", "_retry_delay"}


@pytest.fixture(scope="module")
def objections():
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, json.dumps([case for case, _ in CASES])]))


@pytest.mark.parametrize(
    ("kind", "honoured", "verb"),
    [("fleet", HONOURED, "refused"), ("each", HONOURED | ALSO_FOR_EACH_HOST, "refused"), ("data", HONOURED, "warned")],
)
def test_none_is_ignored(objections, kind, honoured, verb):
    assert len(objections[kind]) > 30
    assert objections[kind] == {key: "" if key in honoured else f"{verb} {key}" for key in objections[kind]}


def test_sudo_has_to_agree_with_the_config(objections):
    assert objections["cases"] == [expected for _, expected in CASES]
