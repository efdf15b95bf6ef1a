import json
import os
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest

from hostler.config.schema import Service
from hostler.engines.api.launch import Launch
from hostler.engines.vllm import setting_rules, settings
from hostler.engines.vllm.setting_table import SETTINGS
from hostler.release import command
from unit_support import REPOSITORY, case, complaints, runpod, service_yaml, verdicts, wanted, write
from unit_support.runpod import CASES, NEW_FLAGS, OLD_FLAGS

PAGE = REPOSITORY / "docs/engines/vllm-settings.md"


def launch(chosen, flags=None, **keys):
    service = Service.model_validate({"model": {"hub": "org/model"}, "settings": chosen, **keys})
    answer = {"binary": "vllm", "flags": flags} if flags else None
    return Launch(service, "chat", "0.0.0.0", "/m", None, {}, answer=answer)


def words(chosen, flags=None):
    return runpod.words(settings.to_args(launch(chosen, flags)), flags or NEW_FLAGS)


def problems(chosen, **keys):
    return {path[1]: text for path, text in settings.problems(launch(chosen, **keys).service)}


def test_all_79_are_tested():
    assert sorted([*CASES, *runpod.RUNPOD_ONLY.split(), *runpod.OWNED]) == sorted(SETTINGS)
    assert len(SETTINGS) == 79


@pytest.mark.parametrize("name", CASES)
def test_each_becomes_the_old_flag_or_its_successor(name):
    value, old, new = CASES[name]
    assert problems({name: value}) == {}
    assert words({name: value}, OLD_FLAGS) == shlex.split(old)
    assert words({name: value}, NEW_FLAGS) == words({name: value}) == shlex.split(new)
    is_gone = not new and name != "DISABLE_LOG_REQUESTS"
    assert ("no longer exists in vLLM 0.35" in " ".join(setting_rules.remarks(launch({name: value})))) == is_gone


@pytest.mark.parametrize("name", runpod.RUNPOD_ONLY.split())
def test_runpods_own_are_errors(name):
    assert "only on RunPod" in problems({name: "1"})[name]


@pytest.mark.parametrize("blank", ["", " ", "None"])
def test_empty_is_unset_and_no_default_applies(blank):
    chosen = dict.fromkeys([*SETTINGS, "HF_TOKEN"], blank)
    assert (problems(chosen), words(chosen), setting_rules.remarks(launch(chosen))) == ({}, [], [])


@pytest.mark.parametrize("off", ["0", "False", "no", False])
def test_off_is_the_negative_flag_where_there_is_one(off):
    assert words({"ENFORCE_EAGER": off}, ["--enforce-eager", "--no-enforce-eager"]) == ["--no-enforce-eager"]
    assert words({"ENFORCE_EAGER": off, "WORKER_USE_RAY": off}, NEW_FLAGS) == []


def test_those_that_share_a_flag_merge_in_any_order():
    chosen = {"ROPE_THETA": "05.", "ROPE_SCALING": {"rope_type": "yarn"}, "SPECULATIVE_MODEL": "[ngram]"}
    chosen["NUM_SPECULATIVE_TOKENS"] = "3"
    _, rope, _, speculative = found = words(chosen)
    assert json.loads(rope) == {"rope_parameters": {"rope_type": "yarn", "rope_theta": 5}}
    assert json.loads(speculative) == {"method": "ngram", "num_speculative_tokens": 3}
    assert words(dict(reversed(chosen.items()))) == found
    assert chosen["ROPE_SCALING"] == {"rope_type": "yarn"}


def test_a_file_ending_names_its_format():
    assert words({"LOAD_FORMAT": ".bin"}) == ["--load-format", "pt"]


@pytest.mark.parametrize(
    ("chosen", "keys", "text"),
    [
        ({"MAX_MODEL_LENGTH": "1"}, {}, "Did you mean MAX_MODEL_LEN?"),
        ({"enforce_eager": "1"}, {}, "Did you mean ENFORCE_EAGER?"),
        ({"MODEL_NAME": "a/b"}, {}, "`model: {hub"),
        ({"ENFORCE_EAGER": "2"}, {}, "1 or 0"),
        ({"MAX_MODEL_LEN": "8,192"}, {}, "number of tokens"),
        ({"MAX_NUM_SEQS": True}, {}, "whole number"),
        ({"SEED": ["1"]}, {}, "whole number"),
        ({"GPU_MEMORY_UTILIZATION": "95"}, {}, "at most 1"),
        ({"DTYPE": "fp16"}, {}, "one of auto, half"),
        ({"QUANTIZATION": "--awq"}, {}, "one word"),
        ({"ROPE_SCALING": "[" * 5000}, {}, "must be a mapping"),
        ({"TOKENIZER": True}, {}, "must be text"),
        ({"MAX_MODEL_LEN": "8"}, {"args": {"--max_model_len": "8"}}, "in `args` as well"),
        ({"ENFORCE_EAGER": "1"}, {"args": {"--no-enforce-eager": True}}, "in `args` as well"),
        ({"TENSOR_PARALLEL_SIZE": "2"}, {"args": {"-tp": "2"}}, "in `args` as well"),
        ({"ROPE_THETA": "2"}, {"args": {"--hf-overrides.x": "2"}}, "in `args` as well"),
        ({"TOKENIZER": "/a", "TOKENIZER_NAME": "/b"}, {}, "another name for TOKENIZER"),
        ({"WORKER_USE_RAY": "1", "DISTRIBUTED_EXECUTOR_BACKEND": "mp"}, {}, "asks for Ray"),
        ({"ROPE_THETA": "2", "ROPE_SCALING": '{"rope_theta": 3}'}, {}, "in ROPE_SCALING as well"),
        ({"OPENAI_SERVED_MODEL_NAME_OVERRIDE": "a"}, {"served_name": "b"}, "differs from `served_name`"),
        ({"MODEL_REVISION": "v2"}, {}, "`revision: v2` under `model`"),
        ({"SPECULATIVE_MODEL": "a/b"}, {"draft": {"hub": "a/b"}}, "Keep `draft`"),
        ({"ENABLE_LORA": "0"}, {"adapters": {"a": {"hub": "a/b"}}}, "has `adapters`"),
    ],
)
def test_mistakes(chosen, keys, text):
    [problem] = problems(chosen, **keys).values()
    assert text in problem


def test_a_revision_that_agrees_passes_nothing():
    assert (problems({"MODEL_REVISION": "main"}), words({"MODEL_REVISION": "main"}, ["--revision"])) == ({}, [])


def test_a_mistake_has_its_file_and_line(tmp_path):
    [problem] = complaints(tmp_path, service_yaml(settings="{SEED: x}"))
    assert problem.startswith("group_data/all.yaml:6: services.chat.settings.SEED: must be")


def test_they_beat_what_hostler_would_choose(tmp_path):
    chosen = "{OPENAI_SERVED_MODEL_NAME_OVERRIDE: org/name, NUM_SPECULATIVE_TOKENS: 7}"
    inputs = wanted(tmp_path, service_yaml(settings=chosen, draft="{hub: org/draft}")).inputs
    composed = command.compose(inputs, None, None)
    assert composed.argv[composed.argv.index("--served-model-name") + 1] == "org/name"
    speculative = json.loads(composed.argv[composed.argv.index("--speculative-config") + 1])
    assert speculative == {"model": "/models/draft", "num_speculative_tokens": 7}


@pytest.mark.parametrize(
    ("check", "bad", "good", "flags"),
    [
        ("setting-removed", "SWAP_SPACE: 4", "SWAP_SPACE: 4", OLD_FLAGS),
        ("setting-value", "QUANTIZATION: squeezellm", "QUANTIZATION: squeezellm", OLD_FLAGS),
        ("download-at-start", "TOKENIZER: org/name", "TOKENIZER: /tokenizer", NEW_FLAGS),
        ("download-at-start", "SPECULATIVE_MODEL: org/name", "SPECULATIVE_MODEL: ngram", NEW_FLAGS),
        ("setting-incomplete", "ROPE_THETA: 5", "ROPE_THETA: 5", OLD_FLAGS),
        ("setting-incomplete", "SPECULATIVE_MODEL: ngram", "SPECULATIVE_MODEL: /d", NEW_FLAGS),
        (
            "setting-incomplete",
            "NUM_SPECULATIVE_TOKENS: 2",
            "NUM_SPECULATIVE_TOKENS: 2, SPECULATIVE_MODEL: /d",
            NEW_FLAGS,
        ),
    ],
)
def test_preflight(tmp_path, check, bad, good, flags):
    assert check in verdicts(case(tmp_path, service_yaml(settings=f"{{{bad}}}"), release={"flags": NEW_FLAGS}))
    assert check not in verdicts(case(tmp_path, service_yaml(settings=f"{{{good}}}"), release={"flags": flags}))


def test_nothing_is_called_removed_before_the_image_exists(tmp_path):
    found = case(tmp_path, service_yaml(settings="{SWAP_SPACE: 4}"))
    found = replace(found, launch=replace(found.launch, answer=None))
    assert "setting-removed" in verdicts(found, "unknown")
    assert "setting-removed" not in verdicts(found)


def test_show_says_what_is_left_out(tmp_path):
    write(
        tmp_path, {"group_data/all.yaml": service_yaml(settings="{SWAP_SPACE: 4}"), "inventories/a.py": "hosts = ['a']"}
    )
    argv = [sys.executable, "-c", "from hostler.cli import main; main()", "show", "inventories/a.py"]
    assert "# note: SWAP_SPACE no longer exists in vLLM 0.35" in subprocess.check_output(argv, cwd=tmp_path, text=True)


def table_row(setting):
    flag, *keys = setting.successor or [setting.flag]
    now = {
        "kept": "The same.",
        "moved": f"`{flag}`" + (f", key `{'.'.join(keys)}`" if keys else ""),
        "removed": "Removed.",
        "runpod": "Only on RunPod.",
        "owned": "",
    }[setting.fate]
    old = "" if setting.fate in ("runpod", "owned") else f"`{setting.flag}`"
    return f"| `{setting.name}` | {setting.kind.label} | {old} | {f'{now} {setting.advice}'.strip()} |\n"


def test_the_page_lists_them_as_the_code_does():
    head, rule, _ = PAGE.read_text().rpartition("|---|---|---|---|\n")
    fresh = head + rule + "".join(table_row(SETTINGS[name]) for name in sorted(SETTINGS))
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(fresh)
    assert PAGE.read_text() == fresh, "Run this test with UPDATE_DOCS=1."
