"""Reading a model before it is staged, from origins on the loopback."""

import hashlib
from types import SimpleNamespace

import pytest

from hostler.agent import dispatch
from hostler.config.schema import Source
from hostler.errors import HostlerError
from hostler.pins import hub as hub_client
from hostler.release import fact_keys, mounts, uploads
from hostler.run.prepare import model_reading
from hostler.shared import actions, store_paths
from lab.hub import Hub
from lab.serving import Server
from lab.standin.weights import checkpoint
from unit_support.model_files import as_bytes, gguf, sharded

BIG = as_bytes(checkpoint() | {"model.safetensors": None} | sharded(200))
GGUF = gguf({"general.architecture": "llama"}, [("w", 0, 8 << 20, 32 << 20)])


@pytest.fixture
def hub(monkeypatch):
    served = Hub("127.0.0.1")
    monkeypatch.setenv("HF_ENDPOINT", served.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(hub_client, "token", lambda: "right")
    yield served
    served.close()


def mount_of(root, pin=None, **source):
    return mounts.describe(("model",), Source(**source), pin, "any", root, uploads.Hashes(trust_cache=False))


def published(hub, root, files, token=None):
    commit = hub.publish("lab/m", files, token=token)
    listing = {name: {"size": len(data), "digest": f"sha256:{sha256(data)}"} for name, data in files.items()}
    return mount_of(root, {"id": commit, "files": listing}, hub="lab/m")


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def target_of(root, mount, stored=None):
    """A host that is this machine, with these contents in its store."""
    calls, stored = [], stored or {}
    (root / "blobs").mkdir(exist_ok=True)
    for name, data in stored.items():
        with open(store_paths.blob_file(str(root), mount.digests[name]), "wb") as file:
            file.write(data)

    def call(action, request, limit=None):
        calls.append(action)
        return next(dispatch.perform(action.name, request, None))["result"]

    problems = {name: {"kind": "missing", "stored": name in stored, "nearby": None} for name in mount.files}
    snapshot = {
        "store": str(root),
        "home": str(root),
        "trees": {mount.tree: {"problems": problems}},
        "preflight_facts": {},
    }
    return SimpleNamespace(plan=SimpleNamespace(snapshot=snapshot), link=SimpleNamespace(call=call, calls=calls))


def read(root, mount, stored=None):
    return model_reading.read(target_of(root, mount, stored), mount)


def test_two_hundred_shards_take_a_few_requests_and_the_token_stays_at_the_hub(hub, tmp_path):
    facts = read(tmp_path, published(hub, tmp_path, BIG, token="right"))
    assert (facts["expert_bytes"], facts["defects"]) == (200 * 3000, [])
    at_storage = [request for request in hub.requests if "/resolve/" not in request.path]
    assert at_storage and len(hub.requests) <= 11
    assert not any("Authorization" in request.headers for request in at_storage)


def test_a_gated_repo_is_an_error_at_once(hub, tmp_path):
    with pytest.raises(HostlerError, match=r"lab/m is gated or private: the Hub answered 401\. Accept its terms"):
        read(tmp_path, published(hub, tmp_path, BIG, token="another"))
    assert len(hub.requests) == 1


def test_what_a_corrupt_origin_sends_is_not_held_against_the_model(hub, tmp_path):
    mount = published(hub, tmp_path, BIG)
    hub.corrupt("lab/m", "config.json")
    assert read(tmp_path, mount) is None


@pytest.mark.parametrize("lacking", [set(), {"config.json"}])
def test_the_origin_is_asked_only_about_what_the_host_lacks(hub, tmp_path, lacking):
    mount = published(hub, tmp_path, BIG)
    target = target_of(tmp_path, mount, {name: data for name, data in BIG.items() if name not in lacking})
    assert model_reading.read(target, mount)["expert_bytes"] == 200 * 3000
    assert {request.path.rpartition("/")[2] for request in hub.requests} == lacking
    assert lacking or target.link.calls == [actions.READ_STORED_MODEL]


@pytest.mark.parametrize("is_sound", [True, False])
def test_a_damaged_copy_in_a_reuse_folder_is_not_held_against_the_model(hub, tmp_path, is_sound):
    content = gguf({"general.architecture": "llama"})
    (tmp_path / "copy.gguf").write_bytes(content if is_sound else bytes(len(content)))
    mount = published(hub, tmp_path, {"m.gguf": content})
    target = target_of(tmp_path, mount)
    target.plan.snapshot["trees"][mount.tree]["problems"]["m.gguf"]["nearby"] = f"{tmp_path}/copy.gguf"
    facts = model_reading.read(target, mount)
    assert (facts and facts["architecture"], hub.requests) == ("llama" if is_sound else None, [])


def without_ranges(exchange):
    del exchange.headers["Range"]
    exchange.send_file(GGUF)


@pytest.mark.parametrize(
    ("answer", "architecture"),
    [
        (lambda exchange: exchange.send_file(GGUF), "llama"),
        (without_ranges, "llama"),
        (lambda exchange: exchange.send(403), None),
        (lambda exchange: exchange.send(500), None),
        (lambda exchange: exchange.send(302, headers={"Location": "/again"}), None),
        (lambda exchange: exchange.send(206, b"G", {"Content-Range": "bytes 7-7/9"}), None),
        (lambda exchange: setattr(exchange, "close_connection", True), None),
    ],
)
def test_a_url_is_never_downloaded_and_a_failure_is_unknown(tmp_path, monkeypatch, answer, architecture):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = Server("127.0.0.1", answer, [])
    try:
        facts = read(tmp_path, mount_of(tmp_path, url=f"{server.url}/m.gguf", sha256=sha256(GGUF)))
    finally:
        server.close()
    assert (facts and facts["architecture"]) == architecture
    assert all(request.bytes_sent < len(GGUF) // 2 for request in server.requests)


def test_an_upload_is_read_here_and_a_path_on_the_host(tmp_path):
    (tmp_path / "m-00001-of-00002.gguf").write_bytes(gguf({"general.architecture": "a"}))
    (tmp_path / "one.gguf").write_bytes(gguf({"general.architecture": "b"}))
    upload = mount_of(tmp_path, upload="one.gguf")
    target = target_of(tmp_path, upload)
    assert (model_reading.read(target, upload)["architecture"], target.link.calls) == ("b", [])
    for source in ({"path": "~/one.gguf"}, {"path": str(tmp_path), "file": "one.gguf"}):
        assert read(tmp_path, mount_of(tmp_path, **source))["architecture"] == "b"
    split = read(tmp_path, mount_of(tmp_path, path="~/m-00001-of-00002.gguf"))
    assert split["defects"] == [["missing", "m-00002-of-00002.gguf is missing"]]


def test_only_facts_from_verified_bytes_are_kept(hub, tmp_path):
    mount = published(hub, tmp_path, BIG)
    target = target_of(tmp_path, mount)
    target.preflight_facts, snapshot = {}, target.plan.snapshot
    fleet = SimpleNamespace(once=lambda key, find: find(), knows=lambda key: False)
    wanted = SimpleNamespace(inputs=SimpleNamespace(mounts={mount.key: mount}))

    snapshot["preflight_facts"] |= model_reading.gather(fleet, target, wanted)
    assert fact_keys.model(mount, snapshot)["kind"] == "chat"
    assert not any(fact_keys.lasts(*each) for each in snapshot["preflight_facts"].items())

    folder = tmp_path / "files" / mount.tree
    folder.mkdir(parents=True)
    for name, data in (BIG | {"tokenizer_config.json": b"{}"}).items():
        (folder / name).write_bytes(data)
    snapshot["trees"][mount.tree]["problems"] = {}
    [(key, facts)] = model_reading.gather(fleet, target, wanted).items()
    snapshot["preflight_facts"][key] = facts
    assert fact_keys.model(mount, snapshot)["kind"] == "base"
    assert fact_keys.lasts(key, facts) and not fact_keys.lasts(key, {**facts, "defects": [["cut", "-"]]})
