"""Keeps vLLM from taking all of the host's RAM through a GPU that has no memory of its own."""

from ...shared.sizes import GIB
from ..api.footprint import HOST_SHARE, shares_ram
from ..api.launch import Launch
from .spellings import FRACTION
from .user_flags import flags_of

# A coarse one, so that a kernel which reserves a little more RAM restarts nothing.
_STEP = 5
# From here up, vLLM's own default leaves as much.
_NEEDLESS = 95


def args(launch: Launch) -> dict[str, object]:
    """Its cache takes whatever is free, and the host then hangs or kills it."""
    is_sized = flags_of(launch).flag(FRACTION, "--kv-cache-memory-bytes", "--num-gpu-blocks-override", "--config")
    if launch.dialect < 5 or is_sized or not (launch.machine and launch.machine["ram"]):
        return {}
    ram = launch.machine["ram"]
    sizes = [gpu["vram"] or ram for gpu in launch.gpus if shares_ram(gpu, ram)]
    if not sizes:
        return {}
    percent = _STEP * round(100 * (1 - HOST_SHARE) * _whole_gib(ram) / _whole_gib(max(sizes)) / _STEP)
    return {FRACTION: f"{percent / 100:g}"} if percent < _NEEDLESS else {}


def _whole_gib(size: int) -> int:
    return max(round(size / GIB), 1)
