"""Each of RunPod's settings through real vLLM's parser: one process in the lab's image of it, and no host."""

import json
import subprocess

import pytest

from hostler.config.schema import Service
from hostler.engines.api.launch import Launch
from hostler.engines.vllm import settings
from lab.machine import remove_tree, run
from lab.real_engines import vllm
from unit_support import runpod

# Prints its flags, and then answers each command line that it reads.
PARSER = """
import json, sys
from vllm.entrypoints.cli import serve

parser = serve.make_arg_parser(serve.FlexibleArgumentParser())
print("@" + json.dumps(list(parser._option_string_actions)), flush=True)
for line in sys.stdin:
    try:
        parsed = vars(parser.parse_args(["/model", *json.loads(line)]))
    except SystemExit:
        parsed = None
    print("@" + json.dumps(parsed, default=lambda value: getattr(value, "__dict__", str(value))), flush=True)
"""


@pytest.fixture(scope="module")
def parse(lab, tmp_path_factory):
    root = tmp_path_factory.mktemp("vllm-root")
    run("tar", "--extract", "--file", vllm.archive(), "-C", root, "--exclude=./usr/lib/gcc", "--exclude=*/include")
    run("cp", "--archive", "/dev/null", "/dev/urandom", root / "dev")
    enter = ["unshare", "--net", f"--root={root}", "--mount-proc", "env", "-i", "PATH=/usr/bin", "HOME=/root"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    try:
        with subprocess.Popen([*enter, "python3", "-c", PARSER], **pipes) as process:
            replies = (json.loads(line[1:]) for line in process.stdout if line.startswith("@"))
            flags = next(replies)

            def parse(chosen):
                service = Service.model_validate({"settings": chosen})
                launch = Launch(service, "chat", "", "", None, {}, answer={"binary": "vllm", "flags": flags})
                print(json.dumps(runpod.words(settings.to_args(launch), flags)), file=process.stdin, flush=True)
                return next(replies)

            yield parse
    finally:
        remove_tree(root)


@pytest.mark.long
def test_it_accepts_every_setting(parse):
    assert [name for name, (value, _, _) in runpod.CASES.items() if parse({name: value}) is None] == []
    assert parse({"LORA_DTYPE": "float32"}) is None


@pytest.mark.long
def test_it_reads_each_toggle_both_ways(parse):
    for name in runpod.TOGGLES.split():
        assert (parse({name: "1"})[name.lower()], parse({name: "0"})[name.lower()]) == (True, False)
    assert [parse({"DISABLE_LOG_REQUESTS": value})["enable_log_requests"] for value in "01"] == [True, False]


@pytest.mark.long
def test_it_reads_all_of_them_together(parse):
    parsed = parse({name: value for name, (value, _, _) in runpod.CASES.items()})
    assert (parsed["max_model_len"], parsed["gpu_memory_utilization"]) == (8192, 0.95)
    assert parsed["structured_outputs_config"]["backend"] == "outlines"
    assert parsed["hf_overrides"] == {"rope_parameters": {"rope_type": "yarn", "factor": 4.0, "rope_theta": 1e6}}
    assert parsed["speculative_config"] == {
        "model": "/draft",
        "num_speculative_tokens": 5,
        "draft_tensor_parallel_size": 1,
        "max_model_len": 512,
        "prompt_lookup_max": 4,
        "prompt_lookup_min": 2,
    }
