"""What is said of the difference between two releases."""

import json

import pytest

from hostler.plan.changes import wording
from unit_support import amd, corpus, nvidia, plans, service_yaml, snapshot, wanted, write

GIT = "git: 'https://example.org/engine'"
CUSTOM = {"engine": "custom", "command": "[serve]"}
LONG = "word " * 40
OWN_UNIT = '[Container]\nLabel=team=search\n{% include "hostler/unit.container.j2" %}'


@pytest.fixture
def release(tmp_path):
    def make(keys=None, host=None, **how):
        with plans.compiling_once():
            return wanted(tmp_path, service_yaml(**(keys or {})), snapshot(**(host or {})), **how).release

    return make


def words(old, new):
    return wording.in_a_line(wording.between(old, new))


def early(release):
    """As an earlier Hostler stored it."""
    return {key: value for key, value in release.items() if key != "settings"}


# fmt: off
KEYS = [
    ({"args": "{chunk: 512}"}, {"args": "{chunk: 1024}"}, "args.chunk: 512 -> 1024"),
    ({"args": "{a: 1}"}, {"args": "{eager: true}"}, "args.-a: 1 -> (unset); args.eager: (unset) -> true"),
    ({"args": "{eager: true}"}, {"args": "{eager: false}"}, "args.eager: true -> false"),
    ({"args": "{sizes: [1, 2]}"}, {"args": "{sizes: [1, 2, 4]}"}, "args.sizes: [1, 2] -> [1, 2, 4]"),
    ({"args": "{mod: [[a], [b]]}"}, {"args": "{mod: [[a], [c]]}"}, "args.mod: [[a], [b]] -> [[a], [c]]"),
    ({"args": "{limit: {a: {b: 1}, c: 2}}"}, {"args": "{limit: {a: {b: 3}, c: 2}}"}, "args.limit.a.b: 1 -> 3"),
    ({"args": "{cfg: {think: 0}}"}, {"args": "{cfg: {think: false}}"}, "args.cfg.think: 0 -> false"),
    ({"args": "{cfg: {password: 12}}"}, {"args": "{cfg: {password: 34}}"},
     "args.cfg.password: changed in a part that is hidden"),
    ({"args": "{aa: 1, bb: 2}"}, {"args": "{bb: 2, aa: 1}"}, "release: the same flags, in another order"),
    ({"env": "{A: 1}"}, {"env": "{A: it's $5, B: ''}"}, 'env.A: 1 -> "it\'s $5"; env.B: (unset) -> ""'),
    ({}, {"env": "{HF_HUB_OFFLINE: 0}"}, "env.HF_HUB_OFFLINE: 1 (default) -> 0"),
    ({}, {"env": r'{A: "x\e[2J\ny"}'}, r'env.A: (unset) -> "x\u001b[2J\ny"'),
    ({}, {"port": 8001, "listen": "0.0.0.0"}, "listen: 127.0.0.1 -> 0.0.0.0; port: 8000 -> 8001"),
    ({}, {"network": "host"}, "network: private -> host"),
    ({}, {"served_name": "[new, chat]"}, "served_name: chat -> [new, chat]"),
    ({"stop_timeout": 7}, {"stop_timeout": "1m"}, "stop_timeout: 7 -> 60"),
    ({}, {"smoke": "{context: 8192}"}, "smoke.context: (unset) -> 8192"),
    ({}, {"unit": "{Service: {Nice: 5}}"}, "unit.Service.Nice: (unset) -> 5"),
    ({"settings": "{MAX_MODEL_LEN: 4096}"}, {"settings": "{MAX_MODEL_LEN: 8192}"},
     "settings.MAX_MODEL_LEN: 4096 -> 8192"),
    ({}, {"tuning": "{tokenizer_guard: false}"},
     "tuning.tokenizer_guard: true -> false; variable TOKENIZERS_PARALLELISM: false -> (unset)"),
    (CUSTOM, {**CUSTOM, "command": "[serve, --fast]"}, "command: [serve] -> [serve, --fast]"),
    ({}, {"binary": "/opt/vllm"}, "binary: (unset) -> /opt/vllm"),
    ({}, {"engine": "sglang"}, "engine: vllm -> sglang"),
    ({}, {"model": "{hub: org/other}"}, "model.hub: org/model -> org/other"),
    ({**CUSTOM, "model": "{path: /a.gguf}"}, {**CUSTOM, "model": "{path: /b.gguf}"}, "model.path: /a.gguf -> /b.gguf"),
    ({}, {"files": "{/etc/a.json: {path: /a}}"}, "files./etc/a.json: path /a added"),
    ({}, {"image": "{pull: docker.io/org/engine:2}"}, "image.pull: docker.io/org/engine:1 -> docker.io/org/engine:2"),
    ({"image": f"{{{GIT}}}"}, {"image": f"{{{GIT}, ref: v2}}"}, "image.ref: HEAD -> v2"),
    ({"image": f"{{{GIT}}}"}, {"image": f"{{{GIT}, build_args: {{A: 1}}}}"}, "image.build_args.A: (unset) -> 1"),
]
# fmt: on


@pytest.mark.parametrize(("old", "new", "expected"), KEYS, ids=[each[2] for each in KEYS])
def test_a_key_is_named_with_both_values(release, old, new, expected):
    assert words(release(old), release(new)) == expected


def test_long_values_are_cut_to_where_they_part(release):
    old, new = (release({"env": f"{{A: {LONG}{word} {LONG}}}"}) for word in ("left", "right"))
    [found] = wording.between(old, new)
    assert len(found.words) < 140 and " left " in found.words and " right " in found.words and LONG in found.old
    many = release({"args": json.dumps({f"flag{number}": True for number in range(25)})})
    assert words(release(), many).endswith("args.flag19: (unset) -> true; and 5 more")


@pytest.mark.parametrize("stored", [dict, early])
def test_a_moved_pin_is_a_range_or_two_digests(release, stored):
    keys = {"image": f"{{{GIT}, ref: main}}"}
    new = release(keys, commit="ab" * 20, hub_files={"config.json": "", "model.safetensors": "new"})
    expected = "image: commits c0c0c0c0c0c0..abababababab; model: revisions c0c0c0c0c0c0..abababababab"
    assert words(stored(release(keys)), new) == expected
    moved = release(digest="sha256:" + "e2" * 32)
    assert words(stored(release()), moved) == "image: digest d1d1d1d1d1d1 -> digest e2e2e2e2e2e2"


def test_patches_are_named(release, tmp_path):
    def patched(*names):
        return release({"image": f"{{{GIT}, patches: [{', '.join(names)}]}}"})

    write(tmp_path, {"a.diff": "a", "b.diff": "b", "c.diff": "c"})
    old = patched("a.diff", "b.diff")
    assert words(old, patched("b.diff", "a.diff")) == "image.patches: [a.diff, b.diff] -> [b.diff, a.diff]"
    assert words(early(old), patched("a.diff")) == "image.patches: 2 patches -> 1 patch"
    write(tmp_path, {"a.diff": "edited"})
    expected = "image.patches: a.diff edited; image.patches: b.diff removed; image.patches: c.diff added"
    assert words(old, patched("a.diff", "c.diff")) == expected
    assert "other patches, options or hardware" in words(early(old), patched("a.diff", "b.diff"))


@pytest.mark.parametrize("stored", [dict, early])
def test_an_uploads_files_are_named(release, tmp_path, stored):
    keys = {"files": "{/etc/site: {upload: site}}"}
    write(tmp_path, {"site/a.txt": "a", "site/b.txt": "b"})
    old = stored(release(keys))
    write(tmp_path, {"site/a.txt": "edited", "site/c.txt": "c"})
    assert words(old, release(keys)) == "files./etc/site: a.txt edited, c.txt added"


def test_a_release_with_no_settings_is_read_from_its_unit_and_entrypoint(release):
    old = early(release({"args": "{chunk: 512, gone: a b}", "env": "{A: it's}", "unit": "{Service: {Nice: 5}}"}))
    new = release({"args": "{chunk: 1024}", "env": "{A: 2}"})
    expected = 'args.chunk: 512 -> 1024; env.A: "it\'s" -> 2; flag --gone: "a b" -> (unset); unit Nice: 5 -> (unset)'
    assert words(old, new) == expected
    assert words(old, early(new)).startswith('flag --chunk: 512 -> 1024; flag --gone: "a b" -> (unset); variable A')


@pytest.mark.parametrize(
    ("before", "reworded"),
    [
        ({}, {"port": 8000, "gpus": "[0]", "backend": "cuda", "ignore": "[flag-type]"}),
        ({}, {"env": "{HF_HUB_OFFLINE: 1}", "binary": "vllm", "tuning": "{kv_offload_fraction: 0.3}"}),
        ({}, {"model": "{hub: org/model, revision: v1, reuse: /old, exclude: nothing}"}),
        ({"settings": "{MAX_MODEL_LEN: 4096}"}, {"args": "{max-model-len: 4096}"}),
    ],
)
def test_a_key_that_was_reworded_to_no_effect_is_not_blamed_later(release, before, reworded):
    host = {"gpus": [nvidia()]}
    old = release(before, host)
    assert release(reworded, host)["id"] == old["id"] and words(old, release(reworded, host)) == ""
    assert words(old, release({**reworded, "port": 8001}, host)) == "port: 8000 -> 8001"
    assert words(old, release(reworded, {"gpus": [nvidia(target="10.0", device="nvidia.com/gpu=1")]})) == (
        "GPUs: 9.0 at 0000:41:00.0 -> 10.0 at 0000:41:00.0"
    )


def test_what_comes_from_no_key_is_named_beside_what_does(release, tmp_path):
    old, keys = release(host={"gpus": [nvidia()]}), {"args": "{chunk: 1}"}
    found = wording.between(old, release(keys, {"gpus": [nvidia(), nvidia(1)], "selinux": True}))
    assert [(each.key, each.cause) for each in found] == [
        ("args.chunk", "config"),
        ("GPUs", "other"),
        ("flag --tensor-parallel-size", "other"),
        ("variable CUDA_DEVICE_ORDER", "other"),
        ("unit SecurityLabelDisable", "other"),
    ]
    old = release()
    write(tmp_path, {"templates/unit.container.j2": OWN_UNIT})
    own = release()
    assert words(old, own) == "templates/unit.container.j2: added; unit Label: (unset) -> team=search"
    write(tmp_path, {"templates/unit.container.j2": "# A comment.\n" + OWN_UNIT})
    assert words(own, release(keys)) == "args.chunk: (unset) -> 1"


def test_a_build_for_another_gpu_is_not_put_down_to_the_config(release):
    keys = {"image": f"{{{GIT}}}"}
    found = words(release(keys, {"gpus": [amd()]}), release(keys, {"gpus": [amd(target="gfx1100")]}))
    assert found.startswith("image: the same source, built for other hardware") and "-> gfx1100 at" in found


def test_an_upgrade_that_comes_with_a_change_is_named(release):
    old = early(release({"args": "{chunk: 1}"}, dialect=1))
    del old["dialect"]
    change, upgrade = wording.between(old, release({"args": "{chunk: 2}"}))
    assert change.words == "args.chunk: 1 -> 2"
    assert upgrade.words.startswith("upgrade: written by a newer Hostler, and the unit differs in ")


def test_what_is_derived_for_an_image_that_is_not_there_yet_is_left_out(release):
    old = release(flags=["--shutdown-timeout"])
    new = release({"image": "{pull: docker.io/org/engine:2}"}, built=False)
    assert words(old, new) == "image.pull: docker.io/org/engine:1 -> docker.io/org/engine:2"


def test_no_credential_is_stored_in_the_settings_or_said(release):
    def leaky(mark):
        keys = {
            "image": f"{{{GIT}, build_args: {{INDEX: 'https://{mark}@pypi.example/x', NPM_TOKEN: {mark}}}}}",
            "model": f"{{url: 'https://example.org/m.gguf?sig={mark}', sha256: '{'a' * 64}'}}",
            "command": f"[serve, --password, {mark}, --api-key={mark}]",
            "args": f"{{hf-token: {mark}, extra: {{auth: {{user: {mark}}}}}, note: 'it is {mark}-declared'}}",
            "env": f"{{PROXY: 'http://me:{mark}@proxy', ODD: {mark}-declared}}",
            "unit": f"{{Container: {{Environment: A_KEY={mark}}}}}",
            "secrets": f"{{OWN: {{command: 'echo {mark}'}}}}",
        }
        return release({**CUSTOM, **keys}, secrets={"OWN": f"{mark}-declared"})

    old, new = leaky("hunter2"), leaky("hunter3")
    assert "hunter" not in json.dumps(new["settings"])
    for pair in ((old, new), (early(old), early(new)), (release(CUSTOM), new)):
        assert "hunter" not in repr(wording.between(*pair, ["hunter2-declared", "hunter3-declared"]))
    assert "args.hf-token: changed in a part that is hidden" in words(old, new)


def test_a_variable_that_becomes_a_secret_does_not_show_its_old_value(release):
    old, new = release({"env": "{OWN: hunter2}"}), release({"secrets": "{OWN: {env: A}}"}, secrets={"OWN": "other"})
    assert words(old, new) == "env.OWN: [hidden] -> (unset); secrets.OWN: added"


def test_any_two_releases_have_words_exactly_if_they_differ(tmp_path):
    with plans.compiling_once():
        made = list(corpus.releases(tmp_path).values())
    for old, new in zip(made, [*made[1:], made[0]], strict=True):
        assert not words(old, old) and not words(early(old), old)
        for pair in ((old, new), (early(old), new), (new, early(old))):
            assert [each for each in wording.between(*pair) if each.key != "release"]


def details(site, service="chat"):
    return {str(each.kind): each.detail for each in site.plan().services[service].findings}


CHAT = {"engine": "vllm", "image": {"pull": "docker.io/org/e:1"}, "model": {"hub": "org/m"}, "api_key": {"env": "KEY"}}


def test_a_plan_has_the_words_and_settings_alone_are_no_drift(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "first")
    site = plans.Site(tmp_path, {"chat": {**CHAT, "args": {"chunk": 512}}})
    del site.status()["release"]["settings"]
    assert plans.work(site.plan()) == {"nothing"} and details(site) == {}
    site.services["chat"]["load_timeout"] = "1m"
    assert details(site)["settings-changed"].startswith("load_timeout: ")
    site.services["chat"] = {**CHAT, "args": {"chunk": 1024}}
    monkeypatch.setenv("KEY", "second")
    found = details(site)
    assert found["secret-changed"] == "api_key (VLLM_API_KEY) has a new value"
    assert found["config-changed"] == "args.chunk: 512 -> 1024"


def test_a_gateways_routes_and_keys_go_by_name(tmp_path, monkeypatch):
    def declare(**gateway):
        write(tmp_path, {"group_data/a.yaml": json.dumps({"gateway": gateway})})

    for variable in ("KEY", "ALICE", "BOB", "CI"):
        monkeypatch.setenv(variable, f"key-of-{variable}")
    declare(keys={"alice": {"env": "ALICE"}, "ci": {"env": "CI"}})
    site = plans.Site(tmp_path, {"chat": {**CHAT, "listen": "0.0.0.0"}}, names="ab")
    declare(keys={"alice": {"env": "ALICE"}, "bob": {"env": "BOB"}}, hold="1m", port=4001)
    monkeypatch.setenv("ALICE", "another")
    site.services["chat"]["served_name"] = "talk"
    found = details(site, "gateway")
    assert found["secret-changed"] == "gateway.keys.alice has a new value"
    assert found["config-changed"].split("; ") == [
        "gateway.port: 4000 -> 4001",
        "gateway.keys.ci: removed",
        "gateway.keys.bob: added",
        "gateway.hold: 300 -> 60",
        "route to chat on a, models: [chat] -> [talk]",
        "route to chat on b, models: [chat] -> [talk]",
    ]


def test_a_groups_change_is_the_same_words_on_each_node(tmp_path):
    chat = {key: CHAT[key] for key in ("engine", "image", "model")} | {"nodes": ["a", "b"], "args": {"chunk": 1}}
    site = plans.Site(tmp_path, {"chat": chat}, names="ab")
    site.services["chat"]["args"]["chunk"] = 2
    for found in site.plans().values():
        assert found.services["chat"].reasons == ["config-changed: args.chunk: 1 -> 2"]
