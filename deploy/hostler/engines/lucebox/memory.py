"""What lucebox holds in memory. Of a mixture of experts, it keeps what fits and reads the rest from the file."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...shared.sizes import GIB, MIB
from ...shared.types.models import ModelFacts
from ...shared.types.releases import Gpu
from ..api.footprint import GGML_WIDTHS, Footprint, Share, cache_bytes, to_number

if TYPE_CHECKING:
    from ..api.launch_facts import LaunchFacts

BUDGET = "EXPERT_BUDGET_MB"
STREAM_DEVICE = "LUCE_EXPERT_STREAM_DEVICE"
DEEPSEEK = ("deepseek4", "deepseek41")
_WARM_POOL = 256 * MIB
# Half of a V4.1 file is lookup tables that are neither experts nor ever loaded, so its size does not give these.
_V41_DENSE = 8 * GIB
_V41_CACHE_PER_TOKEN = 3 * 1024


@dataclass(frozen=True)
class Layout:
    """The target GPU, before any expert is placed on it."""

    index: int
    gpu: Gpu
    context: int
    dense: int
    cache: int
    experts: int
    budget: int | None

    @property
    def room(self) -> int:
        """The most that experts can take and leave the headroom."""
        return self.gpu["vram"] - self.dense - self.cache - headroom(self.gpu)

    @property
    def streams(self) -> bool:
        return self.experts > max(0, min(self.room, self.budget or self.room))


def headroom(gpu: Gpu) -> int:
    return 4 * GIB if gpu["integrated"] else 3 * GIB // 2


def device_index(value: object) -> int | None:
    """Of `hip:1`, `cuda:1` or `1`."""
    found = re.fullmatch(r"(?:\w+:)?(\d{1,4})", str(value))
    return int(found[1]) if found else None


def layout(facts: "LaunchFacts") -> Layout | None:
    """None for a model that has not been read, or is split by layers."""
    model, index = facts.model, device_index(facts.value("--target-device")) or 0
    if not model or not model["weight_bytes"] or index >= len(facts.launch.gpus) or facts.value("--target-devices"):
        return None
    context = int(to_number(facts.value("--max-ctx")) or 8192)
    dense = model["weight_bytes"] - model["expert_bytes"]
    if model["architecture"] == "deepseek41":
        dense = min(dense, _V41_DENSE)
    draft = facts.models.get(("draft",))
    if draft and device_index(facts.value("--draft-device")) in (None, index):
        dense += draft["weight_bytes"]
    megabytes = to_number(facts.env.get(f"LUCE_{BUDGET}") or facts.env.get(f"DFLASH_{BUDGET}"))
    budget = int(megabytes * MIB) if megabytes else None
    cache = _cache(facts, model, context)
    return Layout(index, facts.launch.gpus[index], context, dense, cache, model["expert_bytes"], budget)


def _cache(facts: "LaunchFacts", model: ModelFacts, context: int) -> int:
    if model["architecture"] in DEEPSEEK:
        return _WARM_POOL + _V41_CACHE_PER_TOKEN * context
    width = sum(GGML_WIDTHS.get(str(facts.value(f"--cache-type-{half}")), GGML_WIDTHS["q4_0"]) for half in "kv") / 2
    return cache_bytes(model["shape"], context, width)


def footprint(facts: "LaunchFacts") -> Footprint | None:
    placed = layout(facts)
    if placed is None or facts.model is None:
        return None
    resident = max(0, min(placed.experts, placed.room, placed.budget or placed.room))
    shares = [Share() for _ in facts.launch.gpus]
    second = device_index(facts.value("--expert-device") or facts.env.get(STREAM_DEVICE))
    if placed.streams and second is not None and second < len(shares):
        gpu = facts.launch.gpus[second]
        spare = max(0, gpu["vram"] - headroom(gpu))
        shares[second] = Share(min(placed.experts - resident, spare), 0, headroom(gpu))
    shares[placed.index] = Share(placed.dense + resident, placed.cache, headroom(placed.gpu))
    doubt = ""
    if resident:
        doubt = "lucebox keeps fewer experts on a GPU that has less free, and is then slower."
    elif facts.value("--kvflash", "--profile"):
        doubt = "Some of its flags change the sum in ways that are not counted."
    mapped = max(0, facts.model["weight_bytes"] - sum(share.weights for share in shares))
    return Footprint(shares, placed.context, "--max-ctx", mapped=mapped, doubt=doubt)
