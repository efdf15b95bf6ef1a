"""The flags that Hostler reads, and their other names. `--tp` and the like are prefixes."""

from collections.abc import Mapping
from typing import Any, Final

from ...shared.types.images import ProbeAnswer
from ..api.flag_lookup import FlagLookup
from ..api.launch import Launch

FLAG_FORMS: Final = ("prefixes",)
TP_SIZE, PP_SIZE, DP_SIZE = SPLITS = ("--tp-size", "--pp-size", "--dp-size")
TENSOR = (TP_SIZE, "--tensor-parallel-size", "--tp")
PIPELINE = (PP_SIZE, "--pipeline-parallel-size", "--pp")
DATA = (DP_SIZE, "--data-parallel-size", "--dp")
HICACHE = "--enable-hierarchical-cache"
SIZE = "--hicache-size"
RATIO = "--hicache-ratio"
ALGORITHM = "--speculative-algorithm"
METRICS = "--enable-metrics"
_ALIASES = {
    **{name: names[0] for names in (TENSOR, PIPELINE, DATA) for name in names},
    "--attention-data-parallel-size": "--attn-dp-size",
    "--attention-context-parallel-size": "--attn-cp-size",
    "--enable-hicache": HICACHE,
    "--speculative-algo": ALGORITHM,
}


def among(args: Mapping[str, Any], answer: ProbeAnswer | None = None) -> FlagLookup:
    return FlagLookup(args, answer, FLAG_FORMS, _ALIASES)


def flags_of(launch: Launch) -> FlagLookup:
    """The user's own."""
    return among(launch.service.args, launch.answer)
