"""What a prune or a tidy-up may take, on the stored sample of a host in a scratch folder."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from hostler.agent.prune import pruning
from hostler.agent.runtime import secrets
from hostler.agent.state import deployed, identity, layout, ledgers
from hostler.agent.store import stores
from hostler.agent.system import jobs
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
