import json
import os
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from hostler.engines.sglang import ENGINE
from hostler.release import image
from unit_support import amd, case, complaints, model_facts, nvidia, service_yaml, snapshot, verdicts, wanted, write
from unit_support.releases import COMMIT

GIB = 1 << 30
GIT = "{git: https://example.org/sglang, ref: main}"
TOOLS = ["native-hash", "c++17", "ninja", "python-headers", "openssl-headers"]
STORAGE = "{enable-hierarchical-cache: true, hicache-storage-backend: file}"
MODELS = {
    "sglang/srt/models/a.py": "class Layer(Base, Mixin): ...\n\nEntryClass = OneForCausalLM\n",
    "sglang/srt/models/b.py": "x: Union[Left, Right] = 1\nEntryClass = [\n    TwoModel,\n    ThreeModel,\n]\n",
    "sglang/srt/models/c.py": "\nEntryClass = [FourModel, FiveModel]\n",
}
ARCHITECTURES = ["FiveModel", "FourModel", "OneForCausalLM", "ThreeModel", "TwoModel"]


def host(count=2, gpu=nvidia, ram=246, **machine):
    found = snapshot(gpus=[gpu(index) for index in range(count)])
    found["machine"].update(ram=ram * GIB, **machine)
    return found


def sglang(root, on=None, *, known=None, **keys):
    return case(root, service_yaml(engine="sglang", **keys), on or host(), **(known or {}))


def built(root, arguments, stages=(), on=None, **keys):
    found = sglang(root, on, **{"image": GIT, **keys})
    source = {"file": "Dockerfile", "arguments": arguments, "stages": [{"name": name} for name in stages], "found": {}}
    return [verdict for verdict in ENGINE.rules(replace(found, source=source)) if verdict.level != "info"]


def test_the_command_line(tmp_path):
    found = sglang(tmp_path, draft="{hub: org/draft}", adapters="{sql: {hub: org/sql}}")
    assert found.rows[0] == ["-m", "sglang.launch_server"]
    assert ["--lora-paths", "sql=/models/adapters/sql"] in found.rows
    assert found.args == {"--tp-size": "2", "--speculative-algorithm": "STANDALONE"}
    assert found.env["TORCH_EXTENSIONS_DIR"].startswith("/hostler/cache/")
    assert sglang(tmp_path, args="{dp: 2}").args == {"--dp": "2"}
    assert sglang(tmp_path, host(0)).args == {"--device": "cpu"}


def test_pythons_own_flags_are_not_judged_as_sglangs(tmp_path):
    options = {flag: ["1", ""] for flag in ("--model-path", "--served-model-name", "--host", "--port", "--tp-size")}
    known = {"answer": {"binary": "python3", "listing": "parser", "options": options, "flags": list(options)}}
    assert verdicts(sglang(tmp_path, args="{tp: 2}", known=known)) == {}
    assert "flag-unknown" in verdicts(sglang(tmp_path, args="{tp-sise: 2}", known=known))


def test_a_proxy_does_not_take_the_warm_up(tmp_path):
    assert "127.0.0.1" in sglang(tmp_path, env="{HTTP_PROXY: proxy}").env["no_proxy"]
    assert "no_proxy" not in sglang(tmp_path, env="{HTTP_PROXY: proxy, NO_PROXY: x}").env


def test_the_key_reaches_the_parser_and_not_the_command_line(tmp_path):
    server = "import sys\nif __name__ == '__main__': print(sys.argv[1:], open('/proc/self/cmdline').read(), sep='\\n')"
    write(tmp_path, {"sglang/__init__.py": "", "sglang/launch_server.py": server})
    argv = [sys.executable, *sglang(tmp_path, api_key="{env: KEY}").rows[0], "--port", "1"]
    printed = subprocess.check_output(argv, cwd=tmp_path, env={"SGLANG_API_KEY": "-s3cret"}, text=True)
    parsed, visible = printed.splitlines()
    assert parsed == "['--port', '1', '--api-key=-s3cret']"
    assert "s3cret" not in visible


def test_each_build_is_of_the_pinned_source(tmp_path):
    assert sglang(tmp_path, image=GIT).build["default_args"] == {"BRANCH_TYPE": "local"}
    assert sglang(tmp_path, host(1, amd), image=GIT).build["default_args"]["GPU_ARCH"] == "gfx1201"
    cpu = sglang(tmp_path, host(0), image=GIT).build["default_args"]
    assert (cpu["SGLANG_REPO"], cpu["VER_SGLANG"]) == ("https://example.org/sglang", COMMIT)


def test_a_build_that_clones_something_else(tmp_path):
    write(tmp_path, {"a.diff": "x"})
    patched, remote = GIT.replace("}", ", patches: a.diff}"), GIT.replace("}", ", build_args: {BRANCH_TYPE: remote}}")
    assert built(tmp_path, {"BRANCH_TYPE": "remote"}, image=patched) == []
    assert built(tmp_path, {"VER_SGLANG": "main"}, on=host(0)) == []
    [lost] = built(tmp_path, {"VER_SGLANG": "main"}, on=host(0), image=patched)
    [unpinned] = built(tmp_path, {"BRANCH_TYPE": "remote"}, image=remote)
    assert (lost.id, lost.level, unpinned.id, unpinned.level) == ("sglang-checkout", "refuse", lost.id, "warn")


def test_a_gpu_with_no_stage(tmp_path):
    [verdict] = built(tmp_path, {"GPU_ARCH": "gfx950"}, ["gfx942", "gfx950"], host(1, amd))
    assert (verdict.id, verdict.level) == ("sglang-gpu-stage", "refuse")
    assert built(tmp_path, {"GPU_ARCH": "gfx950"}, ["gfx1201"], host(1, amd)) == []


@pytest.mark.parametrize(
    ("count", "ram", "args", "size", "reason"),
    [
        (2, 246, "{}", "66", "66 GB a rank"),
        (4, 246, "{tp: 2, dp: 2}", "33", "33 GB a rank"),
        (4, 246, "{tp: 4, dp: 4, enable-dp-attention: true}", "33", "33 GB a rank"),
        (1, 16, "{}", "6", "6 of 16 GiB"),
        (1, 8, "{}", None, "under 1 GB"),
        (2, 246, "{hicache-size: 9}", "9", "that `args` gives"),
        (2, 246, "{hicache-ratio: 3}", None, "that `args` gives"),
        (2, 246, "{disable-radix-cache: true}", None, "beside --disable-radix-cache"),
        (2, 246, "{enable-hicache: false}", None, "turns HiCache off"),
        (0, 246, "{}", None, "no GPU"),
    ],
)
def test_hicache_is_sized_for_each_rank(tmp_path, count, ram, args, size, reason):
    found = sglang(tmp_path, host(count, ram=ram), args=args, tuning="{kv_offload: true}")
    assert found.args.get("--hicache-size") == size
    assert bool(found.args.get("--enable-hierarchical-cache")) == ("left out" not in ENGINE.decisions(found.launch)[0])
    assert reason in verdicts(found, "info" if "--enable-hierarchical-cache" in found.args else "warn")["sglang-tuning"]


def test_services_that_offload_share_the_ram(tmp_path):
    found = sglang(tmp_path, tuning="{kv_offload: true}", known={"model": model_facts()})
    assert ENGINE.default_args(replace(found.launch, offloaders=3))["--hicache-size"] == "22"
    assert ENGINE.footprint(found).ram == {"HiCache": 132 * 10**9}
    assert [share.weights for share in ENGINE.footprint(found).shares] == [7.5 * GIB] * 2
    assert ENGINE.offloads(sglang(tmp_path, args="{enable-hicache: true}").service)
    assert not ENGINE.offloads(sglang(tmp_path).service)


def test_tuning_uses_only_what_the_image_has(tmp_path):
    launch = sglang(tmp_path, host(1), tuning="{kv_offload: true, runai_streamer: true}").launch
    bare = {"binary": "python3", "flags": ["--port"]}
    able = {**bare, "features": ["runai_model_streamer"], "options": {"--load-format": ["1", "", "runai_streamer"]}}
    assert ENGINE.default_args(replace(launch, answer=bare)) == {}
    assert ENGINE.default_args(replace(launch, answer=able)) == {"--load-format": "runai_streamer"}
    assert not {"TOKENIZERS_PARALLELISM", "SGLANG_CACHE_DIR"} & sglang(tmp_path, tuning="false").env.keys()


@pytest.mark.parametrize(
    ("args", "features", "architecture", "level", "text"),
    [
        (STORAGE, TOOLS[:-1], "x86_64", "refuse", "lacks OpenSSL's headers"),
        (STORAGE, TOOLS, "s390x", "refuse", "little-endian"),
        ("{enable-hicache: true}", TOOLS[:1], "x86_64", "warn", "C++17"),
        (STORAGE, None, "x86_64", "unknown", "not known"),
        (STORAGE, TOOLS, "x86_64", None, ""),
        (STORAGE, [], "x86_64", None, ""),
        ("{}", TOOLS[:1], "x86_64", None, ""),
    ],
)
def test_the_compiler_for_the_hash(tmp_path, args, features, architecture, level, text):
    known = {"release": {"built": False}} if features is None else {"answer": {"features": features}}
    found = sglang(tmp_path, host(architecture=architecture), args=args, known=known)
    said = [verdict for verdict in ENGINE.rules(found) if verdict.id == "hicache-compiler"]
    assert [verdict.level for verdict in said] == ([level] if level else [])
    assert all(text in verdict.evidence for verdict in said)


@pytest.mark.parametrize(
    ("check", "bad", "good"),
    [
        ("hicache-ram", "{enable-hicache: true, hicache-size: 127}", "{enable-hicache: true, hicache-size: 126}"),
        ("sglang-ranks", "{tp: 2, dp-size: 2}", "{tp: 4, nnodes: 2}"),
        ("sglang-draft", "{}", "{speculative-algorithm: EAGLE3}"),
        ("sglang-key-logged", "{}", "{log-level: warning}"),
        ("model-architecture", "{model-impl: sglang}", "{}"),
    ],
)
def test_rules(tmp_path, check, bad, good):
    models = {("model",): model_facts(), ("draft",): model_facts(architecture="LlamaForCausalLMEagle3")}
    known = {"answer": {"features": [], "architectures": ["Other"]}, "models": models}
    keys = {"known": known, "draft": "{hub: org/draft}", "api_key": "{env: KEY}"}
    level = "refuse" if check in ("sglang-ranks", "model-architecture") else "warn"
    assert check in verdicts(sglang(tmp_path, args=bad, **keys), level)
    assert check not in verdicts(sglang(tmp_path, args=good, **keys), level)


def test_config_errors(tmp_path):
    args = "{model: x, enable-hicache: true, disable-radix-cache: true}"
    owned, rival = complaints(tmp_path, service_yaml(engine="sglang", args=args))
    assert "set `model` instead" in owned and "cannot go with HiCache" in rival


def test_the_probe_and_the_source_search_find_the_architectures(tmp_path):
    parser = "class ServerArgs:\n  def add_cli_args(parser): parser.add_argument('--tp-size', type=int)"
    parser += "\nredact_watermark = 1"
    write(tmp_path, {**MODELS, "sglang/srt/server_args.py": parser, "sglang/srt/mem_cache/x/native_hash.py": ""})
    script = image.probe(wanted(tmp_path, service_yaml(engine="sglang")).inputs)["script"]
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env={**os.environ, "CXX": "false"})
    answer = json.loads(printed.partition(b"@hostler-probe ")[2])
    assert "--tp-size" in answer["options"] and answer["architectures"] == ARCHITECTURES
    assert {"native-hash", "c++17", "redaction"} & set(answer["features"]) == {"native-hash"}
    assert (
        sorted(re.findall(ENGINE.source_searches["architectures"]["pattern"], "".join(MODELS.values())))
        == ARCHITECTURES
    )


def test_heads_that_the_gpus_cannot_share(tmp_path):
    def said(count, args="{}"):
        return verdicts(sglang(tmp_path, host(count), args=args, known={"model": model_facts()})).get("sglang-heads")

    assert "32 attention heads cannot be split 3 ways" in said(3)
    assert said(4) is said(3, "{pp: 3}") is said(3, "{attn-dp-size: 3}") is None


def test_a_split_is_recognised_by_any_prefix_and_left_to_a_config_file(tmp_path):
    known = {"release": {"flags": ["--tensor-parallel-size"]}}
    assert sglang(tmp_path, args="{tensor-parallel: 1}", known=known).args == {"--tensor-parallel": "1"}
    assert "--tensor-parallel," in verdicts(sglang(tmp_path, args="{tensor-parallel: 4}", known=known))["sglang-ranks"]
    assert sglang(tmp_path, args="{config: /c.yaml}", tuning="{kv_offload: true}").args == {"--config": "/c.yaml"}


def test_its_claim_shrinks_beside_other_services(tmp_path):
    assert ENGINE.footprint(sglang(tmp_path, known={"model": model_facts()})).fraction_is_of_free
