"""An upgrade of Hostler is no drift, and any change of the user's still is."""

import json
import os
import shutil
import sys

import pytest

from hostler.plan import upgrades
from lab import released
from lab.machine import run
from unit_support import REPOSITORY, amd, corpus, plans, write

KEYS = "api_key: {env: KEY}, env: {A: 1}"
OWN = '[Container]\nLabel=team=search\n{% include "hostler/unit.container.j2" %}'


@pytest.mark.parametrize(("commit", "dialect"), released.RELEASED.items())
def test_each_dialect_gives_what_the_hostler_that_spoke_it_gave(tmp_path, commit, dialect):
    """If this fails, an upgrade restarts servers. Make the change depend on the dialect."""
    old = released.check_out(commit, tmp_path / "old")
    script = shutil.copy(corpus.__file__, tmp_path)
    theirs = json.loads(run(sys.executable, script, env={**os.environ, "PYTHONPATH": f"{old}/deploy:{old}/tests"}))
    ours = corpus.releases(tmp_path, dialect=dialect)
    assert len(ours) > 50 and ours.keys() == theirs.keys()
    for config, release in ours.items():
        assert {key: release[key] for key in theirs[config]} == theirs[config], config


@pytest.fixture
def older(tmp_path, monkeypatch):
    """Makes a host that the first released Hostler deployed."""
    monkeypatch.setenv("KEY", "one")

    def deploy(files=None):
        write(tmp_path, files or {})
        with monkeypatch.context() as then:
            then.setattr(upgrades, "DIALECT", 1)
            return plans.deployed(tmp_path, plans.local_yaml(chat=KEYS))

    return deploy


@pytest.mark.parametrize("keys", [KEYS, f"{KEYS}, port: 8000, ignore: [flag-type], replaces: [gone]"])
@pytest.mark.parametrize("files", [{}, {"templates/unit.container.j2": OWN}], ids=["packaged", "own"])
def test_the_same_config_is_no_drift_and_the_newer_unit_waits(tmp_path, older, files, keys):
    found = plans.plan(tmp_path, plans.local_yaml(chat=keys), older(files))
    [note] = found.findings
    assert (str(note.kind), found.drifts, found.has_work) == ("upgrade-waiting", False, False)
    assert "+RunInit=true" in note.diff and "RunInit=true" in found.services["chat"].newer["unit"]


def test_so_it_is_in_a_checkout_whose_own_templates_are_the_packaged_ones(tmp_path, older):
    (tmp_path / "templates").symlink_to(released.check_out("619a108", tmp_path / "old") / "templates")
    host = older()
    (tmp_path / "templates").unlink()
    (tmp_path / "templates").symlink_to(REPOSITORY / "templates")
    assert plans.kinds(plans.plan(tmp_path, plans.local_yaml(chat=KEYS), host)) == {"upgrade-waiting"}


@pytest.mark.parametrize("change", ["config", "secret", "template", "template removed", "gpu"])
def test_any_change_brings_the_newer_unit(tmp_path, monkeypatch, older, change):
    host = older({"templates/unit.container.j2": OWN})
    if change == "secret":
        monkeypatch.setenv("KEY", "two")
    elif change == "template":
        write(tmp_path, {"templates/unit.container.j2": OWN.replace("search", "ads")})
    elif change == "template removed":
        (tmp_path / "templates/unit.container.j2").unlink()
    elif change == "gpu":
        host["gpus"] = [amd()]
    found = plans.plan(tmp_path, plans.local_yaml(chat=KEYS.replace("1", "2" if change == "config" else "1")), host)
    assert "upgrade-waiting" not in plans.kinds(found)
    [[switch]] = found.switches()
    assert switch["restart"] and "RunInit=true" in switch["release"]["unit"]


def test_a_hand_edit_and_a_new_deadline_are_put_right_with_no_restart(tmp_path, older):
    host = older()
    host["services"]["chat"]["unit_file"]["text"] += "Nice=5\n"
    found = plans.plan(tmp_path, plans.local_yaml(chat=f"{KEYS}, stop_timeout: 7"), host)
    assert plans.kinds(found) == {"unit-edited", "settings-changed", "upgrade-waiting"}
    [[switch]] = found.switches()
    assert not switch["restart"] and switch["release"]["id"] == host["services"]["chat"]["release"]["id"]
