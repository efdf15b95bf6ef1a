import json
import re
import runpy

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from hostler.cli import main
from hostler.config import editor_schema, project
from hostler.preflight import config_rules
from unit_support import REPOSITORY, service_yaml, write


def init(*words, code=0):
    result = CliRunner().invoke(main, ["init", *map(str, words)])
    assert result.exit_code == code, result.output
    return result.output


def objections(text):
    return list(jsonschema.Draft7Validator(editor_schema.document()).iter_errors(yaml.safe_load(text)))


def test_the_project_is_valid_as_written_and_with_its_commented_keys(tmp_path):
    assert f"cd '{tmp_path}/a b'" in init(tmp_path / "a b", "--host", "one", "--host", "10.0.0.2", "--host", "one")
    root, members = tmp_path / "a b", [project.Member("one", ["servers"])]
    assert runpy.run_path(str(root / "inventories/hosts.py"))["servers"] == ["one", "10.0.0.2"]
    assert project.load(root, members, config_rules.of_service).hosts["one"].services["chat"].listen == "127.0.0.1"
    jsonschema.Draft7Validator.check_schema(json.loads((root / "hostler.schema.json").read_text()))
    for path in root.glob("group_data/*"):
        assert (path.parent / re.search(r"\$schema=(.*)", path.read_text())[1]).is_file()
        text = re.sub(r"(?m)^( *)# (?=[a-z_]+: )", r"\1", re.sub(r"image: \{pull.*", "", path.read_text()))
        assert objections(text) == []
        path.write_text(text.replace("run_as: llm", ""))  # It is the alternative to `rootful`.
    config = project.load(root, members, config_rules.of_service).hosts["one"].config
    assert (config.rootful, config.services["chat"].listen) == (True, "0.0.0.0")


def test_nothing_is_overwritten_or_written_through_a_link(tmp_path):
    write(tmp_path, {"inventories/hosts.py": "mine"})
    (tmp_path / "deploy.py").symlink_to("elsewhere")
    printed = init(tmp_path, "--host", "one")
    assert printed.count("which exists") == 2 and "has one in its list" in printed
    assert (tmp_path / "inventories/hosts.py").read_text() == "mine" and not (tmp_path / "elsewhere").exists()


def test_with_no_host_it_says_where_to_put_one(tmp_path):
    assert "In inventories/hosts.py, put your host" in init(tmp_path)


def test_the_next_commands_name_the_inventory_only_beside_another(tmp_path):
    assert "  hostler apply    #" in init(tmp_path / "new")
    write(tmp_path, {"old/inventories/mine.py": ""})
    assert "  hostler apply inventories/hosts.py    #" in init(tmp_path / "old")


def test_bad_input_exits_2(tmp_path):
    assert "Put a user or a port in ~/.ssh/config" in init(tmp_path, "--host", "me@one:22", code=2)
    write(tmp_path, {"inventories": ""})
    assert "Cannot write" in init(tmp_path, code=2)
    assert "is a file" in init(tmp_path / "inventories", code=2)


@pytest.mark.parametrize(
    "text",
    [
        *(path.read_text() for path in sorted(REPOSITORY.glob("group_data/*.yaml"))),
        "",
        "x-shared: {a: 1}\nservices: {chat: null}",
        "services: {chat: {image: {ref: 1.10}, env: {A: null}, args: {a: null}, smoke: null}}",
        service_yaml(port="'8000'", load_timeout="15m", tuning="false", replaces="old.service", gpus="[0, 1]"),
    ],
    ids=lambda text: text[:30],
)
def test_the_editors_schema_takes_any_layer(text):
    assert objections(text) == []


@pytest.mark.parametrize("keys", [{"prot": 1}, {"state": "runing"}, {"model": "{hubs: a/b}"}, {"args": "[a]"}])
def test_the_editors_schema_finds_mistakes(keys):
    assert objections(service_yaml(**keys))
