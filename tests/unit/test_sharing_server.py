"""The server through which hosts share files, on loopback."""

import hashlib
import threading

import pytest

from hostler.agent.store import download, origins, sharing
from hostler.run.supply.peers import _identity

CONTENT = bytes(range(256)) * 9001
DIGEST = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


@pytest.fixture
def peer(tmp_path):
    (tmp_path / "offered").write_bytes(CONTENT)
    certificate, key = _identity()
    offer = {
        "job": "",
        "files": {DIGEST: str(tmp_path / "offered")},
        "port": 0,
        "token": "t",
        "identity": certificate + key,
    }
    with sharing._Server(offer) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield {
            "name": "",
            "addresses": ["127.0.0.1"],
            "port": server.server_address[1],
            "token": "t",
            "certificate": certificate,
        }
        server.shutdown()


def fetch(peer, path, blob):
    address, opener = origins.reach_peer(peer)
    file = {"digest": DIGEST, "size": len(CONTENT), "url": None}
    peer = origins.Origin(f"{address}/{path}", "t", opener, is_peer=True)
    download.fetch(peer, file, str(blob), lambda *_: None, lambda *_: None)


def test_it_serves_the_offered_file_and_no_other(peer, tmp_path):
    fetch(peer, DIGEST, tmp_path / "blob")
    assert (tmp_path / "blob").read_bytes() == CONTENT
    for path in (str(tmp_path / "offered"), "../offered", "sha256:" + "0" * 64):
        with pytest.raises(origins.Unavailable, match="404"):
            fetch(peer, path, tmp_path / "other")


def test_a_server_with_another_certificate_is_not_trusted(peer):
    assert origins.reach_peer({**peer, "certificate": _identity.__wrapped__()[0]}) is None
