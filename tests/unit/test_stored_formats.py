"""What each format version stored, as a lab host and its project had it. These files never change."""

import json
import os
import shutil
import typing
from pathlib import Path

import pytest

from hostler.agent.images import unsynced_images
from hostler.agent.state import deployed, incidents, layout, ledgers, measurements, prepared
from hostler.agent.store import stores
from hostler.pins.lockfile import Lockfile, Ref
from hostler.plan.changes import wording
from hostler.shared import commands, documents, store_paths
from hostler.shared.failure import Failure
from hostler.shared.switch_terms import deadline_of, was_running
from hostler.shared.types.docker import CopiedImage
from hostler.shared.types.images import ImageRecord
from hostler.shared.types.measurements import KeptMeasurement
from hostler.shared.types.releases import Record, Release
from hostler.shared.types.sweeps import Sweep
from hostler.shared.types.switches import HistoryEntry, Switch
from hostler.shared.types.watchdogs import Incidents, InstalledWatch

VERSIONS = sorted(Path(__file__).with_name("stored").iterdir())


def require_shape(value, kind, where):
    """Every key that today's code takes for granted."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if typing.is_typeddict(kind):
        assert kind.__required_keys__ <= value.keys(), where
        for key, inner in typing.get_type_hints(kind).items():
            if value.get(key) is not None:
                require_shape(value[key], inner, f"{where}.{key}")
    elif origin in (list, dict):
        for item in value.values() if origin is dict else value:
            if item is not None:
                require_shape(item, arguments[-1], where)
    elif type(None) in arguments:
        require_shape(value, arguments[0], where)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_it_opens_whole(folder, monkeypatch):
    monkeypatch.setattr(layout, "STATE", str(folder / "state"))
    record = deployed.record("chat")
    require_shape(record, Record, "record")
    assert len(record["passed"]) == 2
    for release in record["passed"]:
        require_shape(deployed.release(str(folder), "chat", release), Release, "release")
    history = documents.load(ledgers.path_of("history/chat"))
    require_shape(history, list[HistoryEntry], "history")
    assert [entry["outcome"] for entry in history] == ["committed", "committed", "restored"]
    require_shape(documents.load(ledgers.path_of(f"switches/{record['undo']}")), Switch, "switch")
    require_shape(ledgers.read("images"), dict[str, ImageRecord], "images")
    assert list(Lockfile(folder).get("chat", Ref("hub", "lab/model", "main"))["files"]) == ["m.gguf"]


def test_what_was_added_to_the_first_version_opens(tmp_path, monkeypatch):
    folder = shutil.copytree(VERSIONS[0] / "added", tmp_path / "added")
    assert stores.listed_others(str(folder)) == [f"root@gpu1 ({folder}/hosts/3f9d0c1b7a52e846)"]
    removed = []
    monkeypatch.setattr(layout, "STATE", str(folder / "state"))
    assert ledgers.read("named") == {"mine:1": "localhost/hostler/engine:0123456789ab"}
    assert ledgers.read("placed") == {"/srv/model/m.gguf": [4320, 1798520000000000000, 131077]}
    assert ledgers.read("workspaces") == {"/srv/hostler/workspaces/engine": "engine"}
    assert prepared.read("chat") == ["[Container]\nContainerName=chat\n", "#!/bin/sh\nexec serve\n"]
    history = documents.load(ledgers.path_of("history/chat"))
    require_shape(history, list[HistoryEntry], "history")
    assert history[0]["source"]["changes"] == "working tree + 1 patch"
    (release_id,) = os.listdir(folder / "releases/chat")
    require_shape(release := deployed.release(str(folder), "chat", release_id), Release, "release")
    assert release["dialect"] == 3 and history[0]["edition"] == release["edition"]
    assert release["settings"]["patches"] == [["fix.diff", "5d1c0b7a9e34"]]
    monkeypatch.setattr(commands, "attempt", lambda argv, timeout: removed.append(argv[-1]))
    monkeypatch.setattr(commands, "run", lambda argv: "[]")
    unsynced_images.discard(print)
    assert removed == ["localhost/hostler/engine:0123456789ab"]


def test_the_first_versions_releases_can_be_compared_with_and_without_settings():
    first, second = (deployed.release(str(VERSIONS[0]), "chat", each) for each in ("1a5af242e0d7", "080bb7e25d16"))
    with_settings = deployed.release(str(VERSIONS[0] / "added"), "chat", second["id"])
    assert wording.in_a_line(wording.between(first, second)) == "flag --ctx-size: 2048 -> 4096"
    assert wording.between(second, with_settings) == []


def test_what_a_rename_added_to_the_first_version_opens(monkeypatch):
    folder = VERSIONS[0] / "added"
    monkeypatch.setattr(layout, "STATE", str(folder / "state"))
    record = deployed.record("chat")
    require_shape(record, Record, "record")
    assert record["other_names"] == record["rolled_back_from"] == ["talk"]
    assert [entry["service"] for entry in documents.load(ledgers.path_of("history/chat"))] == ["talk"]
    lockfile = Lockfile(folder)
    lockfile.hand_over("chat", "talk")
    assert lockfile.get("talk", Ref("git", "https://git.invalid/engine", "main")) == {"id": "2" * 40}


def test_a_stop_for_a_time_opens(monkeypatch):
    monkeypatch.setattr(layout, "STATE", str(VERSIONS[0] / "added/state"))
    require_shape(record := deployed.record("paused"), Record, "record")
    assert deadline_of(record) == record["interim"]["since"] + 3600


def test_a_takeover_from_docker_opens(monkeypatch):
    monkeypatch.setattr(layout, "STATE", str(VERSIONS[0] / "added/state"))
    require_shape(record := deployed.record("moved"), Record, "record")
    assert record["retired"] == {"docker:vllm": "on-failure:3"}
    require_shape(switch := documents.load(ledgers.path_of(f"switches/{record['takeover']}")), Switch, "switch")
    assert was_running(switch["stop"][0])
    require_shape(copies := ledgers.read("copied"), dict[str, CopiedImage], "copied")
    assert list(copies) == ["vllm/vllm-openai"]


def test_a_watchdogs_settings_and_incidents_open(monkeypatch):
    monkeypatch.setattr(layout, "STATE", str(VERSIONS[0] / "added/state"))
    require_shape(settings := ledgers.read("watchdog"), InstalledWatch, "watchdog")
    assert settings["services"] == {"chat": {"every": 60, "failures": 3}}
    require_shape(found := incidents.read("chat"), Incidents, "incidents")
    assert [entry["outcome"] for entry in found["entries"]] == ["restarted", "failing"]


def test_a_services_measurements_open(monkeypatch):
    monkeypatch.setattr(layout, "STATE", str(VERSIONS[0] / "added/state"))
    require_shape(found := measurements.read("chat"), list[KeptMeasurement], "measurements")
    assert found[0]["release"] == "19b78a2473d5" and found[0]["points"][0]["figures"]["first_token_seconds"] == 0.48863


def test_a_gateways_release_opens():
    folder = VERSIONS[0] / "added"
    (release_id,) = os.listdir(folder / "releases/gateway")
    require_shape(release := deployed.release(str(folder), "gateway", release_id), Release, "release")
    assert release["gateway"]["routing"]["replicas"][0]["models"] == ["chat"]


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ("git@example.org:e.git fix/at at 3f2a91c00000", {"git": "git@example.org:e.git", "commit": "3f2a91c00000"}),
        ("docker.io/org/e:1 at 3f2a91c00000", None),
        ("localhost/e:1", None),
    ],
)
def test_a_release_that_predates_its_source_key_gets_it(tmp_path, origin, source):
    documents.save(store_paths.release_file(str(tmp_path), "chat", "r1"), {"origins": {"image": origin}})
    assert deployed.release(str(tmp_path), "chat", "r1")["source"] == source


def test_every_version_has_its_files():
    assert [folder.name for folder in VERSIONS] == [str(number + 1) for number in range(documents.FORMAT)]


def test_a_newer_file_on_a_host_is_refused(tmp_path):
    (tmp_path / "new.json").write_text(json.dumps({"format": documents.FORMAT + 1, "data": {}}))
    with pytest.raises(Failure, match="Upgrade Hostler"):
        documents.load(str(tmp_path / "new.json"))


def test_a_sweep_that_was_cut_off_opens(monkeypatch):
    monkeypatch.setattr(layout, "STATE", str(VERSIONS[0] / "added/state"))
    require_shape(sweep := ledgers.read("sweep"), Sweep, "sweep")
    assert [each["result"] for each in sweep["trials"].values()] == ["measured"] and len(sweep["unended"]) == 1
