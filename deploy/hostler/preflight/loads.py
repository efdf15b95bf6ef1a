"""What each service on a host puts on each GPU and in RAM."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ..engines.api.footprint import Footprint, Share, shares_ram
from ..engines.api.verdicts import Rule
from ..shared.types.releases import Gpu
from .candidate import Candidate

GPU_FIT = Rule("memory-gpu", "The weights, the KV cache and the other services do not fit on a GPU.")
RAM_FIT = Rule("memory-ram", "The services do not fit in the host's RAM.")

# A pool is a GPU's PCI address, or this.
RAM = "RAM"
# Beyond those known by name, a checkpoint can hold tensors that never reach the device, such as a draft layer.
_SURELY_LOADED = 0.95


@dataclass(frozen=True)
class Load:
    label: str
    likely: int
    # The part of it that a refusal may rest on.
    sure: int


Loads = dict[str, list[Load]]


def needs(candidate: Candidate, share: Share) -> list[Load]:
    optional = candidate.model.get("optional_bytes", 0) if candidate.model else 0
    return [
        Load("weights", share.weights, int(max(share.weights - optional, 0) * _SURELY_LOADED)),
        Load("KV cache", share.cache, share.cache),
        Load("headroom", share.headroom, 0),
    ]


def placed(candidate: Candidate, footprint: Footprint) -> Iterator[tuple[str, int, Share]]:
    """The pool of each of this host's ranks, and the pool's size."""
    if candidate.launch.gpus:
        for gpu, share in zip(candidate.launch.gpus, footprint.shares, strict=False):
            yield gpu["pci"], size_of(gpu, candidate), share
    else:
        for share in footprint.shares:
            yield RAM, candidate.snapshot["machine"]["ram"], share


def size_of(gpu: Gpu, candidate: Candidate) -> int:
    """nvidia-smi gives no size for a GPU whose memory is the host's."""
    return gpu["vram"] or (candidate.snapshot["machine"]["ram"] if gpu["integrated"] else 0)


def of_own(candidate: Candidate, footprint: Footprint) -> Loads:
    loads: Loads = defaultdict(list, {RAM: [Load(label, size, size) for label, size in footprint.ram.items()]})
    for pool, size, share in placed(candidate, footprint):
        if footprint.fraction is not None:
            taken = int(size * footprint.fraction)
            least = min(taken, sure(needs(candidate, share))) if footprint.fraction_is_of_free else taken
            loads[pool].append(Load(f"claimed by {footprint.fraction_flag} {footprint.fraction:g}", taken, least))
        else:
            loads[pool] += needs(candidate, Share(share.weights, footprint.cache_pool or share.cache, share.headroom))
    for gpu in candidate.launch.gpus:
        if shares_ram(gpu, candidate.snapshot["machine"]["ram"]):
            loads[RAM].append(Load("on the integrated GPU", likely(loads[gpu["pci"]]), 0))
    return loads


def of_others(candidate: Candidate) -> Loads:
    """An estimate for each selected service. For the rest, what they were measured to take when they started."""
    loads: Loads = defaultdict(list)
    counted = {candidate.name, *candidate.leaving}
    for other in candidate.neighbours:
        if footprint := other.engine.footprint(other):
            counted.add(other.name)
            # A server stays short of its fraction by its buffers while it is idle.
            idle = max(share.headroom for share in footprint.shares) if footprint.fraction is not None else 0
            for pool, parts in of_own(other, footprint).items():
                # An estimate that its own service waives must not refuse another.
                is_waived = (RAM_FIT if pool == RAM else GPU_FIT).id in other.service.ignore
                certain = 0 if footprint.doubt or is_waived else max(sure(parts) - idle, 0)
                loads[pool].append(Load(f"for {other.name}", likely(parts), certain))
    selected = {other.name for other in candidate.neighbours}
    for name, status in candidate.snapshot["services"].items():
        record = status["record"]
        if name not in counted and record and record["state"] == "running" and record["proof"]:
            for pool, size in record["proof"]["vram"].items():
                loads[pool].append(Load(f"measured for {name}", size, 0 if name in selected else size))
    return loads


def likely(loads: list[Load]) -> int:
    return sum(load.likely for load in loads)


def sure(loads: list[Load]) -> int:
    return sum(load.sure for load in loads)
