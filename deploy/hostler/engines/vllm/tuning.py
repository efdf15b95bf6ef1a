"""What the keys under `tuning` do for vLLM."""

from collections.abc import Mapping

from ...shared.sizes import GIB
from ..api.decisions import STREAMER_ARGS, VARIABLES, Decision, lacks_streamer, own_variable
from ..api.flag_lookup import FlagLookup
from ..api.footprint import to_number
from ..api.launch import CACHE, Launch
from .spellings import DATA
from .user_flags import flags_of

OFFLOAD_SIZE = "--kv-offloading-size"
CONNECTOR = "--kv-transfer-config"
ALLOCATOR = "PYTORCH_CUDA_ALLOC_CONF"
ALLOCATORS = (ALLOCATOR, "PYTORCH_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF")
EXPANDABLE = "expandable_segments:True"

_LEAST_LMCACHE_GIB = 5
_IN_CONFIG = "the file that --config names may set it, and a flag would override that"


def decide(launch: Launch) -> list[Decision]:
    flags, tuning = flags_of(launch), launch.service.tuning
    offload = _kv_offload(launch, flags)
    decisions = [
        offload,
        _expandable_segments(launch, flags, offload.on),
        *(_variable(feature, launch) for feature in VARIABLES),
        _runai_streamer(launch, flags),
        _on("compile_cache", f"what vLLM compiles is kept in a volume at {CACHE}"),
    ]
    return [
        each if getattr(tuning, each.feature) else _off(each.feature, "`tuning` does not switch it on")
        for each in decisions
    ]


def own_connector(flags: FlagLookup) -> str | None:
    return next((flag for flag in (CONNECTOR, OFFLOAD_SIZE) if flags.value(flag) not in (None, False, "None")), None)


def expanding(env: Mapping[str, str]) -> str | None:
    """The variable that turns expandable segments on."""
    return next((variable for variable in ALLOCATORS if EXPANDABLE in env.get(variable, "")), None)


def offloaded_gib(flags: FlagLookup, engines: int) -> float:
    """On one host. The size is for each data-parallel engine, over all of its nodes."""
    return (to_number(flags.value(OFFLOAD_SIZE)) or 0) * engines / flags.size("--nnodes")


def _on(
    feature: str, reason: str, args: Mapping[str, object] | None = None, env: Mapping[str, str] | None = None
) -> Decision:
    return Decision(feature, True, f"{feature} is on: {reason}.", args or {}, env or {})


def _off(feature: str, reason: str, fix: str = "") -> Decision:
    return Decision(feature, False, f"{feature} is off: {reason}.", fix=fix)


def _kv_offload(launch: Launch, flags: FlagLookup) -> Decision:
    def off(reason: str, fix: str = "") -> Decision:
        return _off("kv_offload", reason, fix=fix)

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
        return _on("kv_offload", f"it gets {tuning.kv_offload_fraction:g} of RAM, sized on the host")
    # In whole GiB: MemTotal moves by a few KiB from boot to boot, and a new size would restart the server.
    ram = round(launch.machine["ram"] / GIB)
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
    return _on("kv_offload", f"{size} GiB{each}, from {source}", args)


def _lmcache(launch: Launch, flags: FlagLookup, share: float, source: str) -> Decision:
    ranks = max(len(launch.gpus), 1)
    size, variable = max(int(share / ranks), _LEAST_LMCACHE_GIB), "LMCACHE_MAX_LOCAL_CPU_SIZE"
    sized = f"sized by your {variable}" if own_variable(launch, variable) else f"with {size} GiB a GPU, from {source}"
    return _on(
        "kv_offload",
        f"this vLLM has no {OFFLOAD_SIZE}, so LMCache is used, {sized}",
        {CONNECTOR: {"kv_connector": "LMCacheConnectorV1", "kv_role": "kv_both"}},
        {"LMCACHE_LOCAL_CPU": "True", "LMCACHE_CHUNK_SIZE": "256", variable: str(size)},
    )


def _expandable_segments(launch: Launch, flags: FlagLookup, offloading: bool) -> Decision:
    if variable := own_variable(launch, *ALLOCATORS):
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
        return _on("expandable_segments", f"it sets {ALLOCATOR}={EXPANDABLE}", env={ALLOCATOR: EXPANDABLE})
    return _off("expandable_segments", reason)


def _variable(feature: str, launch: Launch) -> Decision:
    variable, value = VARIABLES[feature]
    if own_variable(launch, variable):
        return _off(feature, f"you set {variable} yourself")
    return _on(feature, f"it sets {variable}={value}", env={variable: value})


def _runai_streamer(launch: Launch, flags: FlagLookup) -> Decision:
    feature, flag = "runai_streamer", "--load-format"
    if flags.flag(flag):
        return _off(feature, f"you set {flag} yourself")
    if flags.flag("--config"):
        return _off(feature, _IN_CONFIG, fix="Set load-format in that file, and remove `runai_streamer`.")
    if lacks_streamer(launch):
        fix = "Use an image that has it, or remove `runai_streamer`."
        return _off(feature, "the package runai-model-streamer was not found in the image", fix=fix)
    return _on(feature, f"it passes {flag} {feature}", STREAMER_ARGS)
