"""Decisions about hosts that differ from the usual. Programs and settings here are stand-ins in a temporary folder."""

import os

import pytest

from hostler.agent.runtime import cdi, containers_conf, podman, prerequisites, unit_files
from hostler.agent.state import layout
from hostler.agent.system import environment
from hostler.plan import machine, service
from hostler.shared import cdi_specs
from hostler.shared.failure import Failure
from lab.gpus import NVIDIA_DRIVER, NVIDIA_GPUS
from lab.standin import nvidia_ctk
from unit_support import cases, projects, releases, snapshots, write

CARDS = [snapshots.nvidia(card["index"], uuid=card["uuid"]) for card in NVIDIA_GPUS]


def custom(**keys):
    command = ["serve", "{host}", "--bind={host}:{port}"]
    return projects.service_yaml(
        **{"engine": "custom", "image": {"pull": "example.org/a:1"}, "command": command, **keys}
    )


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A rootless user's host."""
    for name in ("CONTAINERS_CONF", "CONTAINERS_CONF_OVERRIDE", "CONTAINERS_STORAGE_CONF"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", f"{tmp_path}/config")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin")
    monkeypatch.setattr(containers_conf, "_SYSTEM", (f"{tmp_path}/usr.conf", f"{tmp_path}/etc.conf"))
    monkeypatch.setattr(cdi, "_FOLDERS", (f"{tmp_path}/etc", f"{tmp_path}/run"))
    monkeypatch.setattr(layout, "ROOTFUL", False)
    monkeypatch.setattr(layout, "RUNTIME", str(tmp_path))
    monkeypatch.setattr(layout, "user", lambda: "op")
    return tmp_path


def program(root, name, script):
    write(root, {f"bin/{name}": f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n"})
    (root / "bin" / name).chmod(0o755)


def with_podman(monkeypatch, version):
    monkeypatch.setattr(podman, "describe", lambda: {"version": version})


def test_systemds_quoting_of_a_variable():
    assert environment._unquote(r"$'/b c\'d$x é\n\\'") == "/b c'd$x é\n\\"


def test_later_files_of_containers_conf_win_and_lists_can_append(root, monkeypatch):
    files = {
        "usr.conf": '[engine]\n#dirs = ["no"]\ndirs = ["a"]\n[network]\ndirs = ["other"]\n',
        "etc.conf.d/1.conf": "[engine]\ndirs = [\n 'b#', # \"no\"\n {append=true}]\n",
        "only.conf": '[engine]\ndirs = ["only"]',
    }
    write(root, files)
    assert containers_conf.strings("engine", "dirs", ["default"]) == ["a", "b#"]
    write(root, {"config/containers/containers.conf": '[engine]\ndirs = ["own"]'})
    assert containers_conf.strings("engine", "dirs", []) == ["own"]
    monkeypatch.setenv("CONTAINERS_CONF", f"{root}/only.conf")
    assert containers_conf.strings("engine", "dirs", []) == ["only"]


@pytest.mark.parametrize(("version", "linked"), [("5.2.5", []), ("5.3.0", ["own/link"])])
def test_quadlets_search(root, monkeypatch, version, linked):
    with_podman(monkeypatch, version)
    folders = ["own/a/b", "own/chat.container.d", "sys/users/7", "sys/users/8", "sys/users/all", "far"]
    write(root, {f"{folder}/file": "" for folder in folders})
    (root / "own/link").symlink_to(root / "far")
    monkeypatch.setattr(layout, "SYSTEM_QUADLETS", f"{root}/sys")

    def search(*tops):
        monkeypatch.setattr(layout, "QUADLET_SEARCH", [f"{root}/{top}" for top in tops])
        return [os.path.relpath(folder, root) for folder in unit_files.quadlet_folders()]

    assert search("own") == ["own", "own/a", "own/a/b", *linked]
    assert search("sys/users", "sys/users/7") == ["sys/users", "sys/users/all", "sys/users/7"]
    assert search("sys") == ["sys"]


@pytest.mark.parametrize(
    ("files", "getsubids", "cause"),
    [
        ({"/etc/subuid": "op:1:9", "/etc/subgid": f"{layout.UID}:1:9"}, None, None),
        ({"/etc/subuid": "op:1:9", "/etc/subgid": "stop:1:9"}, None, "op has no line in /etc/subgid."),
        ({"/etc/nsswitch.conf": "subid: files"}, None, "op has no line in /etc/subuid or /etc/subgid."),
        ({"/etc/nsswitch.conf": "subid: sss"}, 0, None),
        ({"/etc/nsswitch.conf": "subid: sss"}, None, None),
        ({"/etc/nsswitch.conf": "subid: sss"}, 1, "sss, which /etc/nsswitch.conf names"),
        ({"/etc/containers/storage.conf": 'ignore_chown_errors = "true"'}, None, None),
        ({"/etc/containers/storage.conf": '#ignore_chown_errors = "true"'}, None, "op has no line"),
    ],
)
def test_where_subordinate_ids_come_from(root, monkeypatch, files, getsubids, cause):
    monkeypatch.setattr(prerequisites.disk, "peek", lambda path: files.get(path, ""))
    if getsubids is not None:
        program(root, "getsubids", f"exit {getsubids}")
    problem = prerequisites.id_problem()
    assert problem[0].startswith(cause) if cause else problem is None


@pytest.mark.parametrize("built", [True, False])
def test_one_user_id_refuses_only_an_image_that_is_still_to_be_unpacked(tmp_path, built):
    case = cases.case(tmp_path, custom(), snapshots.snapshot(id_problem=["None.", "Add."]), release={"built": built})
    assert ("subordinate-ids" in cases.verdicts(case)) != built


@pytest.mark.parametrize(
    ("version", "setting", "read"),
    [
        ("5.4.2", '["/opt/cdi"]', ["etc", "run"]),
        ("5.5.0", None, ["etc"]),
        ("5.5.2", '["{root}/own"]', ["own"]),
        ("5.6.0", None, ["etc", "run"]),
    ],
)
def test_the_folders_that_each_podman_reads_specs_from(root, monkeypatch, version, setting, read):
    with_podman(monkeypatch, version)
    write(root, {"etc.conf": f"[engine]\ncdi_spec_dirs = {setting.format(root=root)}" if setting else ""})
    assert cdi.folders() == [f"{root}/{folder}" for folder in read]


def test_a_unit_waits_for_a_spec_where_podman_reads_them(tmp_path):
    snapshot = snapshots.snapshot(gpus=CARDS, cdi_folders=["/opt/my cdi"])
    assert "/var/run/cdi/* /opt/my?cdi/*;" in releases.wanted(tmp_path, custom(), snapshot).release["unit"]


def spec(root, cards, form="yaml"):
    write(root, {f"libcuda.so.{NVIDIA_DRIVER}": ""})
    return nvidia_ctk.render(cards, form).replace("/usr/lib/nvidia", str(root))


@pytest.mark.parametrize("form", ["yaml", "json"])
@pytest.mark.parametrize(("platform", "names"), [("wsl", ["all", "all"]), ("jetson", ["0", "1"])])
def test_a_spec_with_no_uuid_is_not_stale(root, form, platform, names):
    write(root, {f"etc/nvidia.{form}": spec(root, [{**card, "platform": platform} for card in NVIDIA_GPUS], form)})
    assert cdi.problem(CARDS, NVIDIA_DRIVER) is None
    assert [card["device"] for card in cdi.with_devices(CARDS)] == [f"nvidia.com/gpu={name}" for name in names]


def test_a_replaced_card_is_not_passed_by_its_index(root):
    write(root, {"etc/nvidia.yaml": spec(root, NVIDIA_GPUS)})
    assert "lacks GPU-new" in cdi.problem([snapshots.nvidia(0, uuid="GPU-new")], NVIDIA_DRIVER)


def test_every_replaced_spec_is_kept_and_a_useless_one_replaces_none(root, monkeypatch):
    monkeypatch.setattr(cdi.gpus, "nvidia", lambda: (CARDS, NVIDIA_DRIVER))
    monkeypatch.setattr(cdi.time, "strftime", lambda _: "now")
    program(root, "nvidia-ctk", f"cat {root}/made")
    for old in ("first", "second"):
        write(root, {"etc/nvidia.yaml": old, "made": spec(root, NVIDIA_GPUS)})
        cdi.regenerate(cdi.folders())
    write(root, {"made": spec(root, NVIDIA_GPUS[:1])})
    with pytest.raises(Failure, match="lacks GPU-00000002"):
        cdi.regenerate(cdi.folders())
    assert [path.read_text() for path in sorted(root.glob("etc/*"))] == [spec(root, NVIDIA_GPUS), "first", "second"]


def test_on_wsl_a_variable_chooses_among_the_cards(tmp_path):
    snapshot = snapshots.snapshot(gpus=[{**card, "device": cdi_specs.EVERY_GPU} for card in CARDS])
    assert releases.wanted(tmp_path, custom(gpus=[1]), snapshot).command.env["CUDA_VISIBLE_DEVICES"] == "1"


def test_a_release_from_before_wsls_gpus_were_found_is_still_recognised(tmp_path):
    snapshot = snapshots.snapshot(wsl=True)
    installed = releases.wanted(tmp_path, custom(), snapshot, dialect=1).release
    snapshot["services"]["chat"]["release"], snapshot["gpus"] = installed, CARDS
    assert releases.wanted(tmp_path, custom(), snapshot, dialect=1).release["id"] == installed["id"]
    assert releases.wanted(tmp_path, custom(gpus=[0]), snapshot, dialect=1).release["gpus"]
    assert releases.wanted(tmp_path, custom(), snapshot).release["gpus"]


@pytest.mark.parametrize(("dialect", "kinds"), [(1, []), (2, ["init-missing"])])
def test_only_a_unit_with_an_init_needs_one(tmp_path, dialect, kinds):
    snapshot = snapshots.snapshot(missing_init="catatonit")
    wanted = releases.wanted(tmp_path, custom(), snapshot, dialect=dialect)
    plan = service.ServicePlan(wanted.inputs, snapshots.service_status(), wanted)
    assert [str(finding.kind) for finding in machine.of_machine(None, snapshot, [plan])] == kinds


@pytest.mark.parametrize(
    ("host", "keys", "dialect", "bound"),
    [
        ({}, {}, 2, ["::", "--bind=[::]:8000"]),
        ({}, {}, 1, ["0.0.0.0", "--bind=0.0.0.0:8000"]),
        ({}, {"network": "host"}, 1, ["::1", "--bind=::1:8000"]),
        ({"pasta": False}, {}, 2, ["0.0.0.0", "--bind=0.0.0.0:8000"]),
        ({}, {"unit": {"Container": {"Network": "own"}}}, 2, ["0.0.0.0", "--bind=0.0.0.0:8000"]),
        ({}, {"unit": {"Container": {"Network": "pasta:-6"}}}, 2, ["::", "--bind=[::]:8000"]),
    ],
)
def test_what_an_engine_binds_for_clients_of_ipv6(tmp_path, host, keys, dialect, bound):
    wanted = releases.wanted(tmp_path, custom(listen="::1", **keys), snapshots.snapshot(**host), dialect=dialect)
    assert wanted.command.argv[1:] == bound


@pytest.mark.parametrize(
    ("listen", "keys", "is_refused"),
    [
        ("fd00::1", {}, True),
        ("::", {"network": "host"}, False),
        ("::", {"unit": {"Container": {"Network": "six"}}}, True),
        ("fd00::1", {"unit": {"Container": {"PodmanArgs": "--network=six"}}}, False),
    ],
)
def test_rootful_podman_publishes_on_ipv6_only_through_an_ipv6_network(tmp_path, listen, keys, is_refused):
    case = cases.case(tmp_path, custom(listen=repr(listen), **keys), snapshots.snapshot(rootful=True))
    assert ("listen-ipv6" in cases.verdicts(case)) == is_refused
