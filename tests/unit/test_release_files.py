import hashlib
import re
from pathlib import Path

import pytest

import hostler
from hostler.config.schema import Source
from hostler.errors import Invalid
from hostler.pins.file_selection import select
from hostler.release import waiting
from unit_support import service_yaml, snapshot, wanted, write

SPLIT = "q/m-00001-of-00002.gguf q/m-00002-of-00002.gguf"
EMBEDDING = "config.json modules.json model.safetensors 1_Pooling/config.json 2_Dense/pytorch_model.bin"
SHA = hashlib.sha256(b"weights").hexdigest()


@pytest.mark.parametrize(
    ("weights", "keys", "staged", "left", "entry"),
    [
        (
            "folder",
            {},
            "config.json model.safetensors model.safetensors.index.json tokenizer.model modeling.py",
            "pytorch_model.bin pytorch_model.bin.index.json m.gguf onnx/model.onnx original/a.pth README.md",
            None,
        ),
        ("folder", {}, "config.json pytorch_model.bin", "training_args.bin .gitattributes", None),
        ("folder", {}, "config.json params.json model.safetensors", "consolidated.safetensors", None),
        ("folder", {}, "params.json consolidated.safetensors", "", None),
        ("folder", {}, "config.json params.json model.safetensors.index.json consolidated.safetensors", "", None),
        ("gguf", {}, "m-IQ4_XS-imatrix.gguf", "m.imatrix.gguf mmproj-Q8_0.gguf", "m-IQ4_XS-imatrix.gguf"),
        ("folder", {}, EMBEDDING, "pytorch_model.bin openvino/openvino_model.bin", None),
        ("folder", {"exclude": "*.safetensors"}, "config.json pytorch_model.bin", "model.safetensors", None),
        ("folder", {"include": ["*.json", "extra"]}, "config.json extra/a.pt", "model.safetensors", None),
        ("folder", {}, "m.gguf", "README.md", "m.gguf"),
        ("gguf", {}, "m.gguf", "mmproj-f16.gguf model.safetensors", "m.gguf"),
        ("gguf", {}, SPLIT, "README.md", "q/m-00001-of-00002.gguf"),
        ("gguf", {"file": "q/m-00002-of-00002.gguf"}, SPLIT, "b.gguf", "q/m-00001-of-00002.gguf"),
        ("gguf", {"file": "a.gguf", "include": "mmproj*"}, "a.gguf mmproj.gguf", "b.gguf", "a.gguf"),
        (None, {}, "README.md docs/a.png", "", None),
    ],
)
def test_only_what_the_engine_loads_is_staged(weights, keys, staged, left, entry):
    assert select(f"{left} {staged}".split(), Source(hub="a/b", **keys), weights) == (sorted(staged.split()), entry)


@pytest.mark.parametrize(
    ("keys", "names", "message"),
    [
        ({}, "a.gguf b.gguf", "Choose one with `file`: a.gguf, b.gguf"),
        ({}, "model.safetensors", "no GGUF file"),
        ({}, "m-00001-of-00002.gguf", "m-00002-of-00002.gguf is not there"),
        ({"file": "model-q4.gguf"}, "model-Q4.gguf", "Did you mean model-Q4.gguf"),
        ({"include": "*.bin"}, "a.gguf", "`include` matches none"),
        ({"exclude": "*"}, "a.gguf", "`exclude` leaves none"),
    ],
)
def test_a_choice_that_cannot_be_made(keys, names, message):
    with pytest.raises(Invalid, match=message):
        select(names.split(), Source(hub="a/b", **keys), "gguf")


@pytest.mark.parametrize(
    ("model", "volume", "inside"),
    [
        ("{path: ~/m.gguf}", "/home/ops/m.gguf:/models/main/m.gguf", "/models/main/m.gguf"),
        ("{path: /mnt, file: q/m.gguf}", "/mnt:/models/main", "/models/main/q/m.gguf"),
        ("{path: /mnt/m-00002-of-00002.gguf}", "/mnt:/models/main", "/models/main/m-00001-of-00002.gguf"),
    ],
)
def test_a_path_is_mounted_read_only_where_it_is(tmp_path, model, volume, inside):
    found = wanted(tmp_path, service_yaml(engine="llamacpp", model=model))
    assert f"\nVolume={volume}:ro\n" in found.release["unit"]
    assert (found.command.launch.model, found.release["trees"]) == (inside, {})


@pytest.mark.parametrize(
    "model",
    ["{upload: m/a b.gguf}", "{upload: m}", f"{{url: 'https://example.org/a%20b.gguf?s=1', sha256: {SHA.upper()}}}"],
)
def test_uploads_and_urls_are_staged_by_hash(tmp_path, model):
    write(tmp_path, {"m/a b.gguf": b"weights", "m/.cache/other.gguf": b""})
    found = wanted(tmp_path, service_yaml(engine="llamacpp", model=model))
    assert list(found.release["trees"].values()) == [{"a b.gguf": f"sha256:{SHA}"}]
    assert found.command.launch.model == "/models/main/a b.gguf"


def test_an_upload_with_another_hash_is_refused(tmp_path):
    write(tmp_path, {"m.gguf": b"weights"})
    with pytest.raises(Invalid, match=f"all.yaml:5: services.chat.model: m.gguf has sha256:{SHA}"):
        wanted(tmp_path, service_yaml(model=f"{{upload: m.gguf, sha256: {'0' * 64}}}"))


def test_the_unit_uses_only_keys_that_podman_4_9_knows():
    """One unknown key drops the whole unit, and the lab has a newer podman."""
    known = {"AddDevice", "ContainerName", "Exec", "Image", "Label", "Network", "PodmanArgs", "PublishPort"}
    known |= {"PidsLimit", "Pull", "RunInit", "Secret", "SecurityLabelDisable", "ShmSize", "Volume"}
    template = (Path(hostler.__file__).parent / "templates/unit.container.j2").read_text()
    section = template.partition("\n[Container]\n")[2].partition("\n[Service]\n")[0]
    assert set(re.findall(r"(?m)^(\w+)=", section)) == known


@pytest.mark.parametrize(("counts_threads", "limit"), [(True, 4194304), (False, 0)])
def test_threads_are_not_limited_in_a_way_that_any_runtime_misreads(tmp_path, counts_threads, limit):
    unit = wanted(tmp_path, service_yaml(), snapshot(counts_threads=counts_threads)).release["unit"]
    assert f"\nPidsLimit={limit}\n" in unit and "\nTasksMax=infinity\n" in unit


@pytest.mark.parametrize(
    ("option", "has_init"), [("--pids-limit=9", True), ("--pid=host", False), ("--pid host", False)]
)
def test_there_is_an_init_where_podman_has_a_place_for_one(tmp_path, option, has_init):
    unit = wanted(tmp_path, service_yaml(unit=f"{{Container: {{PodmanArgs: '{option}'}}}}")).release["unit"]
    assert ("RunInit=true" in unit) == has_init


def test_a_start_limit_of_the_users_own_still_counts(tmp_path):
    unit = wanted(tmp_path, service_yaml(unit="{Unit: {StartLimitBurst: 3}}")).release["unit"]
    assert re.findall(r"(?m)^StartLimit.*", unit) == [
        "StartLimitIntervalSec=1h",
        "StartLimitBurst=6",
        "StartLimitBurst=3",
    ]


def test_mount_units_are_named_as_systemd_names_them():
    assert waiting.mount_units(["/.a/b-c d/é.e_f"])[-1] == r"\x2ea-b\x2dc\x20d-\xc3\xa9.e_f.mount"
