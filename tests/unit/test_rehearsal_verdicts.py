"""A rehearsal's script runs here, with stand-ins for the engines, and preflight reads what it prints."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from hostler.preflight import examiner, rehearsal, rehearsal_order
from hostler.release import fact_keys
from unit_support import amd, case, complaints, service_yaml, snapshot, verdicts, write

RULES = ("rehearsal", "launch-rejected", "container-rejected", "download-at-start", "flag-path", "flag-unknown")
LLAMA = {"engine": "llamacpp", "model": "{hub: org/model, file: model.gguf}"}
FLAGS = ["--model", "--alias", "--host", "--port", "--fit", "--device", "--mmproj", "--log-file", "--lora-scaled"]
FLAGS += ["--served-model-name", "--mode", "--tokenizer", "--speculative-config", "--root-path", "--plugin"]
LLAMA_SERVER = """#!/bin/sh
case "$*" in *--device*) echo 'error while handling argument "--device": invalid device: ROCm0' >&2; exit 1 ;; esac
[ "$1" = --help ] && exit
if [ -n "${REASON-}" ]; then
    echo "0.1 E llama_init_from_model: $REASON"
    echo "0.1 E common_fit_params: encountered an error while trying to fit params to free device memory: failed"
fi
echo "0.2 I common_fit_params: fitting params to free memory took 0.2 seconds"
exec sleep 100
"""
VLLM = {
    "vllm/__init__.py": "",
    "vllm/platforms/__init__.py": """
class Platform:
    device_type = "cpu"
    def check_and_update_config(self, config): pass
    def verify(self): raise ValueError("that is not supported")
current_platform = Platform()
""",
    "vllm/engine/arg_utils.py": """
from types import SimpleNamespace
from vllm.platforms import current_platform
class LocalEntryNotFoundError(OSError): pass
class EngineArgs:
    def create_engine_config(self, mode):
        if mode == "plain":
            raise ValueError("mode must be another")
        if mode == "guarded" and current_platform.device_type == "cpu":
            raise ValueError("that is not supported")
        if mode == "platform":
            current_platform.verify()
        if mode == "hub":
            raise ValueError("no org/repo") from LocalEntryNotFoundError()
        if mode == "slip":
            None > 0
        if mode == "crash":
            raise RuntimeError("something else")
        current_platform.check_and_update_config(None)
        if mode == "late":
            raise ValueError("that is not supported")
        parallel = SimpleNamespace(distributed_executor_backend="mp", data_parallel_size=1)
        return SimpleNamespace(parallel_config=parallel)
""",
}
VLLM_PROGRAM = f"""#!{sys.executable}
import argparse, multiprocessing, pathlib
from vllm.engine.arg_utils import EngineArgs
parser = argparse.ArgumentParser()
for name in ("verb", "model", "--served-model-name", "--host", "--port"):
    parser.add_argument(name)
parser.add_argument("--mode", choices=["plain", "guarded", "platform", "hub", "slip", "crash", "late"])
EngineArgs().create_engine_config(parser.parse_args().mode)
multiprocessing.Process(target=pathlib.Path("loaded").touch).start()
"""


def candidate(root, has_gpus=False, has_files=True, **keys):
    found = case(root, service_yaml(**keys), snapshot(gpus=[amd(0)] if has_gpus else []), release={"flags": FLAGS})
    return replace(found, staging=replace(found.staging, has_files=has_files))


def with_report(found, ending, lines, is_from_this_run=True):
    report = {"ending": ending, "lines": lines}
    held = {"of": rehearsal_order.name(found, found.staging), "report": report, "is_from_this_run": is_from_this_run}
    found.snapshot["preflight_facts"][fact_keys.rehearsal_key("chat")] = held
    return found


def rehearsed(root, program, **keys):
    found = candidate(root, **keys)
    write(root, {**VLLM, "program": program})
    (root / "program").chmod(0o755)
    script = rehearsal_order.of(found, found.staging)["script"]
    env = {**os.environ, "HOSTLER_BINARY": str(root / "program"), "HOSTLER_MODEL": "/"}
    done = subprocess.run(
        ["sh", "-c", f"exec 2>&1; {script}"], cwd=root, env=env, stdout=subprocess.PIPE, text=True, timeout=30
    )
    return with_report(found, "script", done.stdout.splitlines()[2:])


def said(found):
    """The image lists no flags here, which is beside the point."""
    levels = {each.id: each.level for each in examiner.verdicts(found) if each.id in RULES}
    return {rule: level for rule, level in levels.items() if (rule, level) != ("flag-unknown", "unknown")}


PASSES, UNKNOWN, REJECTED = {}, {"rehearsal": "unknown"}, {"launch-rejected": "refuse"}


@pytest.mark.parametrize(
    ("mode", "on_the_cpu", "on_gpus"),
    [
        (None, PASSES, PASSES),
        ("no-choice", REJECTED, REJECTED),
        ("plain", REJECTED, REJECTED),
        ("guarded", REJECTED, UNKNOWN),
        ("platform", REJECTED, UNKNOWN),
        ("late", REJECTED, UNKNOWN),
        ("slip", UNKNOWN, UNKNOWN),
        ("crash", UNKNOWN, UNKNOWN),
        ("hub", {"download-at-start": "refuse"}, {"download-at-start": "refuse"}),
    ],
)
def test_an_error_counts_unless_it_may_come_from_the_missing_gpu(tmp_path, mode, on_the_cpu, on_gpus):
    args = f"{{mode: {mode}}}" if mode else "{}"
    assert said(rehearsed(tmp_path, VLLM_PROGRAM, args=args)) == on_the_cpu
    assert said(rehearsed(tmp_path, VLLM_PROGRAM, args=args, has_gpus=True)) == on_gpus
    assert not (tmp_path / "loaded").exists()


def test_without_the_files_only_the_parser_counts(tmp_path):
    assert said(rehearsed(tmp_path, VLLM_PROGRAM, args="{mode: no-choice}", has_files=False)) == REJECTED
    assert said(rehearsed(tmp_path, VLLM_PROGRAM, args="{mode: plain}", has_files=False)) == UNKNOWN


def test_a_wrapper_around_vllm_is_not_run(tmp_path):
    assert said(rehearsed(tmp_path, "#!/bin/sh\ntouch loaded")) == UNKNOWN
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    ("reason", "on_the_cpu", "on_gpus"),
    [
        ("", PASSES, PASSES),
        ("V cache quantization requires flash_attn", REJECTED, REJECTED),
        ("this split mode needs a device", REJECTED, UNKNOWN),
        ("failed to allocate buffer for kv cache", UNKNOWN, UNKNOWN),
        ("hostler-placeholder is no number", UNKNOWN, UNKNOWN),
    ],
)
def test_llamacpp_is_ended_after_its_fit(tmp_path, reason, on_the_cpu, on_gpus):
    keys = {**LLAMA, "env": f"{{REASON: '{reason}'}}"}
    assert said(rehearsed(tmp_path, LLAMA_SERVER, **keys)) == on_the_cpu
    assert said(rehearsed(tmp_path, LLAMA_SERVER, has_gpus=True, **keys)) == on_gpus


def test_llamacpp_is_shown_a_device_only_if_it_will_have_none(tmp_path):
    assert said(rehearsed(tmp_path, LLAMA_SERVER, args="{device: ROCm0}", **LLAMA)) == REJECTED
    assert said(rehearsed(tmp_path, LLAMA_SERVER, args="{device: ROCm0}", has_gpus=True, **LLAMA)) == PASSES


@pytest.mark.parametrize(
    ("keys", "level"),
    [
        ({"args": "{mmproj: /no/such}"}, "refuse"),
        ({"args": "{mmproj: ~/p.gguf}"}, "refuse"),
        ({"args": "{lora-scaled: '/bin/sh:0.5,/no/such:1'}"}, "refuse"),
        ({"args": "{lora-scaled: '/bin/sh:0.5,/bin/cat:1'}"}, None),
        ({"args": "{plugin: /no/such.py}"}, "warn"),
        ({"args": "{log-file: /no/such.log, root-path: /llm}"}, None),
        ({"args": "{mmproj: /no/such}", "unit": "{Service: {ExecStartPre: fetch}}"}, "warn"),
        ({"args": "{mmproj: /no/such}", "has_files": False}, None),
        ({"engine": "custom", "command": "[serve, --mmproj=/models/main/p.gguf]"}, "refuse"),
        ({"engine": "custom", "command": "[serve, --download-to, /tmp/no-such.gguf]"}, "warn"),
    ],
)
def test_a_missing_path_is_refused_only_if_it_has_to_be_read(tmp_path, keys, level):
    assert said(rehearsed(tmp_path, LLAMA_SERVER, **{**LLAMA, **keys})).get("flag-path") == level


@pytest.mark.parametrize(
    ("keys", "level"),
    [
        ({}, "refuse"),
        ({"env": "{HF_HUB_OFFLINE: '0'}"}, "warn"),
        ({"unit": "{Container: {Volume: 'hub:/root/.cache/huggingface'}}"}, None),
        ({"ignore": "[setting-download]"}, None),
    ],
)
def test_a_draft_on_the_hub_is_refused_before_the_image_exists(tmp_path, keys, level):
    args = "{speculative-config: {method: eagle3, model: acme/small, num_speculative_tokens: 3}}"
    found = case(tmp_path, service_yaml(args=args, **keys), release={"built": False})
    assert said(found).get("download-at-start") == level


@pytest.mark.parametrize(
    ("keys", "ending", "line", "level"),
    [
        ({}, "script", "error: invalid argument: x", "refuse"),
        ({"model": "{path: /m.gguf}"}, "script", "error: invalid argument: x", "refuse"),
        ({"model": "{path: /m.gguf}"}, "script", "error: cannot open /models/main/m.gguf", "warn"),
        ({"unit": "{Container: {EnvironmentFile: /env}}"}, "script", "error: invalid argument: x", "warn"),
        ({}, "podman", "crun: no such controller", "warn"),
    ],
)
def test_a_kept_refusal_stands_only_if_nothing_else_can_mend_it(tmp_path, keys, ending, line, level):
    found = candidate(tmp_path, **{**LLAMA, **keys})
    lines = [rehearsal_order.REACHED, line]
    assert list(said(with_report(found, ending, lines)).values()) == ["refuse"] and not rehearsal.is_due(found)
    assert list(said(with_report(found, ending, lines, is_from_this_run=False)).values()) == [level]
    assert rehearsal.is_due(found) == (level == "warn")


def test_a_report_is_of_one_launch(tmp_path):
    refused = with_report(candidate(tmp_path), "podman", ["no"])
    other = candidate(tmp_path, env="{A: b}")
    other.snapshot["preflight_facts"].update(refused.snapshot["preflight_facts"])
    assert said(other) == PASSES and rehearsal.is_due(other)


def test_a_waiver_of_the_rehearsal_holds_none(tmp_path):
    assert not rehearsal.is_due(candidate(tmp_path, ignore="[rehearsal]"))


def test_the_ids_of_rules_that_are_gone_are_still_taken(tmp_path):
    ids = "[flag-choice, flag-type, flag-values, setting-download, sglang-flag-removed]"
    found = candidate(tmp_path, ignore=ids, **LLAMA)
    assert said(with_report(found, "script", [rehearsal_order.REACHED, "error: invalid argument: x"])) == PASSES
    assert complaints(tmp_path, service_yaml(ignore="[flag-tipe]"))


def test_an_entrypoint_of_the_users_that_ends_otherwise_is_not_run(tmp_path):
    write(tmp_path, {"templates/entrypoint.sh.j2": "touch loaded\n"})
    assert said(rehearsed(tmp_path, VLLM_PROGRAM)) == UNKNOWN
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("[server] unknown option: --hostler-end", PASSES),
        ("[server] unknown option: --kvflash", REJECTED),
        ("[server] unknown option: --hostler-spare", REJECTED),
        ("--kvflash expects a positive token count or 'auto', got 'x'", REJECTED),
        ("luce_server: error while loading shared libraries: libcuda.so.1", {**UNKNOWN, "flag-unknown": "warn"}),
    ],
)
def test_luceboxs_parser_overrules_its_help(tmp_path, line, expected):
    found = candidate(tmp_path, has_gpus=True, args="{kvflash: x}", **{**LLAMA, "engine": "lucebox"})
    answer = {**found.launch.answer, "listing": "help", "flags": ["--host", "--port", "--model-name"]}
    found = replace(found, launch=replace(found.launch, answer=answer))
    assert "flag-unknown" not in verdicts(found)
    assert said(with_report(found, "script", [rehearsal_order.REACHED, line])) == expected
