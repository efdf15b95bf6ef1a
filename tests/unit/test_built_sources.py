"""How a working tree and patches are planned and shown."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from hostler.engines.sglang import ENGINE
from hostler.pins import working_trees
from hostler.run.fleet.fleet import Fleet
from hostler.run.supply import needs
from hostler.views import history, status, status_table
from lab.git import Checkout
from unit_support import COMMIT, case, plans, service_yaml, wanted, write
from unit_support.sources import own_home

GIT = "git: https://example.org/engine"
RUNNING = {
    "state": "running",
    "release": "r1",
    "answers": True,
    "restarts": 0,
    "uptime": 1,
    "watchdog": None,
    "interim": None,
    "pid": None,
    "health": None,
}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    own_home(tmp_path / "home", monkeypatch)
    write(tmp_path, {"a.diff": "a", "b.diff": "b"})
    found = Checkout(tmp_path / "engine")
    found.head = found.commit({"a": "a", "sub/b": "b"})[:12]
    return found


@pytest.fixture
def site(repo, tmp_path):
    return plans.Site(tmp_path, {"chat": {"engine": "custom", "command": ["serve"], "image": {"path": "engine"}}})


def planned_anew(site):
    working_trees.of.cache_clear()
    return site.plan()


@pytest.mark.parametrize(
    ("image", "edits", "cell"),
    [
        (GIT, {}, COMMIT[:12]),
        (f"{GIT}, patches: a.diff", {}, f"{COMMIT[:12]} + 1 patch"),
        ("path: engine", {}, "HEAD"),
        ("path: engine", {"a": "edited"}, "HEAD + working tree"),
        ("path: engine, patches: [a.diff, b.diff]", {"new": "x"}, "HEAD + working tree + 2 patches"),
        ("path: engine/sub", {}, "working tree"),
    ],
)
def test_status_and_history_say_what_is_not_the_plain_commit(repo, tmp_path, capsys, image, edits, cell):
    repo.write(edits)
    release, cell = wanted(tmp_path, service_yaml(image=f"{{{image}}}")).release, cell.replace("HEAD", repo.head)
    status_table.show({"alpha": status.HostStatus({"chat": status.row_of({**release, **RUNNING})})})
    assert capsys.readouterr().out.endswith(f" {cell}\n")
    earlier = {"time": 0, "action": "apply", "release": "r0", "outcome": "committed", "figures": None}
    earlier |= {"who": "op", "error": None, "reasons": [], "state": "running", "previous": None}
    history.show({"alpha": {"chat": [earlier, {**earlier, "time": 1, "source": release["source"]}]}})
    title, old, _, new, _ = capsys.readouterr().out.splitlines()
    assert title.endswith("COMMIT") and old.endswith("  -") and new.endswith(f"  {cell}")


def test_a_patched_release_from_before_changes_were_noted_is_no_drift_and_is_shown_as_patched(repo, tmp_path):
    image = {"git": "https://example.org/engine", "patches": ["a.diff"]}
    site = plans.Site(tmp_path, {"chat": {"engine": "custom", "command": ["serve"], "image": image}})
    del site.status()["release"]["source"]["changes"]
    assert plans.work(site.plan()) == {"nothing"}

    overview = {**site.status()["release"], **RUNNING}
    fleet = Fleet(site.selection(), lambda name: SimpleNamespace(host_name="127.0.0.1"))
    sample = {"services": {"chat": overview}, "loads": {}, "memory": {}, "gpus": [], "gpu_error": None}
    assert status.of_sample(fleet, fleet.hosts["alpha"], False, sample).services["chat"].changes == "1 patch"
    overview["edition"] = "of another config"
    assert status.of_sample(fleet, fleet.hosts["alpha"], False, sample).services["chat"].changes is None


def test_an_edit_is_drift_and_taking_it_back_is_not(repo, site):
    assert plans.work(planned_anew(site)) == {"nothing"} and not (site.root / "hostler.lock").exists()
    repo.write({"a": "edited"})
    found = planned_anew(site)
    assert plans.work(found) == {"build", "restart"}
    assert found.findings[0].detail.startswith("image: working tree (no edits) -> ")
    repo.write({"a": "a"})
    assert plans.work(planned_anew(site)) == {"nothing"}


def test_a_tree_that_is_gone_blocks_only_an_apply_and_a_prune_of_images(repo, site):
    repo.folder.rename(site.root / "moved")
    found = planned_anew(site)
    assert plans.work(found) == {"blocked"} and "There is no such folder" in found.findings[0].detail
    host = Fleet(site.selection(), lambda name: None).hosts["alpha"]
    host.latest_plan = found
    assert {kind for kind, _ in needs.unknown(host)} == {"image", "build stage", "build cache", "source"}
    site.services["chat"]["state"] = "stopped"
    assert "stop" in plans.work(site.plan())


def test_a_tree_that_holds_a_secret_of_the_config_is_refused_until_git_ignores_it(repo, site):
    repo.write({"chat.key": "value"})
    site.services["chat"]["secrets"] = {"KEY": {"file": "engine/chat.key"}}
    found = planned_anew(site)
    assert plans.work(found) == {"blocked"} and "holds the secret engine/chat.key" in found.findings[0].detail
    repo.write({".git/info/exclude": "*.key"})
    assert plans.work(planned_anew(site)) == {"restart"}


def test_a_build_file_that_clones_sglang_itself_cannot_build_a_working_tree(repo, tmp_path):
    found = case(tmp_path, service_yaml(engine="sglang", image="{path: engine}"))
    source = {"file": "Dockerfile", "arguments": {"VER_SGLANG": "main"}, "stages": [], "found": {}}
    [verdict] = [each for each in ENGINE.rules(replace(found, source=source)) if each.id == "sglang-checkout"]
    assert verdict.level == "refuse" and "cannot build a working tree" in str(verdict)
