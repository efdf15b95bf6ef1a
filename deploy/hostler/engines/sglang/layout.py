"""How SGLang spreads over a service's GPUs, and what each rank then holds."""

from typing import TYPE_CHECKING

from ...shared.sizes import GIB
from ..api.footprint import MOST_RANKS, Footprint, Share, to_number
from ..api.launch import Launch
from .spellings import DP_SIZE, HICACHE, PP_SIZE, SIZE, SPLITS, TP_SIZE, among, flags_of

if TYPE_CHECKING:
    from ..api.launch_facts import LaunchFacts

# The unit of --hicache-size.
GB = 10**9
_FRACTION = "--mem-fraction-static"
_RESIZING = ("--quantization", "--cpu-offload-gb", "--offload-group-size", "--torchao-config", "--config")


def spans(launch: Launch) -> bool:
    """Whether the split is left to Hostler."""
    return len(launch.gpus) > 1 and not flags_of(launch).flag(*SPLITS, "--config")


def _parts(launch: Launch) -> int:
    """How many ranks share one copy of the weights."""
    flags = flags_of(launch)
    return len(launch.gpus) if spans(launch) else flags.size(TP_SIZE) * flags.size(PP_SIZE)


def ranks(launch: Launch) -> int:
    """Those on this host. With data-parallel attention, the replicas are the tensor ranks."""
    flags = flags_of(launch)
    replicas = 1 if flags.value("--enable-dp-attention") else flags.size(DP_SIZE)
    return max(_parts(launch) * replicas // flags.size("--nnodes"), 1)


def footprint(facts: "LaunchFacts") -> Footprint | None:
    """No KV cache is counted: SGLang fills what is left with it, and starts with less than one context's worth."""
    if facts.model is None:
        return None
    draft = facts.models.get(("draft",))
    weights = facts.model["weight_bytes"] + (draft["weight_bytes"] if draft else 0)
    flags = among(facts.args, facts.launch.answer)
    pool = int((to_number(flags.value(SIZE)) or 0) * GB) * ranks(facts.launch) if flags.value(HICACHE) else 0
    resizing = flags.any_on(*_RESIZING)
    doubt = f"{resizing} may change what the weights take." if resizing else ""
    if facts.model["dtype"] == "float32" and flags.value("--dtype") not in ("float", "float32"):
        doubt = "SGLang loads 32-bit weights in 16 bits."
    share = Share(weights=weights // _parts(facts.launch), headroom=2 * GIB)
    return Footprint(
        shares=[share] * min(ranks(facts.launch), MOST_RANKS),
        fraction=to_number(flags.value(_FRACTION)) if facts.launch.gpus else None,
        fraction_flag=_FRACTION,
        fraction_is_of_free=True,
        ram={"HiCache": pool} if pool else {},
        doubt=doubt,
    )
