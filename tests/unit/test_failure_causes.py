"""The lines are worded as the engines, their libraries and systemd print them."""

import pytest

from hostler import engines
from hostler.agent.observe import last_lines
from hostler.preflight import causes
from hostler.run.rollout import switching

EXITED = "chat.service: Main process exited, code=exited, status={}"
LINES = {
    "vllm": {
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.96 GiB.": "GPU ran out",
        "on startup is less than desired GPU memory utilization (0.92, 21.7 GiB).": "than vLLM claims",
        "cache is needed, which is larger than the available KV cache memory (5.2 GiB).": "for the KV cache",
        "ValueError: No available memory for the cache blocks.": "for the KV cache",
        "ValueError: Model architectures ['NewForCausalLM'] are not supported for now.": "architecture",
        "OSError: [Errno 98] Address already in use": "port is in use",
        "NCCL WARN Error while creating shared memory segment /dev/shm/nccl-pZafXL (size 7340384)": "shared memory",
        "RuntimeError: No HIP GPUs are available": "no GPU",
        "RuntimeError: CUDA error: no kernel image is available for execution on the device": "another GPU",
        "SafetensorError: Error while deserializing header: MetadataIncompleteBuffer": "damaged",
        "RuntimeError: Insufficient space in /dev/shm for CPU KV offload regions in /dev/shm: 9 MiB": "shared memory",
        "GiB) on kv cache allocation is less than requested memory for kv (4.0 GiB).": "less RAM is free",
        "  Value error, User-specified max_model_len (9000) is greater than the derived": "context is longer",
        "ValueError: Model architecture OldForCausalLM was supported in vLLM until v0.10.2": "has dropped",
        "RuntimeError: The NVIDIA driver on your system is too old (found version 12040).": "driver is too old",
        "vllm: error: unrecognized arguments: false": "rejects a flag",
        "vllm serve: error: argument --compilation-config/-cc: 1 validation error": "rejects a flag",
        EXITED.format("132/n/a"): "instruction",
        EXITED.format("137/n/a"): "killed",
    },
    "sglang": {
        "ValueError: Not enough host memory available. Requesting 9.00 GB": "more RAM",
        "ValueError: Not enough host memory for DSA indexer hierarchical cache.": "more RAM",
        "RuntimeError: Failed to build or load the HiCache native hash extension": "could not compile",
        "ValueError: Model architectures ['X'] are not supported for now.": "architecture",
        "Exception: Capture cuda graph failed: CUDA out of memory. Tried to allocate": "CUDA graphs",
        "Exception: Capture cuda graph failed: CUDA error: no kernel image is available for execution": "another GPU",
        "RuntimeError: The memory capacity is unbalanced. Some GPUs may be occupied": "another process",
    },
    "llamacpp": {
        "error: invalid argument: --zzz": "rejects a flag",
        'error while handling argument "--ctx-size": stoi': "rejects a flag",
        "error loading model architecture: unknown model architecture: 'deepseek41'": "architecture",
        "tensor 'token_embd.weight' data is not within the file bounds, model is corrupted or incomplete": "damaged",
        "gguf_init_from_file_ptr: invalid magic characters: 'junk', expected 'GGUF'": "damaged",
        "srv  start: couldn't bind HTTP server socket, hostname: 0.0.0.0, port: 8000": "port is in use",
        "warning: no usable GPU found, --gpu-layers option will be ignored": "no GPU",
        "error loading model: unable to allocate CPU buffer": "host ran out",
    },
    "lucebox": {
        "[server] unknown option: --max-context": "rejects a flag",
        "unsupported model architecture 'deepseek41'": "architecture",
        "[backend_factory] unsupported architecture: deepseek41": "architecture",
        "cudaMalloc failed: out of memory": "GPU ran out",
        "ggml_vulkan: Device memory allocation of size 1073741824 failed.": "GPU ran out",
        "cudaMalloc failed: out of memory\n[deepseek4] monolithic HIP load required for dense prefill": "prefill",
        "0.89 GiB free: does not fit": "headroom",
        "[backend_factory] failed to detect architecture from /models/m.gguf": "no GGUF",
        "[server] bind(0.0.0.0:7770) failed: Address already in use": "port is in use",
        "Unable to open /dev/kfd read-write: Permission denied\nno ROCm-capable device is detected": "may not open",
    },
}


@pytest.mark.parametrize(
    ("engine", "text", "cause"), [(engine, *each) for engine, lines in LINES.items() for each in lines.items()]
)
def test_the_cause_is_named(engine, text, cause):
    log = ["loading", *text.split("\n"), EXITED.format("1/FAILURE")]
    assert cause in causes.explain(log, engines.named(engine).log_signatures).partition(". ")[0]


@pytest.mark.parametrize(
    ("engine", "line"),
    [
        ("vllm", "WARNING [model.py:2943] User-specified max_model_len (9000) is greater than the derived"),
        ("vllm", "RuntimeError: CUDA error: invalid argument"),
        ("sglang", "The memory capacity is unbalanced. Some GPUs may be occupied by other processes."),
        ("sglang", "X has no SGLang implementation, falling back to Transformers implementation."),
    ],
)
def test_a_warning_or_a_lookalike_is_no_cause(engine, line):
    assert causes.explain([line], engines.named(engine).log_signatures) is None


@pytest.mark.parametrize("engine", engines.NAMES)
def test_every_cause_fits_into_the_sentence(engine):
    assert not [each for each in engines.named(engine).log_signatures if each.cause.endswith(".")]


def test_nothing_is_guessed_from_an_ordinary_log():
    assert causes.explain(["arch = llama", "Available KV cache memory: 5 GiB", EXITED.format("1/FAILURE")]) is None


@pytest.mark.parametrize("result", ["restored", "down"])
def test_the_cause_stands_above_the_raw_lines(result):
    log = [EXITED.format("132/n/a")]
    outcome = {"result": result, "error": "chat failed.", "restored": ["chat"], "restore_error": None, "log": log}
    error = switching._failure(outcome, causes.explain(log))
    assert error.message.split("\n")[1].startswith("Likely cause: the engine uses an instruction")
    assert error.log == log


def test_an_exception_far_above_the_end_is_kept():
    frames = [f'  File "api_server.py", line {number}' for number in range(100)]
    kept = last_lines.tail_with_errors(["torch.OutOfMemoryError: CUDA out of memory.", *frames])
    assert "GPU ran out" in causes.explain(kept)
    assert kept[1:] == ["[...]", *frames[-30:]]
    assert last_lines.tail_with_errors(frames) == frames[-30:]


def test_what_a_wedged_server_goes_on_logging_does_not_crowd_out_the_rest():
    noise = [line for port in range(990, 1030) for line in (f"10.0.0.2:{port} GET /metrics", f"cancel task {port}")]
    assert last_lines.without_repeats(["slot 0: processing", *noise]) == ["slot 0: processing", *noise[-2:]]
