import pytest

from hostler.config import project
from hostler.errors import Invalid
from hostler.preflight import config_rules
from unit_support import complaints, config, load, service_yaml, write

GIT = "{git: https://example.org/e, ref: v1, build_args: {A: 1}}"


def merged(root, below, above, **options):
    texts = service_yaml(**below), f"services: {{chat: {{{above}}}}}"
    return config(root, *texts, **options).services["chat"].model_dump(exclude_unset=True)


@pytest.mark.parametrize(
    ("key", "below", "above", "expected"),
    [
        ("env", "{A: 1, B: 2}", "{B: 3, C: 4}", {"A": "1", "B": "3", "C": "4"}),
        ("env", "{A: 1, B: 2}", "{A: null, NEVER_SET: ~}", {"B": "2"}),
        ("env", "{A: 1}", "null", None),
        ("port", "1", "null", None),
        ("replaces", "[a, b]", "[c]", ["c.service"]),
        ("args", "{max_len: 1, x: 2}", "{max-len: 3}", {"--max-len": "3", "-x": "2"}),
        ("args", "{max_len: 1}", "{--max-len: null}", {}),
        ("args", "{max_len: 1}", "{--max_len: 2, -tp: 3}", {"--max-len": "1", "--max_len": "2", "-tp": "3"}),
        ("args", "{js: {a_b: 1, c: 2}}", "{js: {c: 3}}", {"--js": {"a_b": "1", "c": "3"}}),
        ("args", "{js: {path: 1, c: 2}}", "{js: {path: 3}}", {"--js": {"path": "3", "c": "2"}}),
        ("image", GIT, "{pull: a/b}", {"pull": "a/b"}),
        ("image", GIT, "{git: other}", {"git": "other"}),
        ("image", GIT, "{ref: v2}", {"git": "https://example.org/e", "ref": "v2", "build_args": {"A": "1"}}),
        ("model", "{hub: a/b, revision: r, file: f}", "{hub: c/d}", {"hub": "c/d"}),
        ("model", "{hub: a/b, revision: r}", "{file: f}", {"hub": "a/b", "revision": "r", "file": "f"}),
        ("draft", "{hub: a/b, revision: r}", "{path: /m}", {"path": "/m"}),
        ("adapters", "{a: {hub: a/b}, b: {hub: a/c}}", "{a: {path: /m}}", {"a": {"path": "/m"}, "b": {"hub": "a/c"}}),
        ("adapters", "{a: {hub: a/b}}", "{path: {hub: a/c}}", {"a": {"hub": "a/b"}, "path": {"hub": "a/c"}}),
        ("files", "{/f: {hub: a/b, file: f}}", "{/f: {path: /m}}", {"/f": {"path": "/m"}}),
        ("api_key", "{env: KEY}", "{file: key}", {"file": "key"}),
        ("secrets", "{A: {env: A}, B: {env: B}}", "{A: {file: a}}", {"A": {"file": "a"}, "B": {"env": "B"}}),
        ("unit", "{Service: {Nice: 1, A: [a]}}", "{Service: {A: b}}", {"Service": {"Nice": ["1"], "A": ["b"]}}),
    ],
)
def test_a_later_layer(tmp_path, key, below, above, expected):
    assert merged(tmp_path, {key: below}, f"{key}: {above}").get(key) == expected


def test_null_removes_a_service(tmp_path):
    texts = service_yaml(), service_yaml("other"), "services: {chat: null}"
    assert list(config(tmp_path, *texts).services) == ["other"]


def test_order_is_all_groups_host_pyinfra_then_the_command_line(tmp_path):
    order = ["all", "zebra", "ant", "alpha", "python", "flag"]
    # Each layer sets its own variable and those of all the later layers.
    env = {name: dict.fromkeys(order[index:], name) for index, name in enumerate(order)}
    write(tmp_path, {f"group_data/{name}.yaml": service_yaml(env=env[name]) for name in order[:4]})
    data = {"services": {"chat": {"env": env["python"]}}, "ssh_user": "not ours"}
    member = project.Member("alpha", ["alpha", "zebra", "all", "ant"], [("host data", data)])
    loaded = project.load(tmp_path, [member], config_rules.of_service, ["services.chat.env.flag=flag", "foreign=1"])
    assert loaded.hosts["alpha"].services["chat"].env == {name: name for name in order}


def test_one_hosts_file_does_not_reach_another(tmp_path):
    write(
        tmp_path, {"group_data/all.yaml": service_yaml(env="{A: 1}"), "group_data/a.yaml": service_yaml(env="{A: 2}")}
    )
    hosts = project.load(tmp_path, map(project.Member, "ab"), config_rules.of_service).hosts
    assert [host.services["chat"].env["A"] for host in hosts.values()] == ["2", "1"]


@pytest.mark.parametrize("name", ["alpha.yml", "alpha.YAML"])
def test_other_spellings_of_the_extension(tmp_path, name):
    write(tmp_path, {f"group_data/{name}": "store: /srv"})
    assert config(tmp_path, service_yaml()).store == "/srv"
    write(tmp_path, {"group_data/alpha.yaml": ""})
    assert "exists as well. Merge the two." in complaints(tmp_path, service_yaml())[0]


@pytest.mark.parametrize(
    ("text", "expected"), [("1.10", "1.10"), ("true", True), ("'true'", "true"), ("[a, 010]", ["a", "010"]), ("", "")]
)
def test_data_on_the_command_line_keeps_its_text(tmp_path, text, expected):
    assert merged(tmp_path, {}, "", overrides=[f"services.chat.args.x={text}"])["args"] == {"-x": expected}


def test_python_data_takes_numbers_tuples_and_none(tmp_path):
    data = {"services": {"chat": {"port": 81, "gpus": (1, 0), "env": {"A": None, "B": 2}}}}
    service = merged(tmp_path, {"env": "{A: 1}"}, "", data=data)
    assert (service["port"], service["gpus"], service["env"]) == (81, ["1", "0"], {"B": "2"})


def test_a_selection_narrows_services_and_may_not_be_empty(tmp_path):
    texts = service_yaml(), service_yaml("other", port=1)
    assert list(load(tmp_path, *texts, only=["other"]).hosts["alpha"].services) == ["other"]
    with pytest.raises(Invalid, match=r"service chta\. Did you mean chat\?"):
        load(tmp_path, *texts, only=["chta"])
    with pytest.raises(Invalid, match=r"Put `services:` in .*: all\.yaml, alpha\.yaml"):
        load(tmp_path, "")
