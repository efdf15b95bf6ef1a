"""The other names of the flags that Hostler reads."""

from collections.abc import Mapping
from typing import Any, Final

from ...shared.types.images import ProbeAnswer
from ..api.flag_lookup import FlagLookup

FLAG_FORMS: Final = ("prefixes", "underscores", "dots")
TENSOR, PIPELINE, DATA = "--tensor-parallel-size", "--pipeline-parallel-size", "--data-parallel-size"
PREFILL = "--prefill-context-parallel-size"
CONTEXT = "--max-model-len"
FRACTION = "--gpu-memory-utilization"
HIDING_FLAGS = ("--ssl-certfile", "--uds", "--grpc", "--headless")
ALIASES = {
    "-tp": TENSOR,
    "-pp": PIPELINE,
    "-dp": DATA,
    "-pcp": PREFILL,
    "-dcp": "--decode-context-parallel-size",
    "-dpb": "--data-parallel-backend",
    "-dpl": "--data-parallel-size-local",
    "-dpn": "--data-parallel-rank",
    "-n": "--nnodes",
    "-r": "--node-rank",
    "-q": "--quantization",
    "-sc": "--speculative-config",
    "--device-memory-utilization": FRACTION,
    # A prefix in such common use that it has to be known before there is an image to ask.
    "--kv-cache-memory": "--kv-cache-memory-bytes",
}


def among(args: Mapping[str, Any], answer: ProbeAnswer | None = None) -> FlagLookup:
    return FlagLookup(args, answer, FLAG_FORMS, ALIASES)
