"""Settings that lucebox accepts and then fails on or ignores."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...config.problems import did_you_mean
from ...shared.sizes import MIB, amount
from ...shared.types.images import Search
from ..api.verdicts import Rule, Verdict
from . import memory
from .memory import BUDGET, DEEPSEEK, STREAM_DEVICE, Layout

if TYPE_CHECKING:
    from ..api.launch_facts import LaunchFacts

PREFILL = Rule(
    "lucebox-prefill", "The prefill mode does not suit the model or the GPU, as when the experts do not fit."
)
EXPERT_BUDGET = Rule("lucebox-expert-budget", "The resident experts leave less than the headroom lucebox demands.")
IDLE_GPU = Rule("lucebox-idle-gpu", "Experts are streamed while a second GPU does nothing.")
CACHE_TYPE = Rule("lucebox-cache-type", "The DeepSeek backend ignores the cache type.")
VARIABLE = Rule("lucebox-variable", "The pinned source never reads a variable.")
DEVICE = Rule("lucebox-device", "A device is none of the service's GPUs.")
BACKEND = Rule("lucebox-backend", "The model runs only on ROCm.")

SEARCHES: dict[str, Search] = {
    # Older commits dispatch through a chain of comparisons, and newer ones through a table's rows.
    "architectures": {
        "pattern": r'(?:\barch *== *|\{ *(?="[\w.-]+" *, *(?:true|false)))"([\w.-]+)"',
        "paths": ["*/backend_factory.cpp", "*/model_capabilities.h"],
    },
    # Its usage text is written by hand, and need not list every flag that it reads.
    "flags": {"pattern": r'"(--[a-z][\w-]*)"', "paths": ["*/server_main.cpp"]},
    "variables": {
        "pattern": r'"((?:LUCE|DFLASH)[A-Z0-9]*_[A-Z0-9_]+)"',
        "paths": [f"server/*.{suffix}" for suffix in ("c", "cpp", "cu", "cuh", "h", "hpp", "inc")],
    },
    "monolithic": {"pattern": r"(monolithic HIP load required)", "paths": ["*/deepseek4_backend.cpp"]},
    "single": {"pattern": r"(prefill requires a single HIP target)", "paths": ["*/deepseek4_backend.cpp"]},
}
_TARGET_FLAGS = ("--target-device", "--target-devices")
_BATCHED = ("dense", "sparse")
_EXACT = "Use `ds4-prefill: exact`."
# With any of these, newer commits spread the experts over several devices.
_SPREADING_FLAGS = ("--expert-device", "--profile", "--target-devices")
_SPREADING_VARIABLES = ("LUCE_DS4_MOE_TP", "DFLASH_DS4_MOE_TP")
# What a suggested budget leaves on top of the headroom, for buffers that grow with a prompt.
_MARGIN = 1024 * MIB


def rules(facts: "LaunchFacts") -> Iterator[Verdict]:
    yield from _variables(facts)
    yield from _devices(facts)
    yield from _prefill_mode(facts)
    if not facts.model or facts.model["architecture"] not in DEEPSEEK:
        return
    if facts.model["architecture"] == "deepseek41" and facts.launch.backend == "cuda":
        evidence = "lucebox's CUDA builds refuse deepseek41, unless that has changed in the pinned commit."
        yield BACKEND.warn(evidence, "See its server/docs/DS41.md, or use a host with an AMD GPU.", ("model",))
    for flag in ("--cache-type-k", "--cache-type-v"):
        if facts.value(flag) is not None:
            evidence = f"lucebox ignores {flag} for {facts.model['architecture']}, and says nothing."
            yield CACHE_TYPE.warn(evidence, "Remove it.", ("args", flag))
    layout = memory.layout(facts)
    is_spread = facts.value(*_SPREADING_FLAGS) or any(name in facts.env for name in _SPREADING_VARIABLES)
    if layout and layout.streams and not is_spread:
        yield from _prefill(facts, layout)
        if facts.model["architecture"] == "deepseek41":
            yield from _budget(facts, layout)
            yield from _idle_gpu(facts, layout)


def _found(facts: "LaunchFacts", search: str) -> list[str]:
    return facts.source["found"].get(search, []) if facts.source else []


def _has_lost_stream_device(facts: "LaunchFacts") -> bool:
    """The commits that dropped this variable also made the budget leave the headroom."""
    return bool(_found(facts, "variables")) and STREAM_DEVICE not in _found(facts, "variables")


def _variables(facts: "LaunchFacts") -> Iterator[Verdict]:
    names = [name for name in facts.service.env if name.startswith(("LUCE_", "DFLASH"))]
    read = _found(facts, "variables")
    if names and not read:
        yield VARIABLE.unknown(f"It is not known which variables {facts.engine_label} reads.")
        return
    # Some names are put together at run time.
    prefixes = tuple(name for name in read if name.endswith("_"))
    for name in names:
        if name not in read and not name.startswith(prefixes):
            renamed = [other for other in read if other.partition("_")[2] == name.partition("_")[2]]
            fix = f"It reads {renamed[0]}." if renamed else f"Remove it.{did_you_mean(name, read)}"
            yield VARIABLE.warn(f"{facts.engine_label} never reads {name}.", fix, ("env", name))


def _devices(facts: "LaunchFacts") -> Iterator[Verdict]:
    count, own = len(facts.launch.gpus), "hip" if facts.launch.backend == "rocm" else "cuda"
    target = facts.value("--target-device")
    if count and isinstance(target, str) and not re.fullmatch(rf"(auto|{own}):\d+", target):
        evidence = f"--target-device is {target}, and a {facts.launch.backend} build takes {own}:N or auto:N."
        fix = f"Write {own}:{memory.device_index(target) or 0}."
        yield DEVICE.refuse(evidence, fix, ("args", "--target-device"))
    named = {("args", flag): facts.value(flag) for flag in (*_TARGET_FLAGS, "--draft-device", "--expert-device")}
    for key, value in {**named, ("env", STREAM_DEVICE): facts.env.get(STREAM_DEVICE)}.items():
        # The other vendor's GPUs belong to a second process.
        local = [each for each in str(value).split(",") if each.rpartition(":")[0] in ("", "auto", own)]
        if count and any((memory.device_index(each) or 0) >= count for each in local):
            evidence = f"{key[1]} is {value}, and the service's last GPU is number {count - 1}."
            say = DEVICE.refuse if key[1] in _TARGET_FLAGS else DEVICE.warn
            yield say(evidence, "Count from 0 within `gpus`, whatever the host's own numbers are.", key)


def _prefill_mode(facts: "LaunchFacts") -> Iterator[Verdict]:
    mode, key = facts.value("--ds4-prefill"), ("args", "--ds4-prefill")
    if not isinstance(mode, str):
        return
    architecture = (facts.model and facts.model["architecture"]) or "deepseek"
    is_split = "," in str(facts.value("--target-devices"))
    if not architecture.startswith("deepseek"):
        yield PREFILL.refuse(f"--ds4-prefill is only for DeepSeek, and the model is {architecture}.", "Remove it.", key)
    elif mode not in ("exact", *_BATCHED):
        yield PREFILL.warn(f"--ds4-prefill is {mode}, and the known modes are exact, dense and sparse.", _EXACT, key)
    elif mode in _BATCHED and (facts.launch.backend == "cuda" or is_split):
        say = PREFILL.refuse if _found(facts, "single") else PREFILL.warn
        yield say(f"--ds4-prefill {mode} needs a single AMD GPU as its target.", _EXACT, key)


def _prefill(facts: "LaunchFacts", layout: Layout) -> Iterator[Verdict]:
    mode = facts.value("--ds4-prefill")
    if mode in _BATCHED and facts.launch.backend == "rocm" and layout.experts > layout.room:
        evidence = (
            f"--ds4-prefill {mode} puts all {amount(layout.experts)} of experts on one GPU, "
            f"which has {amount(layout.gpu['vram'])}."
        )
        has_changed = _found(facts, "architectures") and not _found(facts, "monolithic")
        say = PREFILL.refuse if layout.experts > layout.gpu["vram"] and not has_changed else PREFILL.warn
        yield say(evidence, _EXACT, ("args", "--ds4-prefill"))


def _budget(facts: "LaunchFacts", layout: Layout) -> Iterator[Verdict]:
    if layout.room <= _MARGIN or (layout.budget or layout.experts) <= layout.room:
        return
    if _has_lost_stream_device(facts):
        yield EXPERT_BUDGET.unknown(f"{facts.engine_label} probably leaves its headroom whatever the expert budget is.")
        return
    evidence = (
        f"Beside {amount(layout.dense + layout.cache)} of dense weights and caches, the GPU has room for "
        f"{amount(layout.room)} of experts and the {amount(memory.headroom(layout.gpu))} of headroom that lucebox "
        f"demands. {'The budget is more than that' if layout.budget else 'With no budget it takes more than that'}, "
        'and some commits then stop with "does not fit".'
    )
    fix = f"Set LUCE_{BUDGET} to {(layout.room - _MARGIN) // MIB // 100 * 100} or less."
    yield EXPERT_BUDGET.warn(evidence, fix, ("env", f"LUCE_{BUDGET}"))


def _idle_gpu(facts: "LaunchFacts", layout: Layout) -> Iterator[Verdict]:
    busy = (layout.index, memory.device_index(facts.value("--draft-device")))
    spare = [index for index in range(len(facts.launch.gpus)) if index not in busy]
    is_lost = _has_lost_stream_device(facts)
    if spare and (is_lost or memory.device_index(facts.env.get(STREAM_DEVICE)) in (None, layout.index)):
        setting = f"`expert-device: hip:{spare[0]}` in `args`" if is_lost else f"{STREAM_DEVICE} to {spare[0]}"
        evidence = f"GPU {spare[0]} stays idle, while the cache of streamed experts takes VRAM from GPU {layout.index}."
        yield IDLE_GPU.warn(evidence, f"Set {setting}, or leave that GPU out of `gpus`.", ("env",))
