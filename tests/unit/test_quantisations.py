"""`hub: REPO:QUANT`."""

import json
import random

import pytest

from hostler.config import layers, variants
from hostler.config.schema import Source
from hostler.errors import Invalid
from hostler.pins import file_selection, pinning, quantisations
from hostler.pins.lockfile import Lockfile
from hostler.plan.changes import wording
from lab.hub import Hub
from unit_support import projects, releases

SHARDS = [f"Q8_0/m-Q8_0-0000{n}-of-00003.gguf" for n in (1, 2, 3)]
REPO = [
    *("README.md", "imatrix.gguf", "mmproj-F16.gguf", "mtp-m-Q4_0.gguf", "mtp-m-Q4_K_M.gguf", "m-BF16.gguf"),
    *("m-F16.gguf", "m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m-UD-Q4_K_XL.gguf", "m.i1-IQ3_M.gguf", "m-Q6_K.gguf"),
    *("m-Q6_K_L.gguf", "m-q5_k_s.gguf", "Q2_K/m.gguf", *SHARDS),
]


def selected(quantisation, names=REPO, is_draft=False, **keys):
    return file_selection.select(names, Source(hub=f"org/m:{quantisation}", **keys), "gguf", is_draft)


@pytest.mark.parametrize(
    ("quantisation", "file"),
    {
        "Q4_K_M": "m-Q4_K_M.gguf",
        "q4_k_m": "m-Q4_K_M.gguf",
        "Q5_K_S": "m-q5_k_s.gguf",
        "UD-Q4_K_M": "m-UD-Q4_K_M.gguf",
        "Q4_K_XL": "m-UD-Q4_K_XL.gguf",
        "IQ3_M": "m.i1-IQ3_M.gguf",
        "i1-IQ3_M": "m.i1-IQ3_M.gguf",
        "Q6_K": "m-Q6_K.gguf",
        "F16": "m-F16.gguf",
        "Q2_K": "Q2_K/m.gguf",
        "mmproj-F16": "mmproj-F16.gguf",
        "mtp-m-Q4_0": "mtp-m-Q4_0.gguf",
    }.items(),
)
def test_a_quantisation_names_one_file(quantisation, file):
    assert selected(quantisation) == ([file], file)


def test_a_split_file_brings_its_parts():
    assert selected("Q8_0") == (SHARDS, SHARDS[0])
    with pytest.raises(Invalid, match=r"00002-of-00003\.gguf is not there"):
        selected("Q8_0", SHARDS[::2])


@pytest.mark.parametrize("quantisation", ["Q4_K", "Q3_M", "Q4_0", "Q4.K.M", "main"])
def test_no_match_lists_what_there_is(quantisation):
    with pytest.raises(Invalid, match=f"It has no quantisation {quantisation}") as caught:
        selected(quantisation)
    listed = caught.value.message.rpartition("It has ")[2]
    assert listed == "Q2_K, Q8_0, BF16, F16, Q4_K_M, Q6_K, Q6_K_L, UD-Q4_K_M, UD-Q4_K_XL, q5_k_s, i1-IQ3_M."


def test_a_repo_of_safetensors_has_none():
    with pytest.raises(Invalid, match=r"no GGUF model, so :v1 names nothing\. A branch or tag goes in `revision`"):
        selected("v1", ["config.json", "model.safetensors"])


def test_two_matches_are_not_left_to_chance():
    names = ["m-7B-Q4_0.gguf", "m-13B-Q4_0.gguf"]
    with pytest.raises(Invalid, match=r"names 2 of its files: m-13B-Q4_0\.gguf, m-7B-Q4_0\.gguf"):
        selected("Q4_0", names)
    assert selected("7b-Q4_0", names)[1] == selected("Q4_0", names, exclude=["*13B*"])[1] == names[0]


def test_a_file_that_is_there_both_whole_and_split_is_one_model():
    assert selected("Q8_0", [*SHARDS, "Q8_0/m-Q8_0.gguf"])[0] == SHARDS


def test_a_repo_with_several_and_no_choice_shows_the_form():
    with pytest.raises(Invalid, match="Or name its quantisation, as in `hub: org/m:Q2_K`"):
        file_selection.select(REPO, Source(hub="org/m"), "gguf")


def test_a_draft_takes_the_head_beside_the_model():
    assert selected("Q4_K_M", is_draft=True)[1] == "mtp-m-Q4_K_M.gguf"
    assert selected("Q6_K", is_draft=True)[1] == "m-Q6_K.gguf"


def test_include_adds_to_it():
    assert selected("F16", include=["*.md"]) == (["README.md", "m-F16.gguf"], "m-F16.gguf")


def test_the_name_that_is_listed_for_a_model_chooses_it():
    chance, named = random.Random(19), 0
    pieces = [
        ["", "a/", "Q4_0/"],
        ["m", "m-7B", "mtp-m", "ü m"],
        ["-Q4_0", ".i1-Q4_0", "-BF16", "-f16", ""],
        ["", "-v2"],
    ]
    for _ in range(100):
        names = ["".join(map(chance.choice, pieces)) + ".gguf" for _ in range(5)]
        for model in quantisations.models(names):
            if name := quantisations.name_of(model, names):
                named += 1
                assert selected(name, chance.sample(names, len(names)))[1] == model
    assert named > 200


def service(**keys):
    return projects.service_yaml(engine="llamacpp", **keys)


def test_it_is_the_release_that_the_files_name_gives(tmp_path):
    def release(model, draft, adapter, other):
        text = service(model=model, draft=draft, adapters=f"{{a: {adapter}}}", files=f"{{/p.gguf: {other}}}")
        return releases.wanted(tmp_path, text, hub_files=REPO).release

    files = [SHARDS[0], "mtp-m-Q4_0.gguf", "m-F16.gguf", "mmproj-F16.gguf"]
    by_file = release(*(f"{{hub: org/m, file: {file}}}" for file in files))
    by_name = release(*(f"{{hub: org/m:{name}}}" for name in ["Q8_0", "Q4_0", "f16", "mmproj"]))

    assert len(by_name["id"]) == 12 and "--mmproj /models/main/mmproj-F16.gguf" in by_name["entrypoint"]
    assert {key for key in by_file if by_file[key] != by_name[key]} == {"edition", "settings"}


def test_a_change_of_quantisation_names_the_key_and_the_file(tmp_path):
    models = ("{hub: org/m:Q6_K}", "{hub: org/m:Q8_0}")
    old, new = (releases.wanted(tmp_path, service(model=each), hub_files=REPO).release for each in models)

    assert wording.in_a_line(wording.between(old, new)).split("; ") == [
        "model.hub: org/m:Q6_K -> org/m:Q8_0",
        f"flag --model: /models/main/m-Q6_K.gguf -> /models/main/{SHARDS[0]}",
    ]


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        ("{hub: org/m:Q4_0, file: m.gguf}", "chooses its file twice, by :Q4_0 and by `file`"),
        ("{hub: org/m:m.gguf}", "Write `hub: org/m`, `file: m.gguf`"),
        ('{hub: "org/m:"}', "such as Qwen/Qwen3-8B-GGUF:Q4_K_M"),
        ("{hub: org/m:Q4:Q8}", "such as Qwen/Qwen3-8B-GGUF:Q4_K_M"),
    ],
)
def test_bad_forms(tmp_path, model, complaint):
    (found,) = projects.complaints(tmp_path, service(model=model))
    assert "all.yaml:5" in found and complaint in found


def test_the_command_line_takes_it_in_the_place_of_a_file(tmp_path):
    text = service(model="{hub: org/m, file: m-F16.gguf}")
    varied = [
        layers.from_variant("chat", each.nested()) for each in variants.of(["model.hub=org/m:F16,org/m:Q8_0"], {})
    ]
    ways = [{"overrides": ["services.chat.model.hub=hf.co/org/m:Q6_K"]}, *({"variant": [each]} for each in varied)]

    found = [projects.config(tmp_path, text, **way).services["chat"].model for way in ways]

    assert [(each.repo, each.quantisation) for each in found] == [("org/m", name) for name in ("Q6_K", "F16", "Q8_0")]


def test_all_quantisations_share_the_repos_pin(tmp_path, monkeypatch):

    hub = Hub("127.0.0.1")
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    commit = hub.publish("org/m", {name: name.encode() for name in REPO})
    lockfile = Lockfile(tmp_path)
    try:
        moves = [
            pinning.pin(projects.load(tmp_path, service(model=model, image="{local: e}")), lockfile)
            for model in ("{hub: org/m:Q8_0}", "{hub: org/m:F16}", "{hub: org/m, file: m-F16.gguf}")
        ]
    finally:
        hub.close()
    lockfile.save()

    assert list(map(len, moves)) == [1, 0, 0]
    assert json.loads(lockfile.path.read_text())["pins"]["chat"]["hub org/m main"]["id"] == commit
