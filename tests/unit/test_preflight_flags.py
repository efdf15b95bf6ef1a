import argparse
import json
import subprocess
import sys

import pytest

from hostler.agent.images import help_text, probing
from hostler.engines.api import probe_kit
from unit_support import case, complaints, model_facts, service_yaml, verdicts, wanted

# In the layouts of llama.cpp, of lucebox and of argparse.
HELP = """\
----- common params -----
-m,    --model FNAME                    the weights
-c,    --ctx-size N                     the context
-fa,   --flash-attn [on|off|auto]       attention
-sm,   --split-mode {none,layer,row}
                                        how to split; see also --older-name
-ctk,  --cache-type-k TYPE              the K cache
                                        allowed values: f32, f16,
                                        q8_0
-dev,  --device <dev1,dev2,..>          devices
--mmap, --no-mmap                       mapping
--draft-max N                           the argument has been removed. use another
  --alias <name>       Its name
  --host <addr>        Where to bind
  --port <N>           Which port
  --max-ctx <N|auto>   Context
  --chunk <N>          Prefill chunk
  --cache-dir <path|off>  Where
  --ds4-prefill <mode> DeepSeek4 prefill: exact, dense, or sparse
  --no-replay Turn that off
  --tags TAGS [TAGS ...]
"""


def parser():
    made = argparse.ArgumentParser()
    for flag in ("--served-model-name", "--host", "--port"):
        made.add_argument(flag)
    made.add_argument("--max-model-len", type=int)
    made.add_argument("--max-num-seqs", "-s", type=int)
    made.add_argument("--gpu-memory-utilization", type=float)
    made.add_argument("--block-size", type=int, choices=[8, 16])
    made.add_argument("--dtype", choices=["auto", "half"])
    made.add_argument("--level", type=str.upper, choices=["INFO"])
    made.add_argument("--compilation-config", "-cc", type=json.loads)
    made.add_argument("--origins", nargs="+")
    made.add_argument("--enforce-eager", action=argparse.BooleanOptionalAction)
    return made


def answer_of(listing, options, mentioned=()):
    return {"listing": listing, "options": options, "flags": [*mentioned, *" ".join(options).split()]}


PARSED = answer_of("parser", probe_kit.describe(parser()))
READ = answer_of("help", help_text.options(HELP), help_text.mentioned(HELP))
LLAMA = {"engine": "llamacpp", "model": "{path: /m.gguf}"}


def said(root, args, answer=PARSED, levels=("refuse", "warn"), source=None, **keys):
    text = service_yaml(args=args, **keys)
    found = case(root, text, answer=answer, release={"flags": answer.get("flags", ())}, source=source)
    return {check: text for check, text in verdicts(found, *levels).items() if check.startswith(("flag-", "engine-b"))}


@pytest.mark.parametrize(
    ("args", "check", "words"),
    [
        ("{max-model-length: 1}", "flag-unknown", "has no flag --max-model-length. Did you mean --max-model-len?"),
        ("{zzz: 1}", "flag-unknown", "Remove it"),
        ("{max: 1}", "flag-unknown", "could be --max-model-len, --max-num-seqs"),
        ("{compile-config.mode: 1}", "flag-unknown", "Did you mean --compilation-config?"),
        ("{served-model: other}", "flag-owned", "is --served-model-name, which Hostler passes"),
    ],
)
def test_a_name_that_the_parser_would_reject_is_refused(tmp_path, args, check, words):
    assert words in said(tmp_path, args, levels=["refuse"])[check]


@pytest.mark.parametrize(
    "args",
    [
        "{max-model: 8k, --max_num_seqs: 4, gpu-memory-utilization: 0.9, block-size: 16}",
        "{compilation-config.mode: 3, -cc.some_key: x, -O3: true, -s4: true}",
        "{enforce-eager: false, origins: [a, b], level: info, dtype: None}",
    ],
)
def test_what_the_parser_accepts_passes(tmp_path, args):
    assert said(tmp_path, args) == {}


@pytest.mark.parametrize(
    ("args", "level", "check"),
    [
        ("{ctx: 1}", "refuse", "flag-unknown"),
        ("{-zz: 1}", "refuse", "flag-unknown"),
        ("{draft-max: 1}", "refuse", "flag-unknown"),
        ("{mmapp: false}", "warn", "flag-unknown"),
        ("{flash-attn: false}", "warn", "flag-values"),
    ],
)
def test_help_text_refuses_only_what_it_plainly_rules_out(tmp_path, args, level, check):
    assert list(said(tmp_path, args, READ, [level], **LLAMA)) == [check]


def test_what_help_text_allows_passes(tmp_path):
    args = (
        "{-c: 8, --cache_type_k: q8_0, -fa: 1, mmap: false, device: 'a,b', older-name: 1, max-ctx: auto,"
        " cache-dir: /x, ds4-prefill: exact, no-replay: true, tags: [a, b]}"
    )
    assert said(tmp_path, args, READ, **LLAMA) == {}


def test_a_flag_that_only_the_source_names_passes(tmp_path):
    assert said(tmp_path, "{hidden: 1}", READ, source={"found": {"flags": ["--hidden"]}}, **LLAMA) == {}


def test_the_source_tells_of_a_mistyped_flag_before_the_build(tmp_path):
    def warned(args):
        text, source = service_yaml(args=args, **LLAMA), {"found": {"flags": ["--max-ctx"]}}
        return verdicts(case(tmp_path, text, release={"built": False}, source=source), "warn").get("flag-unknown")

    assert "Did you mean --max-ctx?" in warned("{max-context: 1}")
    assert warned("{max-ctx: 1}") is None


@pytest.mark.parametrize(
    ("keys", "args"),
    [
        ({}, "{ssl-keyfile: /k, ssl_certfile: /c}"),
        ({}, "{uds: /run/vllm.sock}"),
        ({"engine": "sglang"}, "{ssl-keyfile: /k, ssl-certfile: /c}"),
        (LLAMA, "{api-prefix: /llm}"),
    ],
)
def test_a_flag_that_hides_the_api_is_refused(tmp_path, keys, args):
    assert list(said(tmp_path, args, {}, ["refuse"], **keys)) == ["flag-hides-api"]
    assert said(tmp_path, "{headless: false, api-prefix: ''}", {}, **keys) == {}


def test_llamacpp_downloads_nothing(tmp_path):
    said = complaints(tmp_path, service_yaml(args="{-dr: a, hf-repo-draft: b, mmproj-url: c}", **LLAMA))
    assert sorted(text.split("`")[1] for text in said) == ["draft", "files", "model"]


def test_llamacpp_still_fits_itself_when_false_passes_nothing(tmp_path):
    def context(args):
        found = case(tmp_path, service_yaml(args=args, **LLAMA), model=model_facts(format="gguf"))
        return found.engine.footprint(found).context

    assert (context("{fit: false}"), context("{fit: off}")) == (4096, 8192)


def test_unreadable_help_is_unknown(tmp_path):
    assert help_text.options("error while loading libcuda.so.1\n  --help was not reached") == {}
    assert said(tmp_path, "{zzz: 1}", {}) == {}
    assert "could be read" in said(tmp_path, "{zzz: 1}", {}, ["unknown"])["flag-unknown"]


def test_a_custom_engine_is_only_warned_about(tmp_path):
    keys = {"engine": "custom", "command": "[serve, --unlisted]"}
    assert said(tmp_path, "{mmap: false, zzz: 1}", READ, ["refuse"], **keys) == {}
    text = said(tmp_path, "{mmap: false, zzz: 1}", READ, **keys)["flag-unknown"]
    assert "--zzz" in text and "--unlisted" not in text


def test_a_missing_binary_is_refused_unless_a_mount_may_bring_it(tmp_path):
    assert "has no vllm" in said(tmp_path, "{}", {"binary": None}, ["refuse"])["engine-binary"]
    assert said(tmp_path, "{}", {"binary": None}, ["refuse"], files="{/usr/bin/vllm: {path: /v}}") == {}


def asked(monkeypatch, probe, help_code=2):
    """The probe's script runs in this Python, and the binary prints HELP as lucebox does."""

    def run(tag, program, words):
        if program == "python3":
            return subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=60)
        replies = {"/bin/sh": (0, "vllm", ""), "vllm": (help_code, "", HELP)}
        return subprocess.CompletedProcess(words, *replies[program])

    monkeypatch.setattr(probing, "_run_briefly", run)
    return probing.ask("tag", probe, [])


def test_a_script_reports_the_parts_that_work(tmp_path, monkeypatch):
    probe = wanted(tmp_path, service_yaml()).image["probes"][0]
    probe["script"] += "\nreport(argparse.ArgumentParser, lambda: 1 / 0, lambda: packages('json', 'nothing_here'))"
    assert asked(monkeypatch, probe) == {
        "binary": "vllm",
        "flags": ["--help", "-h"],
        "listing": "parser",
        "options": {"-h --help": ["0", ""]},
        "features": ["json"],
    }


def test_a_failing_script_falls_back_to_help_that_was_not_cut_short(tmp_path, monkeypatch):
    probe = wanted(tmp_path, service_yaml()).image["probes"][0]
    answer = asked(monkeypatch, probe)
    assert (answer["listing"], answer["options"]["-fa --flash-attn"][2:]) == ("help", ["on", "off", "auto"])
    assert "listing" not in asked(monkeypatch, probe, help_code=137)
