"""On CUDA, newer versions of vLLM keep offloaded KV cache in /dev/shm, and stop if it does not fit there."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...config.schema import Service
from ...shared.sizes import GIB
from ..api.launch import SHARED_GIB, Launch
from ..api.launch_facts import LaunchFacts
from ..api.verdicts import Rule, Verdict
from .spellings import DATA, among
from .tuning import offloaded_gib

SIZE = Rule("vllm-shared-memory", "The offloaded KV cache does not fit in the container's shared memory.")


def wanted_gib(launch: Launch, args: Mapping[str, Any]) -> int:
    return SHARED_GIB + math.ceil(_shared_gib(launch, args))


def rules(facts: LaunchFacts) -> Iterator[Verdict]:
    needed, limit, answer = _shared_gib(facts.launch, facts.args), _limit_gib(facts.service), facts.launch.answer
    if limit is None or needed < limit:
        return
    features = answer.get("features") if answer else None
    if features is None or "offload-in-shm" in features:
        evidence = f"vLLM keeps its {needed:g} GiB of offloaded KV cache in /dev/shm, which has {limit:g} GiB."
        fix = f"Remove ShmSize, and Hostler sets {wanted_gib(facts.launch, facts.args)}g."
        yield (SIZE.refuse if features else SIZE.warn)(evidence, fix, ("unit",))


def _shared_gib(launch: Launch, args: Mapping[str, Any]) -> float:
    """The offloaded KV cache that this host keeps in /dev/shm."""
    flags = among(args, launch.answer)
    is_native = flags.value("--kv-offloading-backend") in (None, "native")
    if launch.backend != "cuda" or not is_native or launch.service.env.get("VLLM_USE_SIMPLE_KV_OFFLOAD", "0") != "0":
        return 0
    engines = flags.size("--data-parallel-size-local" if flags.flag("--data-parallel-size-local") else DATA)
    return offloaded_gib(flags, engines)


def _limit_gib(service: Service) -> float | None:
    """The user's own."""
    container = service.unit.get("Container", {})
    if "ShmSize" not in container:
        return None
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?)([kmgt])i?b?", "".join(container["ShmSize"][-1:]).strip().lower())
    return float(found[1]) * (1 << 10 * ("kmgt".index(found[2]) + 1)) / GIB or None if found else None
