"""The `tuning:` layer. It fills in only what the user left unset, and says why it did or did not."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..api.flag_lookup import FlagLookup
from ..api.launch import CACHE, Launch
from .spellings import DATA
from .user_flags import flags_of, variable_of

OFFLOAD_SIZE = "--kv-offloading-size"
CONNECTOR = "--kv-transfer-config"
ALLOCATOR = "PYTORCH_CUDA_ALLOC_CONF"
ALLOCATORS = (ALLOCATOR, "PYTORCH_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF")
EXPANDABLE = "expandable_segments:True"

_GIB = 2**30
_LEAST_LMCACHE_GIB = 5
_IN_CONFIG = "the file that --config names may set it, and a flag would override that"


@dataclass(frozen=True)
class Decision:
    feature: str
    on: bool
    reason: str
    args: Mapping[str, object] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    # Set when the user asked for the feature and is not getting it.
    fix: str = ""

    def __str__(self) -> str:
        return f"{self.feature} is {'on' if self.on else 'off'}: {self.reason}."


def decide(launch: Launch) -> list[Decision]:
    flags, tuning = flags_of(launch), launch.service.tuning
    offload = _kv_offload(launch, flags)
    decisions = [
        offload,
        _expandable_segments(launch, flags, offload.on),
        _variable("fast_downloads", "HF_XET_HIGH_PERFORMANCE", "1", launch),
        _variable("tokenizer_guard", "TOKENIZERS_PARALLELISM", "false", launch),
        _runai_streamer(launch, flags),
        Decision("compile_cache", True, f"what vLLM compiles is kept in a volume at {CACHE}"),
    ]
    return [
        each if getattr(tuning, each.feature) else Decision(each.feature, False, "`tuning` does not switch it on")
        for each in decisions
    ]


def own_connector(flags: FlagLookup) -> str | None:
    return next((flag for flag in (CONNECTOR, OFFLOAD_SIZE) if flags.value(flag) not in (None, False, "None")), None)


def expanding(env: Mapping[str, str]) -> str | None:
    """The variable that turns expandable segments on."""
    return next((variable for variable in ALLOCATORS if EXPANDABLE in env.get(variable, "")), None)


def _kv_offload(launch: Launch, flags: FlagLookup) -> Decision:
    def off(reason: str, fix: str = "") -> Decision:
        return Decision("kv_offload", False, reason, fix=fix)

    tuning, answer = launch.service.tuning, launch.answer
    if not tuning.kv_offload:
        return off("")
    if flag := flags.flag(CONNECTOR, OFFLOAD_SIZE):
        return off(f"you set {flag} yourself")
    if flags.flag("--config"):
        return off(_IN_CONFIG, "Set kv-offloading-size in that file, and remove `kv_offload`.")
    if variable := expanding(launch.service.env):
        return off(f"your {variable} turns on expandable segments, which corrupt it", "Remove one of the two.")
    if launch.backend == "cpu":
        return off("on the CPU, the KV cache is in RAM already")
    if launch.service.nodes:
        # The head's scheduler addresses the blocks that each node has sized for itself.
        return off("all nodes need the same size, and their RAM may differ", "Set `kv-offloading-size` in `args`.")
    if launch.machine is None:
        return Decision("kv_offload", True, f"it gets {tuning.kv_offload_fraction:g} of RAM, sized on the host")
    # In whole GiB: MemTotal moves by a few KiB from boot to boot, and a new size would restart the server.
    ram = round(launch.machine["ram"] / _GIB)
    share = ram * tuning.kv_offload_fraction / launch.offloaders
    source = f"{tuning.kv_offload_fraction:g} of {ram} GiB of RAM"
    source += f", shared by {launch.offloaders} services" if launch.offloaders > 1 else ""
    if answer is None or OFFLOAD_SIZE in answer["flags"]:
        return _built_in_offload(launch, flags, share, source)
    if "lmcache" in answer.get("features", ()):
        return _lmcache(launch, flags, share, source)
    return off(
        f"the image has neither {OFFLOAD_SIZE} nor LMCache",
        "Pin a newer vLLM, or build with INSTALL_KV_CONNECTORS=true.",
    )


def _built_in_offload(launch: Launch, flags: FlagLookup, share: float, source: str) -> Decision:
    # The size covers an engine's tensor-parallel ranks, and each data-parallel rank is an engine.
    engines = flags.size(DATA)
    size = f"{share / engines:.1f}".removesuffix(".0")
    args: dict[str, object] = {OFFLOAD_SIZE: size}
    backend = "--kv-offloading-backend"
    if launch.answer and backend in launch.answer["flags"] and not flags.flag(backend):
        args[backend] = "native"
    each = f" for each of {engines} engines" if engines > 1 else ""
    return Decision("kv_offload", True, f"{size} GiB{each}, from {source}", args)


def _lmcache(launch: Launch, flags: FlagLookup, share: float, source: str) -> Decision:
    ranks = max(len(launch.gpus), 1)
    size, variable = max(int(share / ranks), _LEAST_LMCACHE_GIB), "LMCACHE_MAX_LOCAL_CPU_SIZE"
    sized = f"sized by your {variable}" if variable_of(launch, variable) else f"with {size} GiB a GPU, from {source}"
    return Decision(
        "kv_offload",
        True,
        f"this vLLM has no {OFFLOAD_SIZE}, so LMCache is used, {sized}",
        {CONNECTOR: {"kv_connector": "LMCacheConnectorV1", "kv_role": "kv_both"}},
        {"LMCACHE_LOCAL_CPU": "True", "LMCACHE_CHUNK_SIZE": "256", variable: str(size)},
    )


def _expandable_segments(launch: Launch, flags: FlagLookup, offloading: bool) -> Decision:
    if variable := variable_of(launch, *ALLOCATORS):
        reason = f"you set {variable} yourself"
    elif launch.backend == "cpu":
        reason = "there is no GPU"
    elif offloading or own_connector(flags):
        reason = "vLLM refuses it beside a KV connector"
    elif flags.value("--enable-sleep-mode"):
        reason = "sleep mode has an allocator of its own"
    elif flags.flag("--config"):
        reason = "the file that --config names may set a KV connector, beside which vLLM refuses it"
    else:
        return Decision("expandable_segments", True, f"it sets {ALLOCATOR}={EXPANDABLE}", env={ALLOCATOR: EXPANDABLE})
    return Decision("expandable_segments", False, reason)


def _variable(feature: str, variable: str, value: str, launch: Launch) -> Decision:
    if variable_of(launch, variable):
        return Decision(feature, False, f"you set {variable} yourself")
    return Decision(feature, True, f"it sets {variable}={value}", env={variable: value})


def _runai_streamer(launch: Launch, flags: FlagLookup) -> Decision:
    feature, flag = "runai_streamer", "--load-format"
    if flags.flag(flag):
        return Decision(feature, False, f"you set {flag} yourself")
    if flags.flag("--config"):
        return Decision(feature, False, _IN_CONFIG, fix="Set load-format in that file, and remove `runai_streamer`.")
    if launch.answer and "runai_model_streamer" not in launch.answer.get("features", ()):
        fix = "Use an image that has it, or remove `runai_streamer`."
        return Decision(feature, False, "the package runai-model-streamer was not found in the image", fix=fix)
    return Decision(feature, True, f"it passes {flag} {feature}", {flag: feature})
