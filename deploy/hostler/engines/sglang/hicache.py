"""HiCache, which keeps KV cache in the host's RAM."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...config.schema import Service
from ...config.validation import KeyProblem
from ...shared.sizes import GIB
from ..api.footprint import to_number
from ..api.launch import Launch
from ..api.verdicts import Rule, Verdict
from .layout import GB, ranks
from .spellings import HICACHE, RATIO, SIZE, SPLITS, among, flags_of

if TYPE_CHECKING:
    from ..api.launch_facts import LaunchFacts

COMPILER = Rule("hicache-compiler", "HiCache compiles C++ at run time, and the image or the host cannot.")
RAM = Rule("hicache-ram", "HiCache's pools leave less RAM than SGLang keeps in reserve.")

_RESERVE = 10 * GIB
_BACKEND = "--hicache-storage-backend"
_RIVALS = ("--disable-radix-cache", "--enable-lmcache", "--enable-unified-cache-external-linker")
# By the names that the probe gives them.
_TOOLS = {
    "c++17": "a C++17 compiler (g++)",
    "ninja": "ninja",
    "python-headers": "Python's headers (python3-dev)",
    "openssl-headers": "OpenSSL's headers and libcrypto (libssl-dev)",
}
_BIG_ENDIAN = ("s390x", "ppc64", "sparc64")


def is_wanted(service: Service) -> bool:
    flags = among(service.args)
    own = flags.value(HICACHE)
    return bool(own) if own is not None else service.tuning.kv_offload and not flags.any_on(*_RIVALS)


def decide(launch: Launch) -> tuple[dict[str, object], str]:
    """The flags for `tuning.kv_offload`, and the reason."""
    service, flags = launch.service, flags_of(launch)
    if not service.tuning.kv_offload:
        return {}, "kv_offload is off."
    if reason := _against(launch):
        return {}, f"kv_offload is left out: {reason}."
    switch: dict[str, object] = {} if flags.value(HICACHE) else {HICACHE: True}
    if flags.flag(SIZE, RATIO):
        return switch, "kv_offload turns HiCache on, at the size that `args` gives."
    if launch.machine is None:
        return switch, "kv_offload turns HiCache on, and sizes it from the host's RAM."
    # In whole GiB, since the kernel's figure moves a little between boots and a new size restarts the server.
    ram = launch.machine["ram"] // GIB * GIB
    budget = min(ram * service.tuning.kv_offload_fraction, ram - _RESERVE)
    size = int(budget / launch.offloaders / ranks(launch) / GB)
    if size < 1:
        return {}, f"kv_offload is left out: {ram // GIB} GiB of RAM leave under 1 GB a rank beside SGLang's reserve."
    split = f"{budget / GIB:.0f} of {ram // GIB} GiB / {launch.offloaders} offloading / {ranks(launch)} in each"
    return {**switch, SIZE: str(size)}, f"kv_offload gives HiCache {size} GB a rank: {split}."


def _against(launch: Launch) -> str | None:
    flags = flags_of(launch)
    if flags.value(HICACHE) is False:
        return "`args` turns HiCache off"
    if rival := flags.any_on(*_RIVALS):
        return f"SGLang refuses HiCache beside {rival}"
    if flags.flag("--config") and not flags.flag(*SPLITS):
        return "the file that --config names may set the number of ranks"
    if launch.backend == "cpu":
        return "with no GPU, the cache is in RAM already"
    if launch.answer and launch.answer["flags"] and SIZE not in launch.answer["flags"]:
        return f"this SGLang has no {SIZE}"
    return None


def problems(service: Service) -> Iterator[KeyProblem]:
    flags = among(service.args)
    for flag in _RIVALS:
        if flags.value(flag) and flags.value(HICACHE):
            yield ("args", flag), "cannot go with HiCache, which `args` turns on. Keep one."


def rules(facts: "LaunchFacts") -> Iterator[Verdict]:
    flags = among(facts.args, facts.launch.answer)
    if flags.value(HICACHE):
        yield from _ram(facts, to_number(flags.value(SIZE)))
        yield from _compiler(facts, has_backend=bool(flags.value(_BACKEND)))


def _ram(facts: "LaunchFacts", size: float | None) -> Iterator[Verdict]:
    machine = facts.launch.machine
    if not size or machine is None:
        yield RAM.unknown(f"With no {SIZE}, HiCache's RAM follows from the GPU's cache, which SGLang sizes at start.")
    elif size * GB * ranks(facts.launch) > machine["ram"] - _RESERVE:
        most = int((machine["ram"] - _RESERVE) / ranks(facts.launch) / GB)
        evidence = (
            f"{SIZE} is for each rank, so HiCache takes {ranks(facts.launch)} x {size:g} GB. "
            f"The host has {machine['ram'] / GB:.0f} GB, of which SGLang keeps 10 GiB free."
        )
        fix = f"Set it to {most} or less." if most > 0 else "Turn HiCache off."
        yield RAM.warn(evidence, fix, ("args", SIZE))


def _compiler(facts: "LaunchFacts", has_backend: bool) -> Iterator[Verdict]:
    """The hash names pages in a storage backend. Without one it is compiled only if one is attached later."""
    answer, machine = facts.launch.answer, facts.launch.machine
    features = answer.get("features") if answer else None
    say, key = (COMPILER.refuse, ("args", _BACKEND)) if has_backend else (COMPILER.warn, ("image",))
    when = "when it starts" if has_backend else "once it is given a storage backend"
    if features is None:
        yield COMPILER.unknown("It is not known yet whether the image can compile HiCache's hash.")
    elif "native-hash" not in features:
        return
    elif machine and machine["architecture"] in _BIG_ENDIAN:
        evidence = f"HiCache compiles a little-endian hash {when}, and the host is {machine['architecture']}."
        yield say(evidence, "Use it without a storage backend.", key)
    elif lacking := [label for tool, label in _TOOLS.items() if tool not in features]:
        evidence = f"HiCache compiles its hash {when}, and the image lacks {', '.join(lacking)}."
        yield say(evidence, "Add what it lacks to the image, or use HiCache without a storage backend.", key)
