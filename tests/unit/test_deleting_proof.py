"""What a prune, an uninstall or a tidy-up may take, on the stored sample of a host in a scratch folder."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from hostler.agent.prune import footprint, pruning, uninstalling
from hostler.agent.runtime import secrets
from hostler.agent.state import deployed, identity, layout, ledgers, lock
from hostler.agent.store import claims, stores, weights
from hostler.agent.system import jobs, systemd
from hostler.run.fleet.host import Host
from hostler.run.supply import needs
from hostler.shared import commands, disk, documents
from hostler.shared.failure import Failure
from unit_support import plans, service_yaml, snapshot

SAMPLE = Path(__file__).with_name("stored") / "1"
NOTHING = {key: [] for key in ("releases", "trees", "digests", "images", "sources", "paths")}


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Of a host that the first released Hostler deployed twice."""
    store = tmp_path / "store"
    shutil.copytree(SAMPLE / "state", tmp_path / "state")
    shutil.copytree(SAMPLE / "releases", store / "releases")
    monkeypatch.setattr(layout, "STATE", str(tmp_path / "state"))
    monkeypatch.setattr(layout, "QUADLET_SEARCH", [str(tmp_path / "units")])
    monkeypatch.setattr(jobs, "FOLDER", str(tmp_path / "state/jobs"))
    monkeypatch.setattr(commands, "which", lambda _: None)
    documents.save(ledgers.path_of("services/chat"), {**deployed.record("chat"), "store": str(store)})
    for tree in ledgers.read("trees"):
        (store / "files" / tree).mkdir(parents=True)
    return store


def listed(store, dry=True):
    request = {"store": str(store), "keep": 0, "services": [], "declared": NOTHING, "spared": [], "only": None}
    return {(item["kind"], item["name"]) for item in pruning.run({**request, "dry": dry}, print)["items"]}


def releases():
    return deployed.record("chat")["passed"]


def test_an_earlier_release_goes(store):
    assert listed(store) == {("release", f"chat/{releases()[0]}")}
    assert not (store / "hosts").exists()


def test_what_a_unit_names_stays_when_its_record_or_its_release_is_lost(store, tmp_path):
    current = deployed.release(str(store), "chat", releases()[1])
    shutil.rmtree(store / "releases/chat")
    assert secrets.unneeded() == [] and ledgers.read("secrets")
    os.remove(ledgers.path_of("services/chat"))
    assert {kind for kind, _ in listed(store)} == {"files", "image", "secret"}
    disk.write(f"{tmp_path}/units/mine/chat.container", current["unit"])
    assert listed(store) == set()


def test_a_folder_that_cannot_be_read_is_not_an_empty_one(store, monkeypatch):
    def fail(folder):
        raise OSError(errno.EIO, "Input/output error", folder)

    monkeypatch.setattr(os, "listdir", fail)
    with pytest.raises(OSError, match="services"):
        secrets.unneeded()


def test_a_release_that_this_host_did_not_make_shows_that_the_store_is_shared(store):
    shutil.copytree(store / "releases/chat" / releases()[0], store / "releases/chat/0123456789ab")
    assert listed(store, dry=False) == set()
    (store / "hosts/unknown").unlink()
    assert listed(store) == {("release", f"chat/{releases()[0]}")}


def test_so_may_be_an_older_store_on_a_file_server(store, monkeypatch):
    monkeypatch.setattr(identity, "is_on_network", lambda _: True)
    assert listed(store) == set()


def test_hosts_that_share_a_store_learn_of_each_other_from_a_list(store, monkeypatch):
    assert listed(store, dry=False)
    monkeypatch.setattr(identity, "own", lambda: "another")
    assert listed(store, dry=False) == set()


def test_another_programs_blobs_are_not_taken_for_a_store(store, tmp_path):
    disk.write(f"{tmp_path}/ollama/blobs/sha256-{'0' * 64}", "")
    with pytest.raises(Failure, match="another program's files"):
        stores.register(f"{tmp_path}/ollama")


def test_what_an_unpinned_service_may_need_is_spared(tmp_path):
    target = Host(None, {}, None, plans.plan(tmp_path, service_yaml(), snapshot()))
    assert {kind for kind, _ in needs.unknown(target)} == {
        "files",
        "weights",
        "image",
        "build stage",
        "build cache",
        "source",
    }
    target = Host(None, {}, None, plans.plan(tmp_path, plans.local_yaml(chat="port: 8000"), snapshot()))
    assert not list(needs.unknown(target))


@pytest.fixture
def uninstall(store, tmp_path, monkeypatch):
    """For the sample host once its service is removed. `between` is what happens while the user reads the list."""
    for name in ("UNITS", "QUADLETS", "RUNTIME", "DEFAULT_STORE"):
        monkeypatch.setattr(layout, name, str(tmp_path / name))
    monkeypatch.setattr(lock, "_PATH", f"{layout.STATE}/switch.lock")
    monkeypatch.setattr(commands, "attempt", lambda argv, **_: None)
    monkeypatch.setattr(systemd, "is_up", lambda: False)
    stores.register(str(store))
    documents.save(ledgers.path_of("services/chat"), {**deployed.record("chat"), "release": None})

    def run(with_weights=True, paths=(), between=lambda: None, named=store):
        request = {"store": str(named), "paths": list(paths), "who": "me", "with_weights": with_weights}
        agreed = footprint.describe(request, print)
        between()
        return uninstalling.run({**request, "agreed": agreed}, print)

    return run


def blob(store, digit):
    path = store / "blobs" / f"sha256-{digit * 64}"
    disk.write(str(path), "weights")
    weights.note_verified({str(path): f"sha256:{digit * 64}"})
    return path


def test_an_uninstall_clears_an_earlier_store_and_no_folder_that_was_only_reused(store, uninstall, tmp_path):
    stores.register(str(tmp_path / "earlier"))
    ours = [blob(store, "1"), blob(tmp_path / "earlier", "2")]
    reused = [blob(tmp_path / "ollama", "3"), blob(tmp_path / "colleague", "4")]
    disk.write(stores.own_entry(str(tmp_path / "colleague")), "another@gpu1\n")
    uninstall(with_weights=False)
    assert all(path.exists() for path in ours) and not (store / "releases").exists()
    uninstall()
    assert [*store.iterdir(), *(tmp_path / "earlier").iterdir()] == [] and not (tmp_path / "state").exists()
    assert all(path.exists() for path in reused)


def test_an_uninstall_leaves_a_shared_store_to_the_others(store, uninstall):
    blob(store, "1")
    disk.write(f"{store}/hosts/another", "op@gpu2\n")
    before = {*store.rglob("*")}
    uninstall()
    assert {*store.rglob("*")} == before


@pytest.mark.parametrize("sign", ["its entry", "its release"])
def test_an_uninstall_leaves_a_store_that_another_account_uses(store, uninstall, sign):
    blob(store, "1")
    if sign == "its entry":
        disk.write(stores.own_entry(str(store)), "another@gpu1\n")
    else:
        shutil.copytree(store / "releases/chat" / releases()[0], store / "releases/theirs/0123456789ab")
    before = {*store.rglob("*")}
    uninstall()
    assert {*store.rglob("*")} == before


def test_weights_stay_though_their_blobs_are_gone_and_so_does_a_folder_like_a_builds(store, uninstall):
    tree, entry = next(iter(ledgers.read("trees").items()))
    paths = [store / "files" / tree / entry["names"][0], store / "builds/3f9a1c07be21/app.tar"]
    for path in paths:
        disk.write(str(path), "the only copy")
    assert uninstall(with_weights=False)["stores"][0]["weights"] == len("the only copy")
    assert all(path.exists() for path in paths)


def test_a_tree_that_a_hand_written_unit_names_keeps_the_blobs_that_it_links_to(store, uninstall, tmp_path):
    tree, entry = next(iter(ledgers.read("trees").items()))
    path = store / "files" / tree / entry["names"][0]
    path.symlink_to(blob(store, "1"))
    weights.note_verified({str(path): f"sha256:{'1' * 64}"})
    disk.write(f"{tmp_path}/units/mine.container", f"Volume={path.parent}:/models")
    assert uninstall()["lent"] == [tree]
    assert path.read_text() == "weights" and stores.status(str(store))["taken"] is None


def test_an_uninstall_knows_a_store_by_another_name(store, uninstall, tmp_path):
    blob(store, "1")
    (tmp_path / "link").symlink_to(store)
    uninstall(named=tmp_path / "link")
    assert [*store.iterdir()] == []


def test_an_uninstall_gives_way_to_an_apply_that_has_begun_meanwhile(store, uninstall):
    path, claim = blob(store, "1"), {"run": "later", "store": str(store), "needs": NOTHING}
    with pytest.raises(Failure, match="An apply has come"):
        uninstall(between=lambda: claims.stake(claim, print))
    assert path.exists()


def test_an_uninstall_spares_what_a_path_names_and_what_it_did_not_list(store, uninstall):
    named, later = blob(store, "1"), []
    uninstall(paths=[str(named)], between=lambda: later.append(blob(store, "2")))
    assert named.exists() and later[0].exists()
    uninstall()
    assert [*store.iterdir()] == []


def test_an_uninstall_removes_nothing_from_under_a_service_that_has_come_meanwhile(store, uninstall):
    path = blob(store, "1")
    record = {**deployed.record("chat"), "release": releases()[1]}
    with pytest.raises(Failure, match="An apply has come"):
        uninstall(between=lambda: documents.save(ledgers.path_of("services/chat"), record))
    assert path.exists() and deployed.current_release("chat", record)
