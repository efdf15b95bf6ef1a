"""Staging, relaying and pruning, on a store in a scratch folder."""

import hashlib
import os
import socket
from types import SimpleNamespace

import pytest

from hostler.agent.prune import pruning
from hostler.agent.state import layout, ledgers
from hostler.agent.store import blobs, reuse, staging
from hostler.agent.system import jobs
from hostler.errors import HostlerError
from hostler.remote.link import Link
from hostler.run.supply import relaying
from hostler.shared import commands, documents, file_locks
from hostler.shared.failure import Failure

CONTENT = b"weights" * 1000
DIGEST = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "STATE", str(tmp_path / "state"))
    monkeypatch.setattr(jobs, "FOLDER", str(tmp_path / "state/jobs"))
    monkeypatch.setattr(reuse, "_hub_caches", list)
    monkeypatch.setattr(commands, "which", lambda _: None)
    (tmp_path / "store").mkdir()
    (tmp_path / "store/mine.gguf").write_bytes(CONTENT)
    return tmp_path / "store"


def stage(store):
    files = {"m.gguf": {"digest": DIGEST, "size": len(CONTENT), "url": None}}
    job = {"store": str(store), "tree": "t", "files": files, "reuse": [str(store)], "suspects": []}
    return staging.stage({**job, "token": None, "peer": None}, lambda *_: None)


def test_a_store_that_is_also_a_reuse_folder_lends_only_the_users_files(store):
    (store / "files/other").mkdir(parents=True)
    (store / "files/other/m.gguf").write_bytes(CONTENT)
    before = os.stat(store / "mine.gguf")
    assert stage(store) == {}
    assert (store / "files/t/m.gguf").resolve() == store / "mine.gguf"
    assert os.stat(store / "mine.gguf").st_ctime_ns == before.st_ctime_ns


def test_a_borrowed_file_that_changes_during_the_downloads_is_refused(store, monkeypatch):
    def fetch(*_):
        (store / "mine.gguf").write_bytes(b"other")
        return {}

    monkeypatch.setattr(staging.Fetcher, "fetch", fetch)
    with pytest.raises(Failure, match=r"mine\.gguf changed"):
        stage(store)
    assert not os.path.lexists(store / "files/t/m.gguf")


def test_a_copy_with_another_hash_gets_no_name(store):
    with pytest.raises(Failure, match="changed"):
        blobs.copy(str(store / "mine.gguf"), str(store / "blob"), "sha256:" + "0" * 64)
    assert os.listdir(store) == ["mine.gguf"]


def test_prune_spares_what_a_builder_is_handing_on(store):
    tag = "localhost/hostler/engine:0123456789ab"
    documents.save(ledgers.path_of("images"), {tag: {"facts": {"id": "1" * 64}}})
    documents.save(ledgers.path_of("archives"), {tag: {"file": {"digest": DIGEST}}})
    (store / "blobs").mkdir()
    for name in (DIGEST.replace(":", "-"), "archive-0123456789ab.part"):
        (store / "blobs" / name).write_bytes(CONTENT)
    nothing = {key: [] for key in ("releases", "trees", "digests", "images", "sources", "paths")}
    request = {
        "store": str(store),
        "keep": 0,
        "services": [],
        "declared": nothing,
        "spared": [],
        "dry": True,
        "only": None,
    }

    with file_locks.exclusive(f"{jobs.FOLDER}/share-1/alive"):
        assert pruning.run(request, print)["items"] == []
    assert [item["kind"] for item in pruning.run(request, print)["items"]] == ["weights", "weights", "image"]


def test_a_relay_takes_many_files_in_one_stream_and_a_cut_is_not_an_end(monkeypatch):
    near, far = socket.socketpair()
    with far:
        far.sendall(b"2\nab0\n0\n3\nc")
    monkeypatch.setattr(relaying.tunnel, "open_socket", lambda *_: near)
    chunks = relaying.from_host(
        SimpleNamespace(name="h1", link=Link(None, False)), [("a", 0), ("empty", 0), ("cut", 0)]
    )
    assert [next(chunks) for _ in range(3)] == [b"ab", b"", b""]
    with pytest.raises(HostlerError, match="h1 stopped sending"):
        next(chunks)
