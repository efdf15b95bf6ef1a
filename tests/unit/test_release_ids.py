import pytest

from hostler.errors import Invalid
from hostler.release import rendering
from unit_support import HUB_FILES, REPOSITORY, amd, service_status, service_yaml, snapshot, wanted, write

TEMPLATES = rendering.Templates(REPOSITORY)


def release_id(root, keys=None, host=None, **options):
    found = wanted(root, service_yaml(**keys or {}), snapshot(**host or {}), **{"templates": TEMPLATES, **options})
    assert found.complete
    return found.release["id"]


def test_a_known_release_keeps_its_id(tmp_path):
    # If this changes, upgrading Hostler restarts every user's server. Do not update it in passing.
    keys = {"args": "{a: b c}", "env": "{A: 1}"}
    assert release_id(tmp_path, keys, secrets={"KEY": "value"}, dialect=1) == "d63bd53efb07"


@pytest.mark.parametrize(
    "keys",
    [
        {"port": "8000  # the default"},
        {"load_timeout": 5, "stop_timeout": 5},
        {"smoke": "{prompt: Hi, expect: Hello, max_tokens: 1, timeout: 1, min_tokens_per_second: 1}"},
        {"ignore": "[flag-type]", "replaces": "[old]", "state": "stopped"},
        {"model": "{hub: org/model, revision: same-files, reuse: [/models]}"},
        {"image": "{pull: docker.io/org/engine:same-digest}"},
    ],
    ids=str,
)
def test_what_restarts_nothing(tmp_path, keys):
    assert release_id(tmp_path, keys) == release_id(tmp_path)


def test_neither_do_rollout_the_order_of_variables_or_a_new_model_card(tmp_path):
    files = {**{name: name for name in HUB_FILES}, "README.md": "new"}
    text = "rollout: {canary: 3}\n" + service_yaml(env="{B: 2, A: 1}")
    after = wanted(tmp_path, text, commit="1" * 40, hub_files=files)
    assert after.release["id"] == release_id(tmp_path, {"env": "{A: 1, B: 2}"})


def test_everything_else_makes_another_release(tmp_path):
    settings = {
        "port": [1],
        "listen": ["0.0.0.0"],
        "network": ["host"],
        "served_name": ["other"],
        "binary": ["/other"],
        "engine": ["llamacpp"],
        "args": ["{a: 1}", "{a: 2}", "{a: 'x #1'}", "{a: 'x #2'}", '{a: "x\\n\\ny"}', '{a: "x\\ny"}', '{a: "x\\n y"}'],
        "env": ['{A: "\'\\n# 1"}', '{A: "\'\\n# 2"}', "{A: ''}", "{A: ' '}"],
        "unit": ["{Service: {Nice: 1}}", "{Service: {Nice: 2}}"],
        "model": ["{path: /m}", f"{{path: /m, sha256: {'1' * 64}}}"],
        "draft": ["{hub: a/b}"],
        "adapters": ["{a: {hub: a/b}}"],
        "files": ["{/a: {path: /a}}"],
    }
    changes = [{"keys": {key: text}} for key, texts in settings.items() for text in texts]
    changes += [{}, {"digest": "sha256:" + "2" * 64}, {"secrets": {"A": "1"}}, {"secrets": {"A": "2"}}]
    changes += [{"hub_files": {**{name: name for name in HUB_FILES}, "config.json": "new"}}]
    changes += [{"host": host} for host in ({"gpus": [amd(0)]}, {"gpus": [amd(1)]}, {"selinux": True})]
    seen = {}
    for change in changes:
        assert seen.setdefault(release_id(tmp_path, **change), change) == change


def test_deadlines_still_reach_the_unit(tmp_path):
    unit = wanted(tmp_path, service_yaml(stop_timeout="2m")).release["unit"]
    assert "--stop-timeout=120 " in unit
    assert "\nTimeoutStopSec=135\n" in unit


@pytest.mark.parametrize("name", [rendering.UNIT, rendering.ENTRYPOINT])
def test_a_projects_own_template_counts_less_its_comments(tmp_path, name):
    packaged, before = (REPOSITORY / "templates" / name).read_text(), release_id(tmp_path)
    write(tmp_path, {f"templates/{name}": packaged + "\n\n  # It's ours.\n"})
    assert release_id(tmp_path, templates=None) == before
    write(tmp_path, {f"templates/{name}": packaged + "\nA=1\n"})
    assert release_id(tmp_path, templates=None) != before


@pytest.mark.parametrize(
    ("text", "message"), [("\n{{ nmae }}", r"j2:2: 'nmae' is undefined"), ("", "must keep the line")]
)
def test_a_broken_template_is_named(tmp_path, text, message):
    write(tmp_path, {f"templates/{rendering.UNIT}": text})
    with pytest.raises(Invalid, match=message):
        wanted(tmp_path, service_yaml())


@pytest.mark.parametrize("lack", [{"pinned": False}, {"built": False}, {"secrets": {"A": None}}], ids=str)
def test_a_preview_has_no_id(tmp_path, lack):
    found = wanted(tmp_path, service_yaml(), **lack)
    assert (found.complete, found.release["id"]) == (False, "(not known yet)")


def test_a_secret_that_cannot_be_resolved_is_taken_as_installed(tmp_path):
    installed = wanted(tmp_path, service_yaml(), secrets={"A": "hunter2"}).release
    assert "hunter2" not in str(installed)
    host = {"services": {"chat": service_status(release=installed)}}
    assert release_id(tmp_path, host=host, secrets={"A": None}) == installed["id"]
