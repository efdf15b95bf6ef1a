"""Names the cause of a failed start, from the server's log."""

import re
from collections.abc import Iterable, Sequence

from ..engines.api.log_signatures import Signature

_FEWER = "Lower the context length, choose a smaller model, or stop what else uses the memory."
_DOCTOR = "`hostler doctor` says what is missing."
BAD_FLAG = Signature(
    r"error: (unrecognized arguments:|invalid argument: -|argument -)|error while handling argument"
    r"|\] unknown option: ",
    "the engine rejects a flag or its value",
    "Correct `args`. The log names the flag.",
)
# A cause comes before those that it leads to: a GPU that cannot be opened is then not found.
_SHARED = (
    Signature(
        r"/dev/(kfd|dri|nvidia).*(Permission denied|not permitted)|NVML: Insufficient Permissions",
        "the service may not open the GPU's device",
        f"Add its user to the device's group, and use crun. {_DOCTOR}",
    ),
    BAD_FLAG,
    Signature(
        r"[Aa]ddress already in use|couldn't bind HTTP server socket",
        "the port is in use",
        "Change `port`, or stop what listens there. If that is a unit or a Docker container, name it in `replaces`.",
    ),
    Signature(
        r"creating shared memory segment|/dev/shm.*No space left|Insufficient space in /dev/shm",
        "the container has too little shared memory",
        "Raise it, as with `unit: {Container: {ShmSize: 32g}}`.",
    ),
    Signature(
        r"(CUDA|HIP|ROCm)( error:)? out of memory|cudaMalloc failed|OutOfMemoryError"
        r"|ErrorOutOfDeviceMemory|ggml_vulkan: Device memory allocation of size \d+ failed",
        "the GPU ran out of memory",
        _FEWER,
    ),
    Signature(
        r"(unknown|unsupported)( model)? architecture|Model architectures .* are not supported"
        r"|does not recognize this architecture",
        "this version of the engine does not know the model's architecture",
        "Pin one that does, as with `hostler lock --update`, or choose another model.",
    ),
    Signature(
        r"(V cache quantization|quantized V cache.*) requires (flash_attn|Flash Attention)",
        "a quantised V cache needs flash attention",
        "Set `flash-attn` to on, or remove `cache-type-v`.",
    ),
    Signature(r"n_seq_max must be <=", "it has more slots than llama.cpp allows", "Lower `parallel`."),
    Signature(
        r"failed to open GGUF file .*\(No such file or directory\)",
        "a flag names a file that the container does not have",
        "Correct the path, or mount the file with `files`. The log names it.",
    ),
    Signature(
        r"model is corrupted or incomplete|invalid magic characters|Error while deserializing header"
        r"|failed to open GGUF",
        "a model file is damaged or cannot be read",
        "`hostler check --deep` verifies the files. Replace one that is named by `path` yourself.",
    ),
    Signature(
        r"no kernel image is available|invalid device function|hipErrorNoBinaryForGpu",
        "the image was built for another GPU",
        "Build it from `git` on this host, or correct the GPU target in `build_args`.",
    ),
    Signature(
        r"driver version is insufficient|NVIDIA driver on your system is too old",
        "the host's driver is too old for the image",
        "Upgrade the driver, or choose an image with an older CUDA.",
    ),
    Signature(
        r"no (CUDA|ROCm)-capable device|No (CUDA|HIP) GPUs are available|Found no NVIDIA driver|no usable GPU found"
        r"|Failed to infer device type|unresolvable CDI devices",
        "the engine found no GPU that it can use",
        f"Check `gpus`, the host's driver, and that the image is for this vendor. {_DOCTOR}",
    ),
    Signature(
        r"Illegal instruction|SIGILL|Main process exited.*status=(132|4/ILL)\b",
        "the engine uses an instruction that this CPU lacks",
        "Build the image on this host, or choose one for an older CPU.",
    ),
    Signature(
        r"std::bad_alloc|Cannot allocate memory|can't allocate memory|unable to allocate CPU buffer"
        r"|failed to allocate buffer for kv cache",
        "the host ran out of memory",
        _FEWER,
    ),
    Signature(
        r"Main process exited.*status=(137|9/KILL)\b",
        "it was killed, which is most often the kernel's answer to a lack of RAM",
        f"`journalctl -k` tells. {_FEWER}",
    ),
)


def find(log: Sequence[str], own: Iterable[Signature] = ()) -> Signature | None:
    """`own` are the engine's signatures, which know more and so come first."""
    text = "\n".join(log)
    return next((each for each in (*own, *_SHARED) if re.search(each.pattern, text)), None)


def explain(log: Sequence[str], own: Iterable[Signature] = ()) -> str | None:
    found = find(log, own)
    return f"Likely cause: {found.cause}. {found.fix}" if found else None
